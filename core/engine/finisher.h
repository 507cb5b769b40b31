// Builds a Result from states that have seen all their elements. Threads may write different
// groups at the same time.
#pragma once

#include "tenfold/core/engine/tiling.h"
#include "tenfold/core/plan/result.h"

namespace tenfold::engine {

class Finisher {
 public:
  explicit Finisher(const Program& program);

  // Group first + i of `states` goes to places.At(groups.first + i). There are at most
  // kMaxTileGroups.
  absl::Status Write(const StateSet& states, int64_t first, const Walk& places, Range groups);

  // Precondition: every group was written.
  Result Take() && { return std::move(result_); }

 private:
  const Program& program_;
  Result result_;
};

}  // namespace tenfold::engine
