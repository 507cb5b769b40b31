// What to say to someone who gives a table, such as CSV, in place of an array.
#pragma once

#include <span>
#include <string>

#include "tenfold/core/plan/op.h"

namespace tenfold::cli {

// If `path` is a table, says so and shows the line of Python that reduces a column, with one of
// `ops` if that needs no more arguments. `start` is how its content begins, if that is known.
bool ExplainTable(const std::string& path, const std::string& start, std::span<const Op> ops = {});

// The same for a local path. It reads only a regular file.
bool ExplainTableFile(const std::string& path, std::span<const Op> ops = {});

}  // namespace tenfold::cli
