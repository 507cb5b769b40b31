// Shape inference over a list of nodes. It needs no data.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tenfold/core/plan/spec.h"
#include "tenfold/core/plan/views.h"

namespace tenfold {

inline constexpr int kMaxInferenceNodes = 10'000;

struct DeclaredInput {
  std::string name;
  std::optional<DType> dtype;  // A reduction needs it.
  Dims shape;
};

// An op of the table in docs/semantics.md that is neither a view nor a reduction: "add", "matmul".
struct NamedOp {
  std::string name;
  std::optional<int64_t> axis;
};

struct Node {
  std::string name;
  std::vector<std::string> inputs;  // Names of declared inputs or earlier nodes.
  std::variant<NamedOp, View, ReduceSpec> op;
  // For a reduction: names, or empty. A pair's other input is the second of `inputs`.
  std::string weights;
  std::string labels;
};

struct InferredNode {
  std::string name;
  Dims shape;
  // A reduction has one per op, and a later node reads the first. Other nodes have one where their
  // inputs' dtypes settle it, else none.
  std::vector<DType> dtypes;
  int64_t batch_rank = 0;
};

// One entry per node, or an error that names the first node to fail ("nodes[3]").
absl::StatusOr<std::vector<InferredNode>> InferShapes(std::span<const DeclaredInput> inputs,
                                                      std::span<const Node> nodes);

}  // namespace tenfold
