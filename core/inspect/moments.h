// The exact sums of one array's elements and their squares, or of two arrays' squares and products.
// They are kept by the state that var and cosine use. One thread at a time may use it.
#pragma once

#include <optional>

#include "tenfold/core/aggregate/product_sums.h"

namespace tenfold::inspect {

using ops::Real;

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
};

// Precondition: it is real and finite.
Real RealOf(const Scalar& value);

// Each is rounded once. A root has the sign of its quotient. Precondition: the divisor is not 0.
inline double RoundedQuotient(const Real& dividend, const Real& divisor) {
  return Real::Quotient(dividend, divisor, /*to_units=*/false).ToDouble();
}
inline double RoundedRoot(const Real& dividend, const Real& divisor) {
  return Real::RootOfQuotient(dividend, divisor, /*to_units=*/false).ToDouble();
}

// The bits of a float dtype's infinity. An element's magnitude has fewer if it is finite, and more
// if it is NaN.
constexpr int64_t InfinityBits(DType dtype) {
  if (dtype == DType::kFloat16) return 0x7C00;
  if (dtype == DType::kBfloat16) return 0x7F80;
  return dtype == DType::kFloat32 ? 0x7F800000 : int64_t{0x7FF} << 52;
}

// Calls `visit(T{})` with the signed integer type of a real dtype's size.
template <typename Visitor>
decltype(auto) VisitBits(DType dtype, const Visitor& visit) {
  if (SizeOf(dtype) == 1) return visit(int8_t{});
  if (SizeOf(dtype) == 2) return visit(int16_t{});
  if (SizeOf(dtype) == 4) return visit(int32_t{});
  return visit(int64_t{});
}

}  // namespace tenfold::inspect
