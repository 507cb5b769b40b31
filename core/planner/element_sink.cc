// The sinks that write to memory.
#include "tenfold/core/planner/element_sink.h"

#include <numeric>

#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::planner {
namespace {

absl::Status WriteAt(const graph::Box& box, const graph::NodePtr& block, bool wrap,
                     const Dims& strides, Tensor& values, Tensor* missing) {
  const int64_t at =
      std::inner_product(strides.begin(), strides.end(), box.origin.begin(), int64_t{0});
  return graph::Evaluate(block, wrap, strides,
                         values.mutable_bytes().data() + at * SizeOf(values.dtype()),
                         missing != nullptr ? missing->mutable_bytes().data() + at : nullptr);
}

class TensorSink final : public ElementSink {
 public:
  TensorSink(Tensor& values, Tensor* missing) : values_(values), missing_(missing) {}

  absl::Status Write(const graph::Box& box, const graph::NodePtr& block, bool wrap) override {
    return WriteAt(box, block, wrap, Layout::RowMajor(values_.dtype(), values_.shape()).strides,
                   values_, missing_);
  }

  graph::Destination DestinationOf(const graph::Box& box) override {
    const Dims strides = Layout::RowMajor(values_.dtype(), values_.shape()).strides;
    const int64_t at =
        std::inner_product(strides.begin(), strides.end(), box.origin.begin(), int64_t{0});
    return {.strides = strides,
            .values = values_.mutable_bytes().data() + at * SizeOf(values_.dtype()),
            .missing = missing_ != nullptr ? missing_->mutable_bytes().data() + at : nullptr};
  }

 private:
  Tensor& values_;
  Tensor* missing_;
};

class InMemory final : public DecodedCopy {
 public:
  InMemory(const graph::NodePtr& like, const Dims& order)
      : DecodedCopy(like), layout_{like->dtype, like->shape, Dims(order.size())} {
    int64_t count = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      layout_.strides[*axis] = std::exchange(count, count * layout_.shape[*axis]);
    }
    values_ = std::make_shared<DeferredBytes>(count * SizeOf(like->dtype));
    if (graph::MissingOf(like) != nullptr) missing_ = std::make_shared<DeferredBytes>(count);
  }

  absl::Status Open() override {
    values_->tensor = Tensor(layout_.dtype, layout_.shape);
    if (missing_ != nullptr) missing_->tensor = Tensor(DType::kBool, layout_.shape);
    return absl::OkStatus();
  }

  void Close() override {
    values_->tensor = {};
    if (missing_ != nullptr) missing_->tensor = {};
  }

  absl::Status Write(const graph::Box& box, const graph::NodePtr& block, bool wrap) override {
    return WriteAt(box, block, wrap, layout_.strides, values_->tensor,
                   missing_ != nullptr ? &missing_->tensor : nullptr);
  }

  [[nodiscard]] graph::NodePtr array() override {
    const Layout mask = {DType::kBool, layout_.shape, layout_.strides};
    return graph::Masked(graph::Leaf({layout_, values_}),
                         missing_ != nullptr ? graph::Leaf({mask, missing_}) : nullptr);
  }

 private:
  Layout layout_;
  std::shared_ptr<DeferredBytes> values_;
  std::shared_ptr<DeferredBytes> missing_;
};

}  // namespace

int64_t DecodedCopy::BytesOf(const graph::NodePtr& array) {
  return SaturatingMultiply(ElementCount(array->shape),
                            SizeOf(array->dtype) + (graph::MissingOf(array) != nullptr ? 1 : 0));
}

std::shared_ptr<ElementSink> SinkInto(Tensor& values, Tensor* missing) {
  return std::make_shared<TensorSink>(values, missing);
}

std::shared_ptr<DecodedCopy> HeldCopy(const graph::NodePtr& like, const Dims& order) {
  return std::make_shared<InMemory>(like, order);
}

}  // namespace tenfold::planner
