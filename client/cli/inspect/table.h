// Rows of text, lined up for a terminal.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tenfold/client/request.h"

namespace tenfold::cli {

using Row = std::vector<std::string>;

// `alignment` has '<' or '>' for each column. A row with fewer cells ends in a remark, which
// runs on over the other columns. Cells are made printable.
std::string FormatTable(std::span<const Row> rows, std::string_view alignment);

// An integer in full, and a float to so many digits.
std::string Brief(const Scalar& value, int digits = 6);

// "(time: 365, lat: 180)" or "(365, 180)".
std::string NamedShape(const TensorInfo& info);

}  // namespace tenfold::cli
