#include "tenfold/core/engine/bind.h"

#include <cmath>

#include "tenfold/core/plan/order.h"
#include "tenfold/core/tensor/float_modes.h"
#include "tenfold/core/tile/operands.h"

namespace tenfold {
namespace {

// With no groups there is no sweep to find the labels that are too large.
bool CountsLabels(const ReduceSpec& spec, const Input& input) {
  return input.labels && spec.groups.value_or(0) == 0;
}

// The planner can follow labels only if they are in memory, and these are few enough to load.
bool LoadsLabels(const Input& input) {
  return input.labels && input.labels->is_slow() &&
         ElementCount(input.labels->shape()) <= kMostLoadedLabels;
}

absl::StatusOr<Array> Loaded(const Array& array, bool wrap, Context context) {
  context.on_progress = nullptr;
  TENFOLD_ASSIGN_OR_RETURN(const Result read, Read(array, context, wrap));
  const Array values = read.outputs[0].values.view();
  return read.missing ? WithMask(values, read.missing->view(), "labels") : values;
}

bool LacksRange(const ReduceSpec& spec) {
  return spec.bins && spec.bins->edges.empty() && !spec.bins->range;
}

// The least and the greatest element, unless all are missing.
absl::StatusOr<std::optional<std::pair<Scalar, Scalar>>> ExtremesOf(engine::Reducer reduce,
                                                                    const Input& input,
                                                                    MissingSpec missing, bool wrap,
                                                                    const Context& context) {
  missing.min_count = 1;
  Context quiet = context;
  quiet.on_progress = nullptr;
  TENFOLD_ASSIGN_OR_RETURN(
      const BoundReduction bound,
      Bind({.ops = {Op::kMin, Op::kMax}, .wrap = wrap, .missing = missing}, input, quiet));
  TENFOLD_ASSIGN_OR_RETURN(const Result found, reduce(bound, quiet));
  if (found.missing->DoubleAt(0) != 0) return std::nullopt;
  return std::pair(found.outputs[0].values.ScalarAt(0), found.outputs[1].values.ScalarAt(0));
}

absl::StatusOr<int64_t> CountLabels(engine::Reducer reduce, const Array& labels,
                                    const ReduceSpec& spec, const Context& context) {
  TENFOLD_ASSIGN_OR_RETURN(const auto extremes,
                           ExtremesOf(reduce, {labels}, {}, spec.wrap, context));
  const double largest = extremes ? ToDouble(extremes->second) : -1;
  const int64_t most = spec.groups.value_or(kMaxLabels);
  if (largest < static_cast<double>(most)) return static_cast<int64_t>(std::max(largest + 1, 0.0));
  return InvalidField("labels",
                      "a label is too large; each must be less than " + std::to_string(most));
}

// The values, missing also where their pair is, or where they belong to no group.
absl::StatusOr<Array> ValuesThatTakePart(const Input& input, const MissingSpec& missing) {
  Array values = input.values;
  if (input.second) {
    TENFOLD_ASSIGN_OR_RETURN(const Array second, WithMissing(*input.second, missing));
    if (const graph::NodePtr dropped = graph::MissingOf(second.node())) {
      TENFOLD_ASSIGN_OR_RETURN(values, WithMask(values, Array(dropped), "second"));
    }
  }
  if (!input.labels) return values;
  const std::array compared = {*input.labels, Array::Number(int64_t{0})};
  TENFOLD_ASSIGN_OR_RETURN(const Array in_none,
                           ApplyStep("less", compared, std::nullopt, "labels"));
  return WithMask(values, in_none, "labels");
}

absl::StatusOr<Bins> FindBins(engine::Reducer reduce, const ReduceSpec& spec, const Input& input,
                              const Context& context) {
  const DefaultFloatEnvironment environment;
  const MissingSpec missing = spec.missing.value_or(MissingSpec{});
  TENFOLD_ASSIGN_OR_RETURN(Array values, ValuesThatTakePart(input, missing));
  if (IsFloat(values.dtype())) {
    TENFOLD_ASSIGN_OR_RETURN(
        values, WithMissing(values, {.nan = true, .fill_values = {HUGE_VAL, -HUGE_VAL}}));
  }
  TENFOLD_ASSIGN_OR_RETURN(const auto extremes,
                           ExtremesOf(reduce, {values, input.mask, std::nullopt, input.weights},
                                      missing, spec.wrap, context));
  return BinsOverData(spec.bins->count, values.dtype(), extremes);
}

}  // namespace

bool BindReads(const ReduceSpec& spec, const Input& input) {
  return CountsLabels(spec, input) || LoadsLabels(input) || LacksRange(spec);
}

absl::StatusOr<BoundReduction> Bind(const ReduceSpec& spec, const Input& input,
                                    const Context& context) {
  const auto reduce = [](const BoundReduction& bound, const Context& quiet) {
    return Reduce(bound.plan, bound.input, quiet);
  };
  return engine::BindWith(reduce, spec, input, context);
}

// Everything that can be checked without reading is checked first.
absl::StatusOr<BoundReduction> engine::BindWith(Reducer reduce, const ReduceSpec& spec,
                                                const Input& input, const Context& context) {
  ReduceSpec settled = spec;
  if (MayMiss(input) && !settled.missing) settled.missing.emplace();
  if (input.labels && !spec.groups) settled.groups = 0;
  TENFOLD_ASSIGN_OR_RETURN(const Dims shape, engine::ShapeOf(input));
  const auto make_plan = [&] {
    return MakePlan(settled, input.values.dtype(), shape, RolesOf(input));
  };
  BoundReduction bound;
  TENFOLD_ASSIGN_OR_RETURN(bound.plan, make_plan());
  TENFOLD_ASSIGN_OR_RETURN(bound.input, engine::BroadcastInput(input, shape));
  if (!BindReads(spec, input)) return bound;
  std::optional<Array> labels = input.labels;
  if (LoadsLabels(input)) {
    TENFOLD_ASSIGN_OR_RETURN(labels, Loaded(*labels, spec.wrap, context));
    TENFOLD_ASSIGN_OR_RETURN(bound.input.labels, BroadcastTo(*labels, shape, "labels"));
  }
  if (CountsLabels(spec, input)) {
    TENFOLD_ASSIGN_OR_RETURN(settled.groups, CountLabels(reduce, *labels, spec, context));
  }
  if (LacksRange(spec)) {
    TENFOLD_ASSIGN_OR_RETURN(settled.bins, FindBins(reduce, spec, bound.input, context));
  }
  TENFOLD_ASSIGN_OR_RETURN(bound.plan, make_plan());
  return bound;
}

}  // namespace tenfold
