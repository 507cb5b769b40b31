#include "tenfold/core/inspect/moments.h"

#include "tenfold/core/simd/integer_sum.h"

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
  if (!plan_.second && IsInteger(plan_.dtype) && SizeOf(plan_.dtype) <= 4) {
    simd::AddIntegerSums(plan_.dtype, x, workspace.summary, &integer_sum_);
    simd::AddIntegerSquares(plan_.dtype, x, workspace.summary, &integer_squares_);
    return;
  }
  const Walk nowhere;
  ops::Batch batch(format_, {.operands = {x, y}}, {&nowhere, 0}, {&nowhere, {0, 1}},
                   /*is_whole=*/false, workspace);
  sums_.Update(batch, /*restart=*/false);
}

void Moments::AddTo(MomentTotals& totals) const {
  if (integer_squares_ != 0) {
    totals[simd::kX] = totals[simd::kX] + Real::OfInteger(static_cast<Int128>(integer_sum_));
    totals[simd::kXX] = totals[simd::kXX] + Real::OfInteger(static_cast<Int128>(integer_squares_));
    return;
  }
  for (size_t sum = 0; sum < totals.size(); ++sum) {
    if (const auto& kept = sums_.totals()[sum]) totals[sum] = totals[sum] + kept->Total(0);
  }
}

}  // namespace tenfold::inspect
