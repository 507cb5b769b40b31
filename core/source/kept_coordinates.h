// The coordinates of one dataset that the cache has, as one call sees them. Thread-safe.
//
// One entry has all that were read for an array, each with the versions of the objects that it came
// from. So they can all be checked in one round trip, before the array's dimensions are known.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "tenfold/core/cache/entry.h"
#include "tenfold/core/source/coordinate.h"
#include "tenfold/core/source/memory_charge.h"
#include "tenfold/core/source/place.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::source {

class KeptCoordinates {
 public:
  // What it reads through the store that it is given, its result depends on.
  using Read = absl::FunctionRef<absl::StatusOr<SharedCoordinate>(const SharedStore& store)>;

  // `version` is that of a file, which covers all that is in it. The place outlives this.
  explicit KeptCoordinates(const Place& place, std::string version = "")
      : place_(place), version_(std::move(version)) {}

  // Asks for the versions behind the coordinates of the array `user`, unless it has.
  absl::Status Check(const std::string& user);

  // What `read` gave earlier under this name, if that still holds, and else what it gives now. Like
  // `read`, it adds the result's size to the charge.
  absl::StatusOr<SharedCoordinate> Get(const std::string& user, const std::string& name,
                                       MemoryCharge& charge, Read read);

 private:
  struct Kept {
    SharedCoordinate coordinate;  // Null if there turned out to be none.
    cache::Dependencies objects;  // By their keys in the store.
  };
  using ByName = std::map<std::string, std::shared_ptr<const Kept>>;

  [[nodiscard]] cache::Digest KeyOf(const std::string& user) const;
  void Keep(const std::string& user, const std::string& name, Kept kept);

  const Place& place_;
  const std::string version_;
  Mutex mutex_;
  std::map<std::string, ByName> valid_ ABSL_GUARDED_BY(mutex_);  // By user.
};

}  // namespace tenfold::source
