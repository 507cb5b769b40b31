// The labels that occur in an array: for a reduction with sparse labels, and for Read.
#pragma once

#include "server/methods/reduction.h"

namespace tenfold::server {

// Reads the labels, puts their ranks in their place, and leaves the labels for the result.
absl::Status RankLabels(const Opener& opener, Reduction& reduction);

// For a Read with `distinct`.
JobOr<proto::Outcome> DistinctJob(const Opener& opener, const OpenedArray& opened);

}  // namespace tenfold::server
