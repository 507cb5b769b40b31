// Reductions as nodes of a graph. An array that stands for a reduction's result can be viewed,
// stepped and reduced like any other. The planner decides when its groups are computed, once
// however many arrays use them, and puts the result in the node's place.
#pragma once

#include "tenfold/core/graph/input.h"
#include "tenfold/core/graph/source.h"

namespace tenfold::graph {

// Which tensor of a reduction's result is meant.
struct ResultTensor {
  [[nodiscard]] DType dtype(const Plan& plan) const;
  [[nodiscard]] Dims shape(const Plan& plan) const;
  [[nodiscard]] bool may_miss(const Plan& plan) const;
  // The axis of an op with several values for each group, which the plan's result shape lacks.
  [[nodiscard]] std::optional<size_t> own_axis(const Plan& plan) const;

  // The groups of a box of the tensor, and the box of all that the tensor has of some groups.
  [[nodiscard]] Box GroupsOf(const Plan& plan, Box box) const;
  [[nodiscard]] Box BoxOf(const Plan& plan, Box groups) const;

  // It as an array. `missing` has the groups' marks, and may be null if there are none.
  [[nodiscard]] NodePtr ArrayOn(const Plan& plan, SharedBytes values, SharedBytes missing) const;
  [[nodiscard]] NodePtr ArrayOf(const Plan& plan, const Result& result) const;

  size_t output = 0;
  ResultPart part = ResultPart::kValues;
};

// A part of an op's result as users see it, given the array for each of its tensors.
Array ResultFromParts(Op op, ResultPart part, absl::FunctionRef<NodePtr(ResultPart)> array_of);

// It cannot be fetched.
class Reduced final : public Source {
 public:
  Reduced(std::shared_ptr<const BoundReduction> reduction, ResultTensor tensor);

  [[nodiscard]] int64_t stored_elements() const override { return ElementCount(shape()); }
  [[nodiscard]] Nodes inputs() const override { return NodesOf(reduction->input); }

  // The operands that it has, and the same roles with others in their place.
  static Nodes NodesOf(const Input& input);
  static Input WithNodes(Input input, std::span<const NodePtr> nodes);

  const std::shared_ptr<const BoundReduction> reduction;
  const ResultTensor tensor;

 private:
  [[nodiscard]] Range PieceAt(size_t axis, int64_t /*index*/) const override {
    return {0, shape()[axis]};
  }
  [[nodiscard]] std::vector<Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const FetchOptions& options) const override;
};

}  // namespace tenfold::graph
