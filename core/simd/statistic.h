// The kernel that works statistics out from sums, with a bound on the error, and says which of them
// it knows well enough to round.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "absl/container/inlined_vector.h"

namespace tenfold::simd {

// Sums over each group of 1, of the real and imaginary parts x and i of the input, of its second y,
// and of their products. With weights, each term is multiplied by its weight.
enum Sum : uint8_t { kOne, kX, kI, kY, kXX, kII, kYY, kXY, kXXX, kXXXX, kSumCount };

// A statistic is a dividend, over a divisor if it has one, with perhaps a root. formula.inc has
// them.
struct Formula {
  enum class Divisor : uint8_t {
    kNone,
    kWeight,   // Means.
    kFreedom,  // Variances.
    // Those from here on are made of the sums, and not of the weight alone.
    kNorms,         // Correlations: the root of a product.
    kSecondSpread,  // Slopes.
    kSpreadPower,   // Skewness and kurtosis: the spread to the power 3/2, or 2.
  };

  [[nodiscard]] bool divides_by_sums() const { return divisor >= Divisor::kNorms; }
  [[nodiscard]] bool divides_by_root() const { return divisor == Divisor::kNorms || sum == kXXX; }

  Sum sum = kX;  // The dividend, or what that is made of if it is centred.
  Divisor divisor = Divisor::kNone;
  bool is_centered = false;
  bool is_root = false;
  bool is_complex = false;  // Of kXX: the imaginary part adds to the dividend.
  double ddof = 0;
};

// The spacing of a result's values: that at 1, and the least.
struct Grid {
  double relative_step;
  double least_step;

  [[nodiscard]] bool is_float64() const { return relative_step == 0x1p-52; }
};

// One sum for each group: that of its entries in the columns, which are padded like a summary. A
// first entry that is NaN stands for the sum.
struct Addends {
  absl::InlinedVector<const double*, 12> columns;
  const double* radii = nullptr;  // Bounds on the errors, if the sums are not exact.
};

struct Estimation {
  Formula formula;
  Grid grid;
  std::array<const Addends*, kSumCount> sums{};  // Those that the formula reads, and kOne.
  bool same_weight = false;                      // All groups have that of the first.
  bool is_thorough = true;  // Where doubles are not enough, it tries pairs of them.
};

inline constexpr double kUnsettled = std::numeric_limits<double>::infinity();

// Writes a double that rounds to the grid as each group's statistic does, or kUnsettled. `out` is
// padded. Returns whether all are settled.
bool Estimate(const Estimation& estimation, int64_t groups, double* out);

}  // namespace tenfold::simd
