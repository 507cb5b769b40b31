// What lies at one place, opened for one call: named arrays of any format. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "absl/functional/function_ref.h"
#include "tenfold/core/format/container.h"
#include "tenfold/core/source/archive.h"
#include "tenfold/core/source/checkpoint_index.h"
#include "tenfold/core/source/coordinate.h"
#include "tenfold/core/source/memory_charge.h"
#include "tenfold/core/source/snapshot.h"
#include "tenfold/core/source/version.h"
#include "tenfold/core/store/lru_cache.h"

namespace tenfold::source {

struct Found {
  format::Variable variable;
  Version version;
  std::shared_ptr<const Origin> origin;
};

// That of its file, with its own description.
Version VersionOf(const Found& found);

// As format::Container. A file of one array has one entry, named "".
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual absl::StatusOr<format::Listing> List() const = 0;
  [[nodiscard]] virtual absl::StatusOr<Found> Open(const std::string& name,
                                                   std::optional<bool> decode) const = 0;

  // What `read` makes of this dataset for the array `user`, perhaps from the cache, where `name`
  // tells it from that array's other coordinates. Like `read`, it adds its size to the charge.
  using CoordinateReader = absl::FunctionRef<absl::StatusOr<SharedCoordinate>(const Dataset&)>;
  [[nodiscard]] virtual absl::StatusOr<SharedCoordinate> CachedCoordinate(
      const std::string& /*user*/, const std::string& /*name*/, MemoryCharge& /*charge*/,
      CoordinateReader read) const {
    return read(*this);
  }

  // ABORTED if a local file that it has opened is no longer the one of its name. Reads go on from
  // the old file, which suits one file but may mix the versions of several.
  [[nodiscard]] virtual absl::Status CheckNotReplaced() const { return absl::OkStatus(); }

  // Whether one array's version changes when the values of its coordinates do.
  [[nodiscard]] virtual bool version_covers_coordinates() const { return true; }
  // Whether one call may open many arrays of it, as far as it has been opened. A file that is read
  // twice may not: each array would check all that the others have read.
  [[nodiscard]] virtual bool may_be_shared() const { return false; }
  // About what it keeps in memory.
  [[nodiscard]] virtual int64_t held_bytes() const { return 8 << 10; }
};

using SharedDataset = std::shared_ptr<const Dataset>;

// What is worth keeping of one version of a file, or of a variable in it. It holds the file neither
// open nor mapped.
struct FileHeader {
  std::string object_version;
  Version version;
  std::variant<StoredTensor, SharedArchive, CheckpointIndex, format::SharedContainer,
               absl::StatusOr<format::Variable>>
      content;
  int64_t weight = 0;  // About the bytes that it takes.
};

using HeaderCache = LruCache<FileHeader>;

// The cache outlives the results. The meter is charged while a large header is parsed. NOT_FOUND if
// there is no such file.
absl::StatusOr<SharedDataset> OpenFileDataset(const Place& place, HeaderCache& cache,
                                              const MemoryMeter& meter);
// The same for just that file: it follows no index, and seeks no other files of a split model.
absl::StatusOr<SharedDataset> OpenShardDataset(const Place& place, HeaderCache& cache,
                                               const MemoryMeter& meter);
absl::StatusOr<SharedDataset> OpenRawDataset(const Place& place, const RawFormat& raw);

// A file, a Zarr store, or a directory that holds a checkpoint. The spec says what is likely to be
// read of it.
absl::StatusOr<SharedDataset> OpenDataset(const Place& place, const SourceSpec& spec,
                                          HeaderCache& cache, const MemoryMeter& meter);

}  // namespace tenfold::source
