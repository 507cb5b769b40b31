// SlidingReader, of windows.h.
#include "tenfold/core/tensor/buffer_pool.h"
#include "tenfold/core/window/windows.h"

namespace tenfold::window {
namespace {

using graph::Box;
using graph::FetchOptions;
using graph::NodePtr;
using graph::Pending;

// Memory for the results of a box. Its own has a mask only if some window is marked.
class Results {
 public:
  Results(const Windows& windows, const Dims& shape, const Dims& order,
          const graph::Destination* given)
      : output_(windows.plan.outputs[0]), layout_{output_.dtype, shape, Dims(shape.size())} {
    if (given != nullptr) {
      Borrow(*given);
      return;
    }
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      layout_.strides[*axis] = std::exchange(count_, count_ * shape[*axis]);
    }
    values_ = PooledBuffer(count_ * output_.width * SizeOf(output_.dtype));
  }

  // For the windows from an index of the axis on.
  Target From(size_t axis, int64_t index) {
    const int64_t offset = index * layout_.strides[axis];
    return {values_.get() + offset * SizeOf(output_.dtype), layout_.strides, count_, [=, this] {
              if (marks_ == nullptr) std::memset((marks_ = PooledBuffer(count_)).get(), 0, count_);
              return marks_.get() + offset;
            }};
  }

  [[nodiscard]] NodePtr array() const {
    return graph::Masked(LeafOn(values_, output_.dtype, count_),
                         marks_ != nullptr ? LeafOn(marks_, DType::kBool, 0) : nullptr);
  }

 private:
  void Borrow(const graph::Destination& destination) {
    const std::shared_ptr<void> no_owner;
    values_ = {no_owner, destination.values};
    marks_ = {no_owner, destination.missing};
    layout_.strides = destination.strides;
    Walk elements;
    for (size_t axis = 0; axis < layout_.shape.size(); ++axis) {
      elements.AddAxis(layout_.shape[axis], layout_.strides[axis]);
      count_ += (layout_.shape[axis] - 1) * layout_.strides[axis];
    }
    if (marks_ == nullptr) return;
    elements.ForEachRun({0, ElementCount(layout_.shape)}, [&](Range run, int64_t first) {
      if (elements.step() == 1)
        return static_cast<void>(std::memset(marks_.get() + first, 0, run.count));
      for (int64_t i = 0; i < run.count; ++i) marks_.get()[first + i * elements.step()] = {};
    });
  }

  [[nodiscard]] NodePtr LeafOn(const std::shared_ptr<std::byte>& bytes, DType dtype,
                               int64_t slot_stride) const {
    Layout layout = {dtype, layout_.shape, layout_.strides};
    if (output_.axis == OutputPlan::Axis::kFirst) {
      layout.shape.insert(layout.shape.begin(), output_.width);
      layout.strides.insert(layout.strides.begin(), slot_stride);
    }
    const auto size =
        static_cast<size_t>((count_ + (output_.width - 1) * slot_stride) * SizeOf(dtype));
    return graph::Leaf({std::move(layout), MemorySource({bytes.get(), size}, bytes)});
  }

  OutputPlan output_;
  Layout layout_;
  int64_t count_ = 1;  // The elements that one slot spans.
  std::shared_ptr<std::byte> values_;
  std::shared_ptr<std::byte> marks_;
};

class Sliding final : public WindowReader {
 public:
  Sliding(const Windows& windows, const Input& input, Dims order,
          std::shared_ptr<PrefixTable> prefixes)
      : windows_(windows),
        method_(windows.plan, input),
        order_(std::move(order)),
        prefixes_(std::move(prefixes)),
        axis_(windows.reach.axis),
        extent_(input.values.shape()[axis_]) {}

