// The shape rules of the ops that shape inference knows by name.
#pragma once

#include <span>
#include <string>

#include "tenfold/core/plan/inference.h"

namespace tenfold {

// Errors name a member of `field`, the node. The result has no name.
absl::StatusOr<InferredNode> InferNamedOp(const NamedOp& op,
                                          std::span<const InferredNode* const> inputs,
                                          const std::string& field);

}  // namespace tenfold
