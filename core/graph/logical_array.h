// What can be done with arrays of times or text, beside viewing them. Thread-safe.
#pragma once

#include <span>

#include "tenfold/core/graph/array.h"
#include "tenfold/core/plan/result.h"
#include "tenfold/core/tensor/logical_type.h"

namespace tenfold {

// Makes the parts of a concatenation count alike, and gives the type that they then have: times go
// to their finest unit, and texts into one list. Different kinds are refused. Errors name `field`.
absl::StatusOr<LogicalType> UnifyTypes(std::span<Array> parts, std::span<const LogicalType> types,
                                       std::string_view field);

// The type of a step's result. Times can be masked, tested by "is_missing", and filled with other
// times, for which `arrays` go to one unit. "astype" gives their counts. Any other step on times or
// text is refused.
absl::StatusOr<LogicalType> TypeAfterStep(std::string_view function, std::span<Array> arrays,
                                          std::span<const LogicalType> inputs,
                                          std::string_view field);

// The error for times or text where only numbers will do.
absl::Status CheckIsNumber(const LogicalType& type, std::string_view field);

// Takes what reading an array gave. Times get their type. Texts take the place of their positions:
// the values are their bytes end to end, and the indices say where each ends. It may wait for a
// file.
absl::StatusOr<Result> WithLogicalType(Result read, const LogicalType& type);
// The most memory that this takes, with its result, for that many elements.
int64_t LogicalReadingBytes(const LogicalType& type, int64_t elements);

}  // namespace tenfold
