// StridedReader, of windows.h. The operands of a box are copied, with missing elements wherever a
// window reaches past an end of the axis. So an index counts from where its window would begin.
#include "tenfold/core/planner/streamed_result.h"
#include "tenfold/core/window/windows.h"

namespace tenfold::window {
namespace {

using graph::NodePtr;
using graph::Reduced;

class Strided final : public WindowReader {
 public:
  Strided(Windows windows, Input input, Dims order)
      : windows_(std::move(windows)), input_(std::move(input)), order_(std::move(order)) {}

  [[nodiscard]] graph::Pending<NodePtr> Fetch(const graph::Box& box,
                                              const graph::FetchOptions& options) const override {
    const size_t axis = windows_.reach.axis;
    const graph::Box needed = windows_.InputOf(box, input_.values.shape()[axis]);
    const int64_t absent = windows_.reach.before - (box.origin[axis] - needed.origin[axis]);
    return [=, this, &options,
            fetching = graph::Fetch(graph::Slice(Reduced::NodesOf(input_), needed), needed.shape,
                                    options)]() mutable -> absl::StatusOr<NodePtr> {
      TENFOLD_ASSIGN_OR_RETURN(graph::Nodes operands, std::exchange(fetching, nullptr)());
      const Plan plan = windows_.Over(box.shape).plan;
      for (NodePtr& operand : operands) {
        TENFOLD_ASSIGN_OR_RETURN(operand, Padded(operand, absent, box.shape));
        operand = WithWindowAxis(operand, plan.shape);
      }
      TENFOLD_ASSIGN_OR_RETURN(const Result result,
                               options.reduce({plan, Reduced::WithNodes(input_, operands)}));
      return windows_.tensor.ArrayOf(plan, result);
    };
  }

  [[nodiscard]] int64_t bytes_per_element() const override {
    int64_t bytes = ResultBytes(windows_.Over({}).plan);
    for (const NodePtr& operand : Reduced::NodesOf(input_)) bytes += graph::PaintedBytes(*operand);
    return bytes;
  }

  [[nodiscard]] int64_t WorkingBytes(const Dims& shape) const override {
    const Plan plan = windows_.Over(shape).plan;
    graph::Nodes operands = Reduced::NodesOf(input_);
    for (NodePtr& operand : operands) {
      operand = graph::Masked(graph::Filled(int64_t{0}, operand->dtype, plan.shape),
                              graph::Filled(int64_t{0}, DType::kBool, plan.shape));
    }
    return planner::WorkingBytesOf({plan, Reduced::WithNodes(input_, operands)}, {});
  }

 private:
  // All that the windows of `shape` span, of which the operand lacks the first `absent` indices,
  // and perhaps the last few.
  [[nodiscard]] absl::StatusOr<NodePtr> Padded(const NodePtr& operand, int64_t absent,
                                               Dims shape) const {
    const size_t axis = windows_.reach.axis;
    shape[axis] += windows_.reach.width() - 1;
    const int64_t end = absent + operand->shape[axis];
    const bool may_miss = operand->shape != shape || graph::MissingOf(operand) != nullptr;
    const graph::Canvas canvas(operand->dtype, shape, order_, may_miss);
    const auto paint = [&](const NodePtr& part, int64_t index) {
      return canvas.Paint(part, windows_.plan.wrap, index * canvas.strides()[axis],
                          canvas.strides());
    };
    TENFOLD_RETURN_IF_ERROR(paint(operand, absent));
    for (const Range margin : {Range{0, absent}, Range{end, shape[axis] - end}}) {
      shape[axis] = margin.count;
      TENFOLD_RETURN_IF_ERROR(paint(graph::Masked(graph::Filled(int64_t{0}, operand->dtype, shape),
                                                  graph::Filled(int64_t{1}, DType::kBool, shape)),
                                    margin.first));
    }
    return canvas.array();
  }

  [[nodiscard]] NodePtr WithWindowAxis(const NodePtr& padded, const Dims& shape) const {
    return graph::MapLayouts(padded, shape, [&](Layout layout) {
      const int64_t stride = layout.strides[windows_.reach.axis];
      layout.shape = shape;
      layout.strides.push_back(stride);
      return std::optional(layout);
    });
  }

  Windows windows_;
  Input input_;
  Dims order_;
};

}  // namespace

std::unique_ptr<WindowReader> StridedReader(const Windows& windows, const Input& input,
                                            Dims order) {
  return std::make_unique<Strided>(windows, input, std::move(order));
}

}  // namespace tenfold::window
