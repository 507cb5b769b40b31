// From a path to an Array: finds the place, tells the format, and joins several files. Only headers
// and what joined files must share are read. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tenfold/core/graph/array.h"
#include "tenfold/core/io/raw.h"
#include "tenfold/core/source/coordinate.h"
#include "tenfold/core/source/memory_charge.h"
#include "tenfold/core/tensor/logical_type.h"
#include "tenfold/core/tensor/overlap.h"
#include "tenfold/core/tensor/skipped_object.h"

namespace tenfold {

namespace cache {
class Cache;
}

namespace source {
struct JoinPlan;
struct Origin;
class OpenedFiles;
class Places;
}  // namespace source

// Which array is meant. The members are those of FileTensor in the API.
struct SourceSpec {
  std::vector<std::string>
      paths;  // `path`, then `more_paths`. With `concat`, they may be patterns.
  std::string name;
  std::optional<RawFormat> raw;
  std::string concat;
  std::optional<bool> decode;
  std::string version;  // If not empty and the files have changed since, FAILED_PRECONDITION.
  std::vector<std::string> more_concat;
  Overlap overlap = Overlap::kRefuse;
  // Not in the API. It changes no result, and saves a round trip if it is right.
  bool expects_coordinates = false;
};

struct OpenedArray {
  Array array;
  std::vector<std::string> dims;  // One name for each axis, or none.
  std::string attrs_json;         // An object, or empty.
  Dims chunks;                    // Empty unless it is stored in chunks.
  std::string version;            // Opaque. A replica that holds equal copies accepts it.
  LogicalType logical_type;       // For times or text, which the array's integers then stand for.
  std::vector<source::AxisCoordinate> coordinates;             // One for each axis, or none.
  std::shared_ptr<const source::JoinPlan> join;                // From Open, for joined numbers.
  std::vector<std::shared_ptr<const source::Origin>> origins;  // Of each file that can be read.
  std::string stored_dtype;  // Such as "Q4_K". Empty if its files store the array's own dtype.
};

// Some of the indices of one axis.
struct AxisRange {
  size_t axis = 0;
  source::IndexRange indices;
};

struct SourceListing {
  struct Entry {
    std::string name;
    absl::StatusOr<OpenedArray> array;  // Or why it cannot be read.
  };
  std::vector<Entry> entries;  // In order of name.
  std::string attrs_json;
  std::vector<std::string> paths;      // With patterns expanded, as a caller would write them.
  std::vector<SkippedObject> skipped;  // Those of the first file, in order of name.
};

struct ListOptions {
  MemoryMeter meter;
  // Lets go of each joined array's files once it is described, so that it cannot be read.
  bool only_describes = false;
};

struct SourceOptions {
  std::string data_root;            // Where paths without a mount lie. Empty for none.
  std::vector<std::string> mounts;  // Each is "NAME=LOCATION#option...", as mount.h says.
  // For callers inside the process: a URL opens directly, and so does any path unless there is a
  // data root. Never set it for remote callers.
  bool trusted = false;
  // About the most that cached headers take. The plans of joins take up to half as much again.
  int64_t cache_bytes = int64_t{32} << 20;
  // For chunks, and for what is computed from them. May be null.
  std::shared_ptr<cache::Cache> cache = nullptr;
};

// What one remote caller may do.
struct SourceRights {
  std::string caller;  // Its name, which has no spaces. What is cached for one serves no other.
  std::optional<std::set<std::string>> mounts;  // "." is the data root. Without a set, all.
  bool is_read_only = false;
};

// Copies share the places and the cache. The calls may wait for a disk or a network. Their errors
// name a member of `field`: ".path", ".more_paths[0]", ".name", ".raw.shape", ".concat" and so on.
class Sources {
 public:
  // Reaches no network.
  static absl::StatusOr<Sources> Create(const SourceOptions& options);

  // The same sources as one caller sees them. Its entries share the room in the caches.
  [[nodiscard]] absl::StatusOr<Sources> For(const SourceRights& rights) const;

  [[nodiscard]] const source::Places& places() const;
  // Whether any path can be opened.
  [[nodiscard]] bool enabled() const;
  [[nodiscard]] std::vector<std::string> mount_names() const;
  // Whether opening the path waits for a network. It reaches none itself.
  [[nodiscard]] bool IsRemote(const std::string& path) const;

  // The array serves one call, which fails if a file changes meanwhile. Open it again for the next.
  // What the result holds stays charged to the meter. `files` are those of the same call.
  [[nodiscard]] absl::StatusOr<OpenedArray> Open(const SourceSpec& spec, std::string_view field,
                                                 const MemoryMeter& meter = {},
                                                 source::OpenedFiles* files = nullptr) const;

  // The plan of a join whose `version` was opened lately, or null. It touches no file.
  [[nodiscard]] std::shared_ptr<const source::JoinPlan> FindJoin(const SourceSpec& spec) const;
  // As Open, but it opens and checks only the files of those cells, and only they can be read.
  [[nodiscard]] absl::StatusOr<OpenedArray> OpenCells(const SourceSpec& spec,
                                                      const source::JoinPlan& plan,
                                                      std::span<const size_t> cells,
                                                      std::string_view field,
                                                      const MemoryMeter& meter = {}) const;

  // `name`, `raw` and `version` are refused.
  [[nodiscard]] absl::StatusOr<SourceListing> List(const SourceSpec& spec, std::string_view field,
                                                   const ListOptions& options = {}) const;

 private:
  struct Caches;
  struct State;
  explicit Sources(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace tenfold
