// Results as the contents of a cache entry. Both ways they are copied, since whoever gets a result
// may write to it.
#pragma once

#include <span>
#include <vector>

#include "tenfold/core/cache/entry.h"
#include "tenfold/core/plan/result.h"

namespace tenfold::reuse {

// Appends to the entry's numbers and tensors.
void PackResult(const Result& result, cache::Entry& entry);

// Takes `count` results from the entry's tensors, and from its numbers after the first `skipped`.
absl::StatusOr<std::vector<Result>> UnpackResults(const cache::Entry& entry, size_t count,
                                                  size_t skipped = 0);

}  // namespace tenfold::reuse
