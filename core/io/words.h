// Splits a command line into its words. Thread-safe.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/tensor/status.h"

namespace tenfold {

// Quotes and backslashes work as in a POSIX shell, and nothing is expanded. The error does not
// repeat the text.
absl::StatusOr<std::vector<std::string>> SplitWords(std::string_view line);

}  // namespace tenfold
