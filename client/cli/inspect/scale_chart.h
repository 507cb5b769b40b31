// The plot on the page of `tenfold stats`.
#pragma once

#include <span>
#include <string>

#include "tenfold/core/plan/inspection.h"

namespace tenfold::cli {

// Each array's largest magnitude and standard deviation, in order of name, with the suspects
// marked. The first `numbered` of those show their rank. An array's marks link to "#row" and its
// position. Empty if there is nothing to plot.
std::string ScaleChart(std::span<const ArrayStats> arrays, int64_t numbered);

}  // namespace tenfold::cli
