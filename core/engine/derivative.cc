#include "tenfold/core/engine/derivative.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"
#include "tenfold/core/engine/input_point.h"
#include "tenfold/core/engine/sweep.h"
#include "tenfold/core/engine/tasks.h"
#include "tenfold/core/simd/float_environment.h"
#include "tenfold/core/tensor/saturating.h"

namespace tenfold {
namespace {

using engine::InputPoint;
using ops::Expression;

// Positions within a group are compared as doubles.
constexpr int64_t kMaxElements = int64_t{1} << 53;

absl::Status CheckFloat(DType dtype, const std::string& field) {
  if (IsFloat(dtype)) return absl::OkStatus();
  return InvalidField(field, absl::StrFormat("%s has no derivatives; give float16, bfloat16, "
                                             "float32 or float64",
                                             NameOf(dtype)));
}

absl::Status CheckPlan(const Plan& plan) {
  if (plan.outputs.size() != 1) {
    return InvalidField("spec.ops", absl::StrFormat("%d ops are given; a derivative takes one",
                                                    plan.outputs.size()));
  }
  if (ElementCount(plan.shape) > kMaxElements) {
    return InvalidField(
        "tensor.shape",
        FormatShape(plan.shape) + " is too large; a derivative takes up to 2^53 elements");
  }
  TENFOLD_RETURN_IF_ERROR(CheckFloat(plan.dtype, "tensor.dtype"));
  if (ops::RecipeFor(plan, plan.outputs[0]).derivative.weigh == nullptr) return absl::OkStatus();
  return CheckFloat(plan.outputs[0].dtype, "spec.dtype");
}

absl::Status CheckSeed(const TensorView& seed, const std::string& field, const Dims& shape,
                       const Dims& other_shape) {
  TENFOLD_RETURN_IF_ERROR(CheckFloat(seed.layout.dtype, field + ".dtype"));
  TENFOLD_RETURN_IF_ERROR(engine::CheckView(seed, field));
  if (seed.layout.shape == shape || seed.layout.shape == other_shape) return absl::OkStatus();
  return InvalidField(
      field + ".shape",
      absl::StrFormat("shape %s does not fit; the %s must have shape %s%s",
                      FormatShape(seed.layout.shape), field, FormatShape(shape),
                      shape == other_shape ? "" : " or " + FormatShape(other_shape)));
}

Dims ResultShape(const Plan& plan, bool keepdims) {
  Dims shape;
  for (size_t axis = 0; axis < plan.shape.size(); ++axis) {
    if (!plan.reduced[axis] || keepdims) shape.push_back(plan.reduced[axis] ? 1 : plan.shape[axis]);
  }
  return shape;
}

// A JVP is a reduction. A linear op is its own derivative, and any other adds up its rule's terms.
bool IsLinear(Op op) { return op == Op::kSum || op == Op::kMean; }

Plan TangentPlan(const Plan& plan, DType tangent_dtype) {
  const OutputPlan& output = plan.outputs[0];
  const DType result = IsFloat(output.dtype) ? output.dtype : plan.dtype;
  return IsLinear(output.op) ? engine::PlanOverGroups(plan, {output.op}, tangent_dtype, result)
                             : engine::PlanOverGroups(plan, {Op::kSum}, DType::kFloat64, result);
}

absl::StatusOr<Expression> Terms(InputPoint& point, const Expression& seed) {
  const auto weigh = ops::RecipeFor(point.plan(), point.plan().outputs[0]).derivative.weigh;
  return weigh != nullptr ? weigh(point, seed) : Expression(0);
}

absl::Status CopyInParallel(const TensorView& from, Tensor& to, const Context& context) {
  constexpr int64_t kTaskElements = int64_t{1} << 17;
  const int64_t size = SizeOf(to.dtype());
  engine::Tasks tasks(context);
  tasks.ForEach(simd::CeilDiv(to.size(), kTaskElements), [&](int64_t task) {
    const int64_t first = task * kTaskElements;
    const int64_t count = std::min(kTaskElements, to.size() - first);
    return CopyElements(from, first, to.mutable_bytes().subspan(first * size, count * size));
  });
  return tasks.status();
}

}  // namespace

absl::StatusOr<Result> Jvp(const Plan& plan, const Input& input, const TensorView& tangent,
                           Ties ties, const Context& context) {
  TENFOLD_RETURN_IF_ERROR(CheckPlan(plan));
  TENFOLD_ASSIGN_OR_RETURN(Input checked, engine::CheckInput(plan, input));
  TENFOLD_RETURN_IF_ERROR(CheckSeed(tangent, "tangent", plan.shape, plan.shape));
  const simd::DefaultFloatEnvironment environment;
  const Op op = plan.outputs[0].op;
  const Plan tangent_plan = TangentPlan(plan, tangent.layout.dtype);

  Input terms{{Layout::RowMajor(tangent_plan.dtype, plan.shape), MemorySource({})}};
  if (ElementCount(plan.shape) > 0) {
    InputPoint point(plan, std::move(checked), ties, context);
    terms = point.Masked(tangent);
    if (!IsLinear(op)) {
      TENFOLD_ASSIGN_OR_RETURN(const Expression weighed, Terms(point, Expression(tangent)));
      terms.values = point.ViewOf(weighed);
    }
  }
  absl::StatusOr<Result> result = Reduce(tangent_plan, terms, context);
  if (result.ok()) result->outputs[0].op = op;
  return result;
}

absl::StatusOr<Tensor> Vjp(const Plan& plan, const Input& input, const TensorView& cotangent,
                           Ties ties, const Context& context) {
  TENFOLD_RETURN_IF_ERROR(CheckPlan(plan));
  TENFOLD_ASSIGN_OR_RETURN(Input checked, engine::CheckInput(plan, input));
  TENFOLD_RETURN_IF_ERROR(
      CheckSeed(cotangent, "cotangent", ResultShape(plan, false), ResultShape(plan, true)));
  const simd::DefaultFloatEnvironment environment;
  Tensor result(plan.dtype, plan.shape);
  if (result.size() == 0) return result;

  // The result is written in row-major order, so an input in another is rearranged first, in large
  // pieces. It can wait in the result, since each element is read just before it is replaced.
  if (!IsContiguous(checked.values.layout)) {
    TENFOLD_RETURN_IF_ERROR(CopyInParallel(checked.values, result, context));
    checked.values = result.view();
  }
  InputPoint point(plan, std::move(checked), ties, context);
  TENFOLD_ASSIGN_OR_RETURN(Expression terms, Terms(point, point.Spread(cotangent)));
  if (point.missing()) terms = Select(*point.missing(), 0, terms);
  if (plan.missing && plan.missing->min_count > 1) {
    TENFOLD_ASSIGN_OR_RETURN(const Expression count, point.Counts());
    terms = Select(Less(count, static_cast<double>(plan.missing->min_count)), 0, terms);
  }
  Dims row_major(plan.shape.size());
  std::iota(row_major.begin(), row_major.end(), 0);
  TENFOLD_RETURN_IF_ERROR(
      CopyInParallel(terms.View(plan.dtype, plan.shape, row_major), result, context));
  return result;
}

int64_t JvpBytes(const Plan& plan, int threads) {
  return SaturatingAdd(InputPoint::MemoryFor(plan, threads),
                       ResultBytes(TangentPlan(plan, DType::kFloat64)));
}

int64_t VjpBytes(const Plan& plan, int threads) {
  const int64_t elements = ElementCount(plan.shape);
  if (elements == 0) return 0;
  return SaturatingAdd(InputPoint::MemoryFor(plan, threads),
                       SaturatingMultiply(elements, SizeOf(plan.dtype)));
}

}  // namespace tenfold
