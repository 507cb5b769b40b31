#include "tenfold/core/planner/demand.h"

#include "tenfold/core/graph/evaluation.h"
#include "tenfold/core/graph/window.h"
#include "tenfold/core/planner/result_slicer.h"

namespace tenfold::planner {
namespace {

const void* IdentityOf(const graph::Source& source) {
  const auto* reduced = dynamic_cast<const graph::Reduced*>(&source);
  return reduced != nullptr ? static_cast<const void*>(reduced->reduction.get()) : &source;
}

}  // namespace

bool Demand::is_read_again() const {
  double by_levels = 0;
  double by_windows = 0;
  for (const auto& [level, part] : by_level)
    by_levels += static_cast<double>(ElementCount(part.shape));
  for (const auto& [origin, shape] : shown) by_windows += static_cast<double>(ElementCount(shape));
  const auto elements = static_cast<double>(ElementCount(box.shape));
  return by_levels >= 1.5 * elements || by_windows >= 2.5 * elements;
}

Demands::Demands(std::span<const Reader> readers) {
  for (const Reader& reader : readers) {
    const Use use = {graph::GrainOf(reader.arrays, reader.shape()).reductions, reader.wrap,
                     !reader.wrap};
    Add(reader.arrays, {&use, 1});
  }
  while (!waiting_.empty()) Narrow(waiting_.extract(waiting_.begin()).mapped());
}

const Demand& Demands::Of(const graph::Source& source) const {
  return demands_.at(IdentityOf(source));
}

int64_t Demands::planned_count() const {
  return std::ranges::count_if(demands_, [](const auto& entry) {
    const auto& source = entry.second.source;
    return source == nullptr || source->grain().needs_planning;
  });
}

void Demands::Add(std::span<const graph::NodePtr> arrays, std::span<const Use> uses) {
  const int64_t elements = ElementCount(arrays[0]->shape);
  if (elements == 0) return;
  for (const graph::Window* window : graph::WindowsOf(arrays)) {
    graph::Box box = graph::BoxOf(*window);
    const bool is_broadcast = ElementCount(box.shape) < elements;
    if (const auto* reduced = dynamic_cast<const graph::Reduced*>(window->source.get())) {
      box = reduced->tensor.GroupsOf(reduced->reduction->plan, std::move(box));
    }
    const auto [found, is_new] = demands_.try_emplace(IdentityOf(*window->source), Demand{box});
    if (is_new) waiting_.emplace(window->source->grain().depth, window->source);
    Demand& demand = found->second;
    demand.box = graph::Enclosing(demand.box, box);
    demand.shown.emplace(box.origin, box.shape);
    demand.uses += is_broadcast ? 2 : 1;
    for (const Use& use : uses) {
      graph::Box& part = demand.by_level.try_emplace(use.level, box).first->second;
      part = graph::Enclosing(part, box);
      demand.wraps |= use.wraps;
      demand.checks |= use.checks;
    }
  }
}

void Demands::Narrow(const std::shared_ptr<const graph::Source>& source) {
  Demand& demand = demands_.at(IdentityOf(*source));
  if (const auto* reduced = dynamic_cast<const graph::Reduced*>(source.get())) {
    demand.reduction = reduced->reduction;
    if (demand.box.shape != demand.reduction->plan.result_shape) {
      const ResultSlicer slicer(demand.reduction);
      demand.box = slicer.Widened(demand.box);
      demand.reduction = std::make_shared<BoundReduction>(slicer.Slice(demand.box));
    }
    const bool wraps = demand.reduction->plan.wrap;
    const Use use = {source->grain().reductions - 1, wraps, !wraps};
    return Add(graph::Reduced::NodesOf(demand.reduction->input), {&use, 1});
  }
  demand.source = source;
  if (!IsPlanned(*source)) return;
  if (graph::IsEvaluation(*source)) {
    // The box keeps its steps, since the files of a join that they skip may not be open.
    demand.source = graph::Evaluated(graph::Slice(source->inputs()[0], demand.box));
  } else {
    const auto part = source->Narrowed(graph::WithoutSteps(demand.box));
    if (part) demand.source = part->source;
    demand.box = {part ? part->origin : Dims(source->shape().size(), 0), demand.source->shape()};
  }
  std::vector<Use> uses;
  uses.reserve(demand.by_level.size());
  for (const auto& [level, box] : demand.by_level)
    uses.push_back({level, demand.wraps, demand.checks});
  for (const graph::NodePtr& input : demand.source->inputs()) Add({&input, 1}, uses);
}

}  // namespace tenfold::planner
