// Which indices of an axis are wanted, said by its coordinate. Plain values.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tenfold/core/tensor/status.h"

namespace tenfold {

// Labels are text, which the engine reads as its axis calls for: "51.5", "2020-07" or "Oslo".
struct Selector {
  // Both ends are included. One that is absent is that end of the axis.
  struct Range {
    std::optional<std::string> start;
    std::optional<std::string> stop;
  };

  std::string axis;  // Its name, or its number in decimal.
  std::variant<std::string, std::vector<std::string>, Range> labels;
  bool nearest = false;    // Whether a label that is not there picks the nearest that is.
  bool keep_axis = false;  // Whether one label leaves an axis of extent 1, rather than none.
};

// The form of URLs and command lines: "lat=35:70", "time=2020-07", "lon=~10.7" for the nearest, or
// "level=500,850". A backslash makes the next character plain, and the colons in "T06:30:00" are
// plain as they are. The result keeps its axis.
absl::StatusOr<Selector> ParseSelector(std::string_view text);

// The quantile that a name such as "p95" or "p99.9" stands for.
std::optional<double> PercentileNamed(std::string_view name);

}  // namespace tenfold
