// The exact sums of one array's elements and their squares, or of two arrays' squares and products.
// They come from the kernels and the state that var and cosine use. One thread at a time may use
// it.
#pragma once

#include <optional>

#include "tenfold/core/aggregate/product_sums.h"
#include "tenfold/core/ops/answer.h"

namespace tenfold::inspect {

using ops::Real;
using ops::RealOf;

// By simd::Sum. Those that are not kept are 0.
using MomentTotals = std::array<Real, simd::kSumCount>;

class Moments {
 public:
  // The dtypes are real, and not bool.
  explicit Moments(DType x, std::optional<DType> y = std::nullopt);
  Moments(const Moments&) = delete;
  Moments& operator=(const Moments&) = delete;

  // Each tile is one row of finite elements.
  void Add(const simd::Tile& x, const simd::Tile& y = {});
  void AddTo(MomentTotals& totals) const;

 private:
  Plan plan_;
  ops::TileFormat format_;
  ops::Growth growth_;
  ops::ProductSums sums_;
  // In place of those, for one array of integers of up to 32 bits.
  Uint128 integer_sum_ = 0;
  Uint128 integer_squares_ = 0;
};

// Each is rounded once. A root has the sign of its quotient. Precondition: the divisor is not 0.
inline double RoundedQuotient(const Real& dividend, const Real& divisor) {
  return Real::Quotient(dividend, divisor, /*to_units=*/false).ToDouble();
}
inline double RoundedRoot(const Real& dividend, const Real& divisor) {
  return Real::RootOfQuotient(dividend, divisor, /*to_units=*/false).ToDouble();
}

}  // namespace tenfold::inspect
