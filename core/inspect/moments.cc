#include "tenfold/core/inspect/moments.h"

namespace tenfold::inspect {

Moments::Moments(DType x, std::optional<DType> y)
    : plan_{.dtype = x, .second = y},
      format_{.dtypes = {x, y.value_or(x), x}},
      sums_({.make = ops::MakeState<ops::ProductSums>,
             .dtype = x,
             .flags = 1U << simd::kXX | (y ? 1U << simd::kYY | 1U << simd::kXY : 1U << simd::kX),
             .plan = &plan_},
            /*groups=*/1, growth_) {}

void Moments::Add(const simd::Tile& x, const simd::Tile& y) {
  thread_local ops::Workspace workspace;
  const Walk nowhere;
  ops::Batch batch(format_, {.operands = {x, y}}, {&nowhere, 0}, {&nowhere, {0, 1}},
                   /*is_whole=*/false, workspace);
  sums_.Update(batch, /*restart=*/false);
}

void Moments::AddTo(MomentTotals& totals) const {
  for (size_t sum = 0; sum < totals.size(); ++sum) {
    // Only a mapped file that changes meanwhile makes one infinite, and that is an error later.
    const auto& kept = sums_.totals()[sum];
    if (kept != nullptr && kept->IsFinite(0)) totals[sum] = totals[sum] + kept->Total(0);
  }
}

Real RealOf(const Scalar& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return Real::OfInteger(*integer);
  if (const auto* integer = std::get_if<uint64_t>(&value)) return Real::OfInteger(*integer);
  return Real::OfDouble(ToDouble(value));
}

}  // namespace tenfold::inspect
