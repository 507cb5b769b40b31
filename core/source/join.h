// One array of several files, end to end. Thread-safe.
#pragma once

#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "tenfold/core/source/dataset.h"

namespace tenfold::source {

struct Part {
  Place place;
  std::string field;  // "path" or "more_paths[i]".
  SharedDataset dataset;
};

// The error begins with the part's path, and names its field unless it names another.
absl::Status ErrorIn(const Part& part, const absl::Status& error);

// Gives the first error. With `waits`, many tasks run at once, since they wait for a network.
absl::Status ForEachPart(size_t count, bool waits, absl::FunctionRef<absl::Status(size_t)> task);

// Orders the parts by their coordinate along `concat` if all have one, and else leaves their order.
// Errors name a field.
absl::StatusOr<Found> Join(std::span<const Part> parts, const std::string& name,
                           const std::string& concat, std::optional<bool> decode);

}  // namespace tenfold::source
