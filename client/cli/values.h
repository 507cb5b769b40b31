// Parsers for the values of flags. An error quotes the text and says what is allowed.
#pragma once

#include <chrono>
#include <string_view>
#include <vector>

#include "tenfold/core/plan/spec.h"
#include "tenfold/core/plan/views.h"

namespace tenfold::cli {

absl::Status IsNot(std::string_view text, const std::string& expected);
absl::Status NotOneOf(std::string_view text, const std::string& allowed);

// "sum,max"
absl::StatusOr<std::vector<Op>> ParseOps(std::string_view text);
absl::StatusOr<DType> ParseDType(std::string_view text);
// "15s", "250ms", "1m30s", or a number of seconds.
absl::StatusOr<std::chrono::duration<double>> ParseDuration(std::string_view text);
// "0.01" or "1%".
absl::StatusOr<double> ParseFraction(std::string_view text);
// "10:20, ::2"
absl::StatusOr<SliceView> ParseSlice(std::string_view text);

}  // namespace tenfold::cli
