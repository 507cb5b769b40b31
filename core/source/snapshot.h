// What tells a caller whether any byte behind part of an array has changed between two moments. A
// Version leaves a Zarr array's chunks out, since asking for them all would cost each call too
// much. A snapshot asks for those of the part. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/source/source.h"
#include "tenfold/core/store/object_grid.h"

namespace tenfold::source {

// A file, or an array in a Zarr store.
struct Origin {
  std::string root;  // As in Place.
  bool is_remote = false;
  std::optional<ObjectInfo> file;
  std::shared_ptr<const ObjectGrid> objects;
  std::string local_path;  // As LocalPath gives it. Never shown.
};

struct SnapshotPart {
  std::shared_ptr<const Origin> origin;
  std::vector<AxisRange> ranges;  // An axis that is left out is taken whole.
};

// The text is opaque. If `earlier` is one of the same parts and they have changed since, this is
// FAILED_PRECONDITION. A replica accepts another's if its own copy has stood since before that.
absl::StatusOr<std::string> TakeSnapshot(std::span<const SnapshotPart> parts,
                                         std::string_view earlier);

}  // namespace tenfold::source
