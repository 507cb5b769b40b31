// Each element's slope times its seed. Such a term may leave float64's range although the result
// does not, so there is a slower form of twice the range, and tests of whether it is needed. Where
// both are in range they are equal. It borrows the point; one thread may use it.
#pragma once

#include "tenfold/core/engine/input_point.h"

namespace tenfold::engine {

class Terms {
 public:
  static absl::StatusOr<Terms> Of(InputPoint& point, const ops::Expression& seed);

  [[nodiscard]] ops::Expression Plain() const;

  // Whether the plain terms' overflow or underflow may have changed the sum of a group of them, or
  // one of them alone.
  [[nodiscard]] absl::StatusOr<bool> RangeShowsInSums(const Result& sums) const;
  [[nodiscard]] absl::StatusOr<bool> RangeShowsIn(const Tensor& terms) const;

  // The term is their product, and `scale` is a power of two.
  struct Factors {
    ops::Expression value;
    ops::Expression scale;
  };
  [[nodiscard]] absl::StatusOr<Factors> Wide() const;

 private:
  Terms(InputPoint& point, ops::Expression seed, ops::Expression unweighted)
      : point_(point), seed_(std::move(seed)), unweighted_(std::move(unweighted)) {}

  // Whether a weight is so large that it could bring an underflow back into view.
  [[nodiscard]] absl::StatusOr<bool> HasHugeWeights() const;

  InputPoint& point_;
  ops::Expression seed_;
  ops::Expression unweighted_;
};

}  // namespace tenfold::engine
