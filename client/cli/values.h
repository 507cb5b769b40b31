// Parsers for the values of flags. An error quotes the text and says what is allowed.
#pragma once

#include <chrono>
#include <string_view>
#include <vector>

#include "client/cli/command.h"
#include "tenfold/core/plan/spec.h"
#include "tenfold/core/plan/views.h"

namespace tenfold::cli {

absl::Status IsNot(std::string_view text, const std::string& expected);
absl::Status NotOneOf(std::string_view text, const std::string& allowed);

// The parts between separators, without the space around them.
std::vector<std::string> Split(std::string_view text, char separator);

// From the core's tables.
std::vector<std::string> OpNames();
std::vector<std::string> DTypeNames();

// A flag that sets `chosen` to the position of its value among `choices`.
Flag& AddChoice(Command& command, std::string flag, const std::string& help,
                std::vector<std::string> choices, size_t& chosen);

absl::StatusOr<int64_t> ParseInteger(std::string_view text);
// From 1 to 4096.
absl::StatusOr<int> ParseCount(std::string_view text);
absl::StatusOr<double> ParseReal(std::string_view text);
// "0.05,0.95"
absl::StatusOr<std::vector<double>> ParseReals(std::string_view text);
// "0,2"
absl::Status AppendIntegers(std::string_view text, Dims& list);
// "sum,max"
absl::StatusOr<std::vector<Op>> ParseOps(std::string_view text);
absl::StatusOr<DType> ParseDType(std::string_view text);
// "15s", "250ms", "1m30s", or a number of seconds.
absl::StatusOr<std::chrono::duration<double>> ParseDuration(std::string_view text);
absl::StatusOr<std::chrono::duration<double>> ParsePositiveDuration(std::string_view text);
// "0.01" or "1%".
absl::StatusOr<double> ParseFraction(std::string_view text);
// "10:20, ::2"
absl::StatusOr<SliceView> ParseSlice(std::string_view text);

}  // namespace tenfold::cli
