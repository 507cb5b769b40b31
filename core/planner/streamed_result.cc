// The result's chunks are the groups that whole chunks of the input feed. If the input of one such
// chunk fits a block, as the 24 hours of a daily mean do, it is fetched like any other box, so that
// remote chunks are asked for ahead. Otherwise the box's reduction scans its own input.
#include "tenfold/core/planner/streamed_result.h"

#include <cmath>

#include "tenfold/core/planner/result_slicer.h"
#include "tenfold/core/planner/schedule.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::planner {
namespace {

using graph::Box;
using graph::NodePtr;
using graph::Reduced;

// Planning a box's reduction takes about as long as reducing 100 KiB.
constexpr int64_t kLeastInputBytes = 2 << 20;

int64_t Capped(double bytes) { return static_cast<int64_t>(std::min(std::ceil(bytes), 0x1p60)); }

struct Streaming {
  graph::Grain grain;
  bool fetches_input = false;
  double result_bytes = 0;  // Of one chunk.
};

// How many labels make a chunk of the result, where `chunk` indices make one of the input.
int64_t LabelsPerChunk(const ResultSlicer& slicer, const graph::Grain& input, bool& overlaps) {
  const AxisLabels* labels = slicer.labels();
  const int64_t all = *slicer.whole().plan.labels;
  if (labels == nullptr) return all;
  const int64_t chunk = input.extents[labels->axis()];
  if (chunk <= 1) return 1;
  if (!labels->are_runs() || !std::ranges::is_sorted(labels->codes())) return all;
  overlaps = true;
  return std::min(simd::CeilDiv(chunk, std::max<int64_t>(labels->largest_group(), 1)), all);
}

Streaming PlanStreaming(const ResultSlicer& slicer, graph::ResultTensor tensor,
                        const Context& context) {
  const Plan& plan = slicer.whole().plan;
  const graph::Grain input = graph::GrainOf(Reduced::NodesOf(slicer.whole().input), plan.shape);
  Streaming streaming = {input};
  graph::Grain& grain = streaming.grain;
  Box chunk = {Dims(plan.result_shape.size(), 0)};
  grain.extents.clear();
  for (const int64_t axis : InputAxesOf(plan)) {
    const bool is_labels = plan.labels && grain.extents.size() == LabelAxisOf(plan);
    grain.extents.push_back(is_labels            ? LabelsPerChunk(slicer, input, grain.overlaps)
                            : plan.reduced[axis] ? 1
                                                 : input.extents[axis]);
    chunk.shape.push_back(std::max<int64_t>(grain.extents.back(), 1));
  }
  // The elements of the input for each group.
  double depth =
      static_cast<double>(plan.group_size) / static_cast<double>(plan.labels.value_or(1));
  if (const AxisLabels* labels = slicer.labels()) {
    depth = static_cast<double>(plan.group_size) / static_cast<double>(plan.shape[labels->axis()]) *
            static_cast<double>(labels->largest_group());
  }
  const auto groups = static_cast<double>(ElementCount(chunk.shape));
  const double group_bytes =
      static_cast<double>(ResultBytes(plan)) / static_cast<double>(plan.group_count);
  const double input_bytes = depth * static_cast<double>(input.held_bytes);
  const Context inside = ContextInsideTask(context);
  streaming.result_bytes = groups * group_bytes;
  streaming.fetches_input = groups * input_bytes <=
                            static_cast<double>(std::min(context.block_bytes, inside.memory_bytes));

  double width = 1;
  if (const std::optional<size_t> axis = tensor.own_axis(plan)) {
    grain.extents.insert(grain.extents.begin() + static_cast<ptrdiff_t>(*axis),
                         plan.outputs[tensor.output].width);
    width = static_cast<double>(plan.outputs[tensor.output].width);
  }
  grain.decoded_bytes = depth * std::max<double>(input.decoded_bytes, SizeOf(plan.dtype)) / width;
  grain.held_bytes = Capped((group_bytes + (streaming.fetches_input ? input_bytes : 0)) / width);
  // A block may have many chunks, and their reduction then takes up to all that it is allowed.
  grain.overhead_bytes = std::max(WorkingBytesOf(slicer.Slice(slicer.Widened(chunk)), inside),
                                  std::min(inside.memory_bytes, context.block_bytes / 4));
  grain.least_block_bytes = kLeastInputBytes;
  grain.is_remote &= streaming.fetches_input;
  grain.needs_planning = false;
  return streaming;
}

class Streamed final : public graph::Source {
 public:
  Streamed(ResultSlicer slicer, graph::ResultTensor tensor, const Streaming& streaming,
           Context context)
      : Source(tensor.dtype(slicer.whole().plan), tensor.shape(slicer.whole().plan),
               tensor.may_miss(slicer.whole().plan), streaming.grain),
        slicer_(std::move(slicer)),
        tensor_(tensor),
        fetches_input_(streaming.fetches_input),
        chunk_bytes_(streaming.result_bytes),
        context_(std::move(context)) {}

