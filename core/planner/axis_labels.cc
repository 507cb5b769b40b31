#include "tenfold/core/planner/axis_labels.h"

#include <numeric>

#include "tenfold/core/graph/counting_order.h"
#include "tenfold/core/graph/evaluator.h"
#include "tenfold/core/planner/intermediate.h"

namespace tenfold::planner {

std::optional<size_t> AxisLabels::AxisOf(const graph::NodePtr& codes) {
  std::optional<size_t> found;
  bool is_simple = true;
  graph::ForEachNode({&codes, 1}, [&](const graph::NodePtr& node) {
    const TensorView* tensor = node->tensor();
    is_simple &= node->window() == nullptr;
    if (tensor == nullptr) return;
    is_simple &= !tensor->bytes->may_block() &&
                 dynamic_cast<const DeferredBytes*>(tensor->bytes.get()) == nullptr;
    for (size_t axis = 0; axis < node->shape.size(); ++axis) {
      if (node->shape[axis] == 1 || tensor->layout.strides[axis] == 0) continue;
      is_simple &= found.value_or(axis) == axis;
      found = axis;
    }
  });
  return is_simple ? found : std::nullopt;
}

std::shared_ptr<const AxisLabels> AxisLabels::Read(const graph::NodePtr& codes, size_t axis,
                                                   int64_t count, bool wrap) {
  const size_t rank = codes->shape.size();
  graph::Box line = {Dims(rank, 0), Dims(rank, 1)};
  line.shape[axis] = codes->shape[axis];
  std::vector<int32_t> values(line.shape[axis]);
  const absl::Status status = graph::Evaluate(graph::Slice(codes, line), wrap,
                                              Layout::RowMajor(DType::kInt32, line.shape).strides,
                                              reinterpret_cast<std::byte*>(values.data()), nullptr);
  if (!status.ok() || std::ranges::max(values) >= count) return nullptr;
  return std::make_shared<const AxisLabels>(axis, std::move(values));
}

AxisLabels::AxisLabels(size_t axis, std::vector<int32_t> codes)
    : axis_(axis), codes_(std::move(codes)) {
  // At each index, how many labels begin there less how many end there.
  std::vector<int8_t> changes(codes_.size());
  const std::vector<int64_t> order = OrderByLabel(codes_);
  for (size_t first = 0, end = 0; first < order.size(); first = end) {
    const int32_t label = codes_[order[first]];
    if (label < 0) break;
    while (end < order.size() && codes_[order[end]] == label) ++end;
    const auto size = static_cast<int64_t>(end - first);
    present_.push_back(label);
    largest_group_ = std::max(largest_group_, size);
    are_runs_ &= order[end - 1] - order[first] + 1 == size;
    ++changes[order[first]];
    --changes[order[end - 1]];
  }
  int64_t open = 0;
  for (int64_t index = 0; index < std::ssize(changes); ++index) {
    open += changes[index];
    most_open_ = std::max(most_open_, open);
    if (open == 0) clean_cuts_.push_back(index + 1);
  }
}

std::shared_ptr<const AxisLabels> AxisLabels::Reordered(std::span<const int64_t> order) const {
  std::vector<int32_t> codes(order.size());
  std::ranges::transform(order, codes.begin(), [this](int64_t index) { return codes_[index]; });
  return std::make_shared<const AxisLabels>(axis_, std::move(codes));
}

std::vector<int64_t> OrderByLabel(std::span<const int32_t> codes) {
  std::vector<int64_t> order(codes.size());
  std::iota(order.begin(), order.end(), 0);
  const int64_t last = codes.empty() ? 0 : int64_t{std::max(std::ranges::max(codes), 0)} + 1;
  const auto rank = [codes, last](int64_t index) { return codes[index] < 0 ? last : codes[index]; };
  if (std::ranges::is_sorted(order, {}, rank)) return order;
  if (auto counted = graph::OrderByCounting(std::ssize(codes), rank)) return *std::move(counted);
  std::ranges::stable_sort(order, {}, rank);
  return order;
}

graph::NodePtr CodesAlong(size_t axis, std::vector<int32_t> codes, const Dims& shape) {
  const auto owner = std::make_shared<const std::vector<int32_t>>(std::move(codes));
  Layout layout = {DType::kInt32, shape, Dims(shape.size(), 0)};
  layout.strides[axis] = 1;
  return graph::Leaf({std::move(layout), MemorySource(std::as_bytes(std::span(*owner)), owner)});
}

}  // namespace tenfold::planner
