#include "tenfold/core/aggregate/quick_sums.h"

#include "tenfold/core/aggregate/factors.h"
#include "tenfold/core/aggregate/statistic.h"
#include "tenfold/core/simd/convert.h"

namespace tenfold::ops {
namespace {

using enum simd::Sum;
using simd::RoughSums;

constexpr int64_t kLeastQuickDepth = 32;  // Shorter groups cost more to check than to sum exactly.

Tile AsFloat32(Batch& batch, Role role, Buffer& buffer) {
  return simd::Convert(batch.Values(role, Part::kReal, 0), batch.dtype(role), DType::kFloat32,
                       buffer);
}

std::optional<RoughSums> Measure(const Plan& plan, Batch& batch) {
  thread_local double scale = 1;
  Workspace& workspace = batch.workspace();
  if (plan.dtype == DType::kFloat64) {
    return simd::SumWideRoughly(batch.Values(Part::kReal, 0), scale, workspace.summary);
  }
  if (batch.misses_only_nan()) {
    const Tile x =
        simd::Convert(batch.unfilled(), plan.dtype, DType::kFloat32, workspace.converted[0]);
    auto sums = simd::SumNarrowRoughly(x, nullptr, true, workspace.summary);
    if (sums) batch.SetCounts((*sums)[kOne].columns[0]);
    return sums;
  }
  const Tile x = AsFloat32(batch, Role::kValues, workspace.converted[0]);
  if (!plan.weights && !plan.second)
    return simd::SumNarrowRoughly(x, nullptr, false, workspace.summary);
  const Tile y =
      AsFloat32(batch, plan.weights ? Role::kWeights : Role::kSecond, workspace.converted[1]);
  auto sums = simd::SumNarrowRoughly(x, &y, false, workspace.summary);
  if (sums && plan.weights) {
    (*sums)[kOne] = (*sums)[kY];
    (*sums)[kX] = (*sums)[kXY];
  }
  return sums;
}

bool Settles(RoughSums& sums, const StateSpec& spec, Batch& batch) {
  const Plan& plan = *spec.plan;
  const int64_t groups = batch.groups();
  const Summary<double> room(batch.unfilled(), 2, batch.workspace().parameters);
  simd::Estimation estimation;
  if (sums[kOne].columns.empty()) {
    const int64_t* counts = batch.Counts();
    estimation.same_weight = counts == nullptr;
    counts != nullptr ? std::copy_n(counts, groups, room[0])
                      : std::fill_n(room[0], kColumnPadding, static_cast<double>(batch.depth()));
    sums[kOne].columns.push_back(room[0]);
  }
  std::ranges::transform(sums, estimation.sums.begin(), [](const auto& sum) { return &sum; });
  return std::ranges::all_of(plan.outputs, [&](const OutputPlan& output) {
    const std::optional<simd::Formula> formula = FormulaOf(output.op, plan);
    // Plain sums, and the moments of one integer input, have states of their own.
    if (!formula || (!plan.weights && !HasTrait(output.op, kPair) &&
                     (formula->sum == kX || IsInteger(plan.dtype)))) {
      return true;
    }
    estimation.formula = *formula;
    estimation.grid = GridOf(output.dtype);
    estimation.is_thorough = estimation.grid.is_float64();
    return simd::Estimate(estimation, groups, room[1]);
  });
}

}  // namespace

// Weights stand in for a second input, so they can be part of no product of three.
bool HasQuickSums(const Plan& plan, unsigned sums) {
  if (sums >= 1U << kXXX) return false;
  const std::optional<DType> other = plan.weights ? plan.weights : plan.second;
  if (IsComplex(plan.dtype) || (plan.weights && (sums & ~(1U << kOne | 1U << kX)) != 0))
    return false;
  if (plan.dtype == DType::kFloat64) return !other;
  return FitsFloat32(plan.dtype) && FitsFloat32(other.value_or(plan.dtype)) &&
         std::ranges::none_of(plan.outputs, [&](const OutputPlan& output) {
           return FormulaOf(output.op, plan) && GridOf(output.dtype).is_float64();
         });
}

// After failures in a row, it is tried less and less often.
std::optional<RoughSums> QuickSums(const StateSpec& spec, Batch& batch) {
  thread_local int failures = 0;
  thread_local int pause = 0;
  if (!batch.is_whole() || batch.depth() < kLeastQuickDepth ||
      !HasQuickSums(*spec.plan, spec.flags) || --pause >= 0) {
    return std::nullopt;
  }
  std::optional<RoughSums> sums = Measure(*spec.plan, batch);
  if (sums && !Settles(*sums, spec, batch)) sums.reset();
  pause = sums ? 0 : (1 << failures) - 1;
  failures = sums ? 0 : std::min(failures + 1, 4);
  return sums;
}

}  // namespace tenfold::ops