  [[nodiscard]] Range ChunkAt(size_t axis, int64_t index) const override {
    const Plan& plan = slicer_.whole().plan;
    const std::optional<size_t> own = tensor_.own_axis(plan);
    const int64_t from = own == axis ? -1 : InputAxesOf(plan)[own == 0 ? axis - 1 : axis];
    return from < 0 || plan.reduced[from] ? Source::ChunkAt(axis, index)
                                          : graph::ChunkAt(inputs(), from, index);
  }
  [[nodiscard]] int64_t stored_elements() const override { return ElementCount(shape()); }
  [[nodiscard]] graph::Nodes inputs() const override {
    return Reduced::NodesOf(slicer_.whole().input);
  }
  [[nodiscard]] std::shared_ptr<const Source> WithInputs(
      const graph::Nodes& inputs) const override {
    const auto& [plan, input] = slicer_.whole();
    return StreamedResult(
        std::make_shared<BoundReduction>(BoundReduction{plan, Reduced::WithNodes(input, inputs)}),
        tensor_, context_);
  }
  [[nodiscard]] std::optional<size_t> CrossedAxis(int64_t block_bytes,
                                                  int64_t /*task_bytes*/) const override {
    const Plan& plan = slicer_.whole().plan;
    if (plan.reduced.none() || chunk_bytes_ <= static_cast<double>(block_bytes))
      return std::nullopt;
    return slicer_.labels() != nullptr ? slicer_.labels()->axis() : LabelAxisOf(plan);
  }

 private:
  [[nodiscard]] Range PieceAt(size_t axis, int64_t /*index*/) const override {
    return {0, shape()[axis]};
  }

  [[nodiscard]] std::vector<graph::Pending<NodePtr>> FetchPieces(
      std::span<const Box> pieces, const graph::FetchOptions& options) const override {
    const Plan& plan = slicer_.whole().plan;
    const Box groups = slicer_.Widened(tensor_.GroupsOf(plan, pieces[0]));
    const Box computed = tensor_.BoxOf(plan, groups);
    Box wanted = pieces[0];
    wanted.steps.resize(wanted.shape.size(), 1);
    for (size_t axis = 0; axis < wanted.shape.size(); ++axis) {
      wanted.origin[axis] -= computed.origin[axis];
      wanted.steps[axis] /= computed.step(axis);
    }
    BoundReduction slice = slicer_.Slice(groups);
    // The steps inside the input follow the reduction's own `wrap`.
    const auto own = std::make_shared<graph::FetchOptions>(options);
    own->wrap = plan.wrap;
    graph::Pending<graph::Nodes> fetching;
    if (fetches_input_)
      fetching = graph::Fetch(Reduced::NodesOf(slice.input), slice.plan.shape, *own);
    return {[=, this]() mutable -> absl::StatusOr<NodePtr> {
      if (fetching) {
        TENFOLD_ASSIGN_OR_RETURN(const graph::Nodes fetched, std::exchange(fetching, nullptr)());
        slice.input = Reduced::WithNodes(slice.input, fetched);
      }
      TENFOLD_ASSIGN_OR_RETURN(const Result result, own->reduce(slice));
      return graph::Slice(tensor_.ArrayOf(slice.plan, result), wanted);
    }};
  }

  ResultSlicer slicer_;
  graph::ResultTensor tensor_;
  bool fetches_input_;
  double chunk_bytes_;
  Context context_;
};

}  // namespace

std::shared_ptr<const graph::Source> StreamedResult(std::shared_ptr<const BoundReduction> reduction,
                                                    graph::ResultTensor tensor,
                                                    const Context& context) {
  ResultSlicer slicer(std::move(reduction));
  const Streaming streaming = PlanStreaming(slicer, tensor, context);
  return std::make_shared<Streamed>(std::move(slicer), tensor, streaming, context);
}

int64_t WorkingBytesOf(const BoundReduction& reduction, const Context& context) {
  const engine::Program program(reduction.plan, /*only_finishes=*/true);
  const absl::StatusOr<engine::Operands> operands = engine::OperandsOf(program, reduction.input);
  if (!operands.ok()) return 0;
  return MakeSchedule({Reader::Reducing(program, *operands)}, 1, context).working_bytes();
}

Context ContextInsideTask(Context context) {
  context.memory_bytes /= 8;
  context.spill_directory = {};
  return context;
}

}  // namespace tenfold::planner
