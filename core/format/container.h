// An opened Zarr hierarchy, NetCDF file or HDF5 file: named arrays, with attributes. Any call may
// wait for the store. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/graph/array.h"
#include "tenfold/core/store/object_grid.h"
#include "tenfold/core/store/store.h"
#include "tenfold/core/tensor/logical_type.h"
#include "tenfold/core/tensor/skipped_object.h"

namespace tenfold {
class VersionLedger;
}

namespace tenfold::format {

struct Variable {
  Array array;                    // It keeps alive all that it reads.
  std::vector<std::string> dims;  // One for each axis, or none.
  std::string attrs_json = "{}";  // As DumpJson writes it.
  Dims chunks;                    // Empty if it is stored in one piece.
  std::string units;              // These two attributes, or "": joining files needs them.
  std::string calendar;
  std::string version;  // For Zarr, that of the array's metadata. A file's caller knows its own.
  LogicalType logical_type;  // For times or text, which the array's integers then stand for.
  std::shared_ptr<const ObjectGrid> objects;  // For Zarr, what `version` does not cover.
  std::shared_ptr<VersionLedger> ledger;      // Follows those.
  std::string encoding;  // For Zarr, its metadata but for what an append or an attribute changes.
  std::string stored_dtype;  // Such as "Q4_K". Empty if the file stores the array's own dtype.
};

struct Listing {
  struct Entry {
    std::string name;  // Its path below the root, such as "group/t2m".
    // It is named after its one dimension, or is another array's `coordinates`, `bounds` or
    // `grid_mapping`.
    bool is_coordinate = false;
  };
  std::vector<Entry> entries;  // In order of name, with those that Open refuses.
  std::string attrs_json = "{}";
  std::vector<SkippedObject> skipped;  // In order of name.
};

class Container {
 public:
  virtual ~Container() = default;

  // A Zarr store that is one array has one entry, named "".
  [[nodiscard]] virtual absl::StatusOr<Listing> List() const = 0;

  // Needs no listing. Unless `decode` is false, CF packing and missing values are applied; if it is
  // absent, an ambiguous array is INVALID_ARGUMENT. Otherwise NOT_FOUND if there is no such array,
  // UNIMPLEMENTED names a codec, type or feature that is not read, and DATA_LOSS is a damaged file.
  [[nodiscard]] virtual absl::StatusOr<Variable> Open(std::string_view name,
                                                      std::optional<bool> decode) const = 0;

  // The same container on another opening of its version of the file, if that is quicker than
  // parsing its header again. Otherwise null.
  [[nodiscard]] virtual std::shared_ptr<const Container> Reopened(
      const Store::Object& /*object*/) const {
    return nullptr;
  }

  // About what it keeps of a parsed header, for a cache to weigh.
  [[nodiscard]] virtual int64_t held_bytes() const { return 0; }
};

using SharedContainer = std::shared_ptr<const Container>;

// One version of a file that is a container.
struct StoredFile {
  SharedStore store;
  std::string key;
  Store::Object object;
};

}  // namespace tenfold::format
