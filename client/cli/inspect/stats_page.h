// The page that `tenfold stats --html` writes.
#pragma once

#include <string>

#include "tenfold/core/plan/inspection.h"

namespace tenfold::cli {

std::string StatsPage(const std::string& path, const StatsReport& report);

}  // namespace tenfold::cli
