// What is common to every kind of node in an Expression. Thread-safe.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "tenfold/core/tensor/status.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::proto {

// Such as "step", or "" if it has none.
std::string NameOfKind(const v1::Expression::Node& node);

// Passes each position that the node names through `map`, with the name of its field.
absl::Status MapInputs(v1::Expression::Node& node,
                       absl::FunctionRef<absl::StatusOr<int>(int, const std::string&)> map);

}  // namespace tenfold::proto
