// The sweep of a block that is a contraction, as a blocked matrix product.
#pragma once

#include <vector>

#include "tenfold/core/tile/contraction.h"
#include "tenfold/core/tile/sweep.h"

namespace tenfold::engine {

// Gives the sink the groups of a block of `shape`. The place of one is `first_place`, and `steps`
// for each axis. `is_whole` is as in Batch::is_whole.
//
// It returns the boxes whose groups it has left for an ordinary sweep: those with an infinity, or
// with magnitudes that are too far apart. Their elements have been reported as progress.
absl::StatusOr<std::vector<graph::Box>> SweepContraction(const Program& program,
                                                         const Contraction& contraction,
                                                         const Dims& shape, bool is_whole,
                                                         int64_t first_place, const Dims& steps,
                                                         const Context& context, Sink sink);

// An upper bound on what each of its threads allocates, for this contraction or any part of it.
int64_t ContractionBytes(const Program& program, const Contraction& contraction);

}  // namespace tenfold::engine