  [[nodiscard]] Pending<NodePtr> Fetch(const Box& box, const FetchOptions& options) const override {
    const int64_t first = box.origin[axis_];
    const Box needed = windows_.InputOf(
        box, extent_, prefixes_ != nullptr ? first - first % prefixes_->cell_extent() : 0);
    return [=, this, &options,
            fetching = FetchOperands(needed, options)]() mutable -> absl::StatusOr<NodePtr> {
      TENFOLD_ASSIGN_OR_RETURN(engine::Operands operands, std::exchange(fetching, nullptr)());
      Block block(method_, windows_.reach, order_, std::move(operands), options.check_stop);
      graph::Destination* destination = Suits(options.destination) ? options.destination : nullptr;
      Results results(windows_, box.shape, order_, destination);
      const Range indices = {first - needed.origin[axis_], box.shape[axis_]};
      TENFOLD_RETURN_IF_ERROR(
          !windows_.is_cumulative ? block.Roll(indices, results.From(axis_, 0))
          : prefixes_ == nullptr ? block.Accumulate(0, {}, indices, results.From(axis_, 0))
                                 : AccumulateCells(block, needed, indices.first, results, options));
      if (destination != nullptr) destination->is_filled = true;
      return results.array();
    };
  }

  [[nodiscard]] int64_t WorkingBytes(const Dims& shape) const override {
    Dims longest = shape;
    if (prefixes_ != nullptr) longest[axis_] = std::min(shape[axis_], prefixes_->cell_extent());
    return Block::WorkingBytes(method_, windows_.reach, order_, longest, windows_.is_cumulative);
  }

 private:
  [[nodiscard]] bool Suits(const graph::Destination* destination) const {
    return destination != nullptr && destination->values != nullptr &&
           method_.output().axis == OutputPlan::Axis::kNone && std::ranges::is_sorted(order_);
  }

  [[nodiscard]] Pending<engine::Operands> FetchOperands(const Box& box,
                                                        const FetchOptions& options) const {
    return [pending = graph::Fetch(graph::Slice(method_.operands.nodes, box), box.shape,
                                   options)]() -> absl::StatusOr<engine::Operands> {
      TENFOLD_ASSIGN_OR_RETURN(const graph::Nodes nodes, pending());
      engine::Operands operands;
      std::ranges::copy(nodes, operands.nodes.begin());
      return operands;
    };
  }

  // The block has the elements of `box`, which begins with a cell. Results begin at its index
  // `first`.
  absl::Status AccumulateCells(Block& block, const Box& box, int64_t first, Results& results,
                               const FetchOptions& options) const {
    const int64_t length = prefixes_->cell_extent();
    const int64_t first_cell = box.origin[axis_] / length;
    const int64_t end = box.shape[axis_];
    Prefixes& prefixes = prefixes_->Of(box, axis_, order_);
    for (int64_t start = 0; start + length <= end; start += length) {
      TENFOLD_ASSIGN_OR_RETURN(Prefixes::Carries totals, block.TotalsOf({start, length}));
      prefixes.Offer(first_cell + start / length, std::move(totals));
    }
    const auto totals_of = [&](int64_t cell) -> absl::StatusOr<Prefixes::Carries> {
      Box earlier = box;
      earlier.origin[axis_] = cell * length;
      earlier.shape[axis_] = length;
      FetchOptions unannounced = options;
      unannounced.arrivals = nullptr;
      TENFOLD_ASSIGN_OR_RETURN(engine::Operands operands, FetchOperands(earlier, unannounced)());
      return Block(method_, windows_.reach, order_, std::move(operands), options.check_stop)
          .TotalsOf({0, length});
    };
    for (int64_t start = 0; start < end; start += length) {
      TENFOLD_ASSIGN_OR_RETURN(Prefixes::Carries carries,
                               prefixes.Before(first_cell + start / length, totals_of));
      const int64_t from = std::max(start, first);
      TENFOLD_RETURN_IF_ERROR(block.Accumulate(start, std::move(carries),
                                               {from, std::min(start + length, end) - from},
                                               results.From(axis_, from - first)));
    }
    return absl::OkStatus();
  }

  Windows windows_;
  Method method_;
  Dims order_;
  std::shared_ptr<PrefixTable> prefixes_;
  size_t axis_;
  int64_t extent_;
};

}  // namespace

std::unique_ptr<WindowReader> SlidingReader(const Windows& windows, const Input& input, Dims order,
                                            std::shared_ptr<PrefixTable> prefixes) {
  return std::make_unique<Sliding>(windows, input, std::move(order), std::move(prefixes));
}

}  // namespace tenfold::window
