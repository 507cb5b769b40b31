// The arrays that one reduction reads, and the arrays that stand for its result.
#pragma once

#include <optional>

#include "tenfold/core/graph/array.h"
#include "tenfold/core/plan/plan.h"

namespace tenfold {

// The operands, by role. The values, the second and the weights broadcast together, and the mask
// and the labels to those. An element that is missing in any of them takes no part.
struct Input {
  Array values;
  std::optional<Array> mask = std::nullopt;  // Bool. True marks an element as missing.
  std::optional<Array> second = std::nullopt;
  std::optional<Array> weights = std::nullopt;
  std::optional<Array> labels = std::nullopt;  // Integers. A negative one is in no group.
};

Roles RolesOf(const Input& input);

// Whether any operand is a mask or has one, so that missing data must be on.
bool MayMiss(const Input& input);

// A plan, and operands that all have its shape.
struct BoundReduction {
  Plan plan;
  Input input;
};

enum class ResultPart : uint8_t { kValues, kIndices, kCounts };

// A tensor of the reduction's result, as an array that is computed when it is read. Groups that the
// result would mark are its missing elements. Precondition: the output has that part.
Array ResultOf(const std::shared_ptr<const BoundReduction>& reduction, size_t output = 0,
               ResultPart part = ResultPart::kValues);

}  // namespace tenfold
