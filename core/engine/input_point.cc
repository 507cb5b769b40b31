#include "tenfold/core/engine/input_point.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "tenfold/core/ops/recipes.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold::engine {
namespace {

using ops::Expression;

// The float64 numbers 0, 1, 2 and so on.
class CountingSource final : public ByteSource {
 public:
  explicit CountingSource(int64_t count) : count_(count) {}

  [[nodiscard]] int64_t size() const override { return count_ * kSize; }
  [[nodiscard]] const std::byte* InPlace(int64_t /*offset*/, int64_t /*length*/) const override {
    return nullptr;
  }

  absl::Status CopyTo(int64_t offset, std::span<std::byte> out) const override {
    for (int64_t at = 0, number = offset / kSize; at < std::ssize(out); at += kSize, ++number) {
      const auto value = static_cast<double>(number);
      std::memcpy(&out[at], &value, kSize);
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kSize = sizeof(double);
  int64_t count_;
};

// Axes that repeat or have one index go outermost, where they interrupt no run of memory.
Dims AxesByStride(const Layout& layout) {
  Dims order(layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&layout](int64_t axis) {
    const bool moves = layout.shape[axis] > 1 && layout.strides[axis] != 0;
    return moves ? std::abs(layout.strides[axis]) : kSaturated;
  });
  return order;
}

std::optional<Expression> MissingElements(const Plan& plan, const Input& input,
                                          const Expression& x) {
  std::optional<Expression> missing;
  const auto add = [&missing](const Expression& more) {
    missing = missing ? *missing + more : more;
  };
  const auto number = [&plan](const Element& element) {
    return ToDouble(LoadScalar(plan.dtype, element.data()));
  };
  if (input.mask) add(Expression(*input.mask));
  if (!plan.missing) return missing;
  if (plan.missing->nan) add(IsNan(x));
  for (const Element& fill : plan.missing->fill_values) add(Equal(x, number(fill)));
  if (plan.missing->valid_min) add(Less(x, number(*plan.missing->valid_min)));
  if (plan.missing->valid_max) add(Less(number(*plan.missing->valid_max), x));
  return missing;
}

}  // namespace

Plan PlanOverGroups(const Plan& plan, const std::vector<Op>& ops, DType dtype, DType result) {
  Plan derived = plan;
  derived.dtype = dtype;
  derived.outputs.clear();
  for (const Op op : ops) {
    derived.outputs.push_back({op, result, FamilyOf(op) == OpFamily::kExtremeWithIndex});
  }
  derived.initial.reset();
  if (plan.missing) derived.missing = MissingPlan{.min_count = plan.missing->min_count};
  return derived;
}

InputPoint::InputPoint(const Plan& plan, Input input, Ties ties, const Context& context)
    : plan_(plan),
      input_(std::move(input)),
      ties_(ties),
      context_(context),
      order_(AxesByStride(input_.values.layout)),
      values_(input_.values),
      missing_(MissingElements(plan, input_, values_)) {
  if (!missing_) counts_ = static_cast<double>(plan.group_size);
}

int64_t InputPoint::MemoryFor(const Plan& plan, int threads) {
  // No rule's reduction needs more than one of these does, nor does a JVP's own.
  const std::vector<std::vector<Op>> largest = {
      {Op::kStd, Op::kMean}, {Op::kMax, Op::kMaxWithIndex}, {Op::kProd}};
  int64_t working = 0;
  for (const std::vector<Op>& ops : largest) {
    const Plan derived = PlanOverGroups(plan, ops, DType::kFloat64, DType::kFloat64);
    working = std::max(working, WorkingBytes(derived, threads));
  }
  // With missing data there are also the kept counts, and the latest result's counts and marks.
  const int64_t words =
      ops::RecipeFor(plan, plan.outputs[0]).derivative.statistics + (plan.missing ? 3 : 0);
  return SaturatingAdd(working + threads * Expression::kWorkingBytes,
                       SaturatingMultiply(plan.group_count, words * SizeOf(DType::kFloat64)));
}

Expression InputPoint::positions() const {
  Layout layout{DType::kFloat64, plan_.shape, Dims(plan_.shape.size(), 0)};
  int64_t stride = 1;
  for (size_t axis = plan_.shape.size(); axis-- > 0;) {
    if (!plan_.reduced[axis]) continue;
    layout.strides[axis] = stride;
    stride *= plan_.shape[axis];
  }
  return Expression(TensorView{layout, std::make_shared<CountingSource>(plan_.group_size)});
}

absl::StatusOr<Expression> InputPoint::Counts() {
  if (!counts_) TENFOLD_RETURN_IF_ERROR(Reduce({Op::kCount}, values_).status());
  return *counts_;
}

absl::StatusOr<std::vector<ops::Statistic>> InputPoint::Reduce(const std::vector<Op>& ops,
                                                               const Expression& terms) {
  const bool of_input = terms.SameAs(values_);
  Plan plan = PlanOverGroups(plan_, ops, of_input ? plan_.dtype : DType::kFloat64, DType::kFloat64);
  if (of_input) {
    plan.initial = plan_.initial;
    plan.missing = plan_.missing;
  }
  if (plan.missing) plan.missing->min_count = 1;
  plan.last = plan_.last && plan_.outputs[0].has_index;
  for (OutputPlan& output : plan.outputs) output.has_index |= output.op == Op::kProd;

  TENFOLD_ASSIGN_OR_RETURN(
      const Result result,
      tenfold::Reduce(plan, of_input ? input_ : Masked(ViewOf(terms)), context_));
  if (!counts_) counts_ = Spread(result.counts->view());
  std::vector<ops::Statistic> statistics;
  for (const Output& output : result.outputs) {
    statistics.push_back({output.values, Spread(output.values.view())});
    if (output.indices) statistics.back().index = Spread(output.indices->view());
  }
  return statistics;
}

Input InputPoint::Masked(TensorView values) const {
  if (!missing_) return {std::move(values)};
  return {std::move(values), missing_->View(DType::kBool, plan_.shape, order_)};
}

TensorView InputPoint::ViewOf(const Expression& terms) const {
  return terms.View(DType::kFloat64, plan_.shape, order_);
}

Expression InputPoint::Spread(const TensorView& groups) const {
  const bool keeps_dims = groups.layout.shape.size() == plan_.shape.size();
  Layout layout{groups.layout.dtype, plan_.shape, {}, groups.layout.offset};
  for (size_t axis = 0, kept = 0; axis < plan_.shape.size(); ++axis) {
    layout.strides.push_back(plan_.reduced[axis] ? 0 : groups.layout.strides[kept]);
    if (keeps_dims || !plan_.reduced[axis]) ++kept;
  }
  return Expression(TensorView{layout, groups.bytes});
}

}  // namespace tenfold::engine
