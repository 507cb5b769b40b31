// Charts as inline SVG. Their text is trusted, and their colors come from the page's style sheet.
#pragma once

#include <string>
#include <vector>

#include "client/cli/load/tally.h"

namespace tenfold::cli {

struct Series {
  std::string name;
  std::string css_class;
  std::vector<double> values;  // One for each interval; NaN leaves a gap.
};

enum class Unit : uint8_t { kCount, kSeconds };  // Seconds are drawn on a log scale.

std::string TimelineChart(const std::vector<Series>& series, Seconds interval, Unit unit);
std::string HistogramChart(const Histogram& latency);

}  // namespace tenfold::cli
