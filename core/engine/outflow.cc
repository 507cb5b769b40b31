#include "tenfold/core/engine/outflow.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tenfold/core/engine/executor.h"
#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/planner/levels.h"
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/tensor/saturating.h"
#include "tenfold/core/tensor/wait_scope.h"

namespace tenfold::engine {
namespace {

void Repeat(const Element& element, int64_t size, std::span<std::byte> out) {
  std::memcpy(out.data(), element.data(), size);
  for (size_t done = size; done < out.size(); done *= 2) {
    std::memcpy(out.data() + done, out.data(), std::min(done, out.size() - done));
  }
}

class OutletSink final : public planner::ElementSink {
 public:
  explicit OutletSink(Outlet outlet) : outlet_(std::move(outlet)) {}

  absl::Status Write(const graph::Box& box, const graph::NodePtr& block, bool wrap) override {
    const Dims step = outlet_.padding ? outlet_.alignment : RunShape(box.shape, piece_elements());
    graph::Box part = {Dims(step.size(), 0), step};
    for (bool has_more = true; has_more;) {
      graph::Box placed = box;
      for (size_t axis = 0; axis < step.size(); ++axis) {
        part.shape[axis] = placed.shape[axis] =
            std::min(step[axis], box.shape[axis] - part.origin[axis]);
        placed.origin[axis] += part.origin[axis];
      }
      TENFOLD_RETURN_IF_ERROR(WritePiece(placed, graph::Slice(block, part), wrap));
      has_more = false;
      for (size_t axis = step.size(); !has_more && axis-- > 0;) {
        has_more = (part.origin[axis] += step[axis]) < box.shape[axis];
        if (!has_more) part.origin[axis] = 0;
      }
    }
    return absl::OkStatus();
  }

  [[nodiscard]] int64_t least_block_bytes() const override {
    return outlet_.padding ? 0 : outlet_.piece_bytes;
  }
  [[nodiscard]] Dims alignment() const override { return outlet_.alignment; }
  [[nodiscard]] int64_t working_bytes() const override {
    return outlet_.take_bytes + (outlet_.is_queued ? 0 : BufferBytes(piece_elements()));
  }
  [[nodiscard]] int64_t QueuedBytes(const Dims& block) const override {
    return outlet_.is_queued ? BufferBytes(ElementCount(block)) : 0;
  }

 private:
  // A pooled buffer is up to a quarter larger than was asked.
  [[nodiscard]] int64_t BufferBytes(int64_t elements) const {
    const int64_t size = SizeOf(outlet_.array.dtype()) + (outlet_.array.may_miss() ? 1 : 0);
    return SaturatingMultiply(SaturatingAdd(elements, elements / 4), size);
  }
  [[nodiscard]] int64_t piece_elements() const {
    if (outlet_.padding) return ElementCount(outlet_.alignment);
    return std::min(outlet_.piece_bytes / SizeOf(outlet_.array.dtype()),
                    ElementCount(outlet_.array.shape()));
  }

  absl::Status WritePiece(const graph::Box& box, const graph::NodePtr& elements, bool wrap) const {
    TENFOLD_RETURN_IF_ERROR(CheckStopOfTask());
    const Dims& shape = outlet_.padding ? outlet_.alignment : box.shape;
    const int64_t count = ElementCount(shape);
    const int64_t size = SizeOf(elements->dtype);
    const int64_t mark_count = graph::MissingOf(elements) != nullptr ? count : 0;
    const std::shared_ptr<std::byte> buffer = PooledBuffer(count * size + mark_count);
    const std::span values(buffer.get(), count * size);
    std::span marks(buffer.get() + count * size, mark_count);
    if (shape != box.shape) {
      Repeat(*outlet_.padding, size, values);
      std::ranges::fill(marks, std::byte{0});
    }
    TENFOLD_RETURN_IF_ERROR(graph::Evaluate(elements, wrap,
                                            Layout::RowMajor(elements->dtype, shape).strides,
                                            values.data(), marks.empty() ? nullptr : marks.data()));
    std::byte any{0};
    for (const std::byte mark : marks) any |= mark;
    if (any == std::byte{0}) marks = {};
    return outlet_.take({box, values, marks, buffer});
  }

  // A block of many chunks takes long to compress.
  static absl::Status CheckStopOfTask() {
    const WaitScope::Check check = WaitScope::Current();
    return check ? check() : absl::OkStatus();
  }

  const Outlet outlet_;
};

}  // namespace

Outflow::Outflow(std::vector<Outlet> outlets, Context context, bool wrap)
    : context_(std::move(context)) {
  std::vector<planner::Reader> readers;
  for (Outlet& outlet : outlets) {
    graph::NodePtr node = outlet.array.node();
    if (ElementCount(node->shape) == 0) continue;
    readers.push_back(planner::Reader::Copying(std::move(node), wrap,
                                               std::make_shared<OutletSink>(std::move(outlet))));
  }
  schedule_ = planner::MakeSchedule(std::move(readers), context_.threads(), context_);
}

absl::Status Outflow::Run(std::function<void()> await_room) && {
  const planner::Schedule schedule = std::move(schedule_);
  const std::vector<Destination> destinations(schedule.inputs.size());
  for (const absl::Status& status :
       Execute(schedule, destinations, context_, {true, std::move(await_room)})) {
    TENFOLD_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

Dims RunShape(Dims shape, int64_t most) {
  for (size_t axis = shape.size(); axis-- > 0; most /= shape[axis]) {
    shape[axis] = simd::CeilDiv(shape[axis], simd::CeilDiv(shape[axis], most));
  }
  return shape;
}

Array WithPlaceholders(const Array& array) {
  const graph::NodePtr missing = graph::MissingOf(array.node());
  if (missing == nullptr) return array;
  const DType dtype = array.dtype();
  const Scalar nan =
      IsComplex(dtype) ? Scalar(std::complex<double>(NAN, NAN)) : Scalar(double{NAN});
  const graph::NodePtr placeholder =
      graph::Filled(IsInteger(dtype) ? Scalar(0.0) : nan, dtype, array.shape());
  // Logic turns any true byte into 1.
  return Array(graph::Masked(graph::Compute(simd::Function::kSelect,
                                            {missing, placeholder, graph::ValuesOf(array.node())}),
                             graph::Compute(simd::Function::kOr, {missing, missing})));
}

graph::Grain PlannedGrain(const Array& array, const Context& context) {
  const auto levels = planner::LevelsOf({planner::Reader::Copying(array.node(), false, nullptr)},
                                        planner::UsualTaskBytes(context), context);
  // The reader that was given needs all the others, so it is the last.
  const graph::NodePtr& planned = levels.ok() ? levels->back().back().arrays[0] : array.node();
  return graph::GrainOf({&planned, 1}, array.shape());
}

}  // namespace tenfold::engine
