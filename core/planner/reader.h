// What the planner plans for: something that wants every element of some arrays, once.
#pragma once

#include "tenfold/core/planner/axis_labels.h"
#include "tenfold/core/planner/element_sink.h"
#include "tenfold/core/tile/operands.h"

namespace tenfold::planner {

// Either a reduction or a copy of elements.
struct Reader {
  // The program outlives the reader.
  static Reader Reducing(const engine::Program& program, const engine::Operands& operands);
  static Reader Copying(graph::NodePtr array, bool wrap, std::shared_ptr<ElementSink> sink);

  [[nodiscard]] const Dims& shape() const { return arrays[0]->shape; }
  [[nodiscard]] Dims alignment() const { return sink != nullptr ? sink->alignment() : Dims(); }
  // For a reduction, with `labels` back in their place.
  [[nodiscard]] engine::Operands operands() const;

  // All of one shape: a reduction's operands in their order, some of them null, or a copy's array.
  graph::Nodes arrays;
  bool wrap = false;

  const engine::Program* program = nullptr;
  // No state can stand for a part of a group, as for a quantile.
  bool needs_whole_groups = false;
  // If the planner has read the labels, they are here and not among the arrays.
  std::shared_ptr<const AxisLabels> labels;

  std::shared_ptr<ElementSink> sink;
  // Apart from placeholders, the array is a box of one source, which may then fill the sink itself.
  bool copies_source = false;

  // The position of this reader among those that the caller gave. Those that the planner adds have
  // none, and make something for later readers instead.
  std::optional<size_t> output;
  std::shared_ptr<Intermediate> makes;
  std::vector<std::shared_ptr<Intermediate>> needs;
};

// The plan for a block of `shape` as an input of its own, with a flat result. The block has whole
// groups: those of every label, or without `keeps_labels`, those of one.
Plan PlanOfBlock(const Plan& plan, const Dims& shape, bool keeps_labels);

}  // namespace tenfold::planner
