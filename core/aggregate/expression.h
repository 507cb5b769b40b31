// Arithmetic, in float64, on whole tensors of one shape. An Expression only records it: elements
// are computed when they are read, a cache-sized run at a time, so no intermediate is ever stored.
// Expressions are immutable, cheap to copy and thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "tenfold/core/simd/elementwise.h"
#include "tenfold/core/tensor/tensor.h"

namespace tenfold::ops {

class Expression {
 public:
  // An upper bound on what one thread allocates while it reads a view.
  static constexpr int64_t kWorkingBytes = int64_t{256} << 10;

  Expression(double constant);  // Implicit, so that formulas can hold plain numbers.
  // Precondition: the tensor is real, and passes CheckLayout.
  explicit Expression(TensorView tensor);
  Expression(simd::Function function, std::vector<Expression> operands);

  [[nodiscard]] bool SameAs(const Expression& other) const { return node_ == other.node_; }

  // The values, rounded to a float dtype or to bool. The view's buffer holds them without gaps,
  // with the axes nested in `order`, outermost first: that is the order in which it is quick to
  // read. Precondition: every tensor in the expression has `shape`, which has elements.
  [[nodiscard]] TensorView View(DType dtype, const Dims& shape, const Dims& order) const;

 private:
  struct Node;
  class Source;
  std::shared_ptr<const Node> node_;
};

// A condition is true where it is not zero.
Expression operator+(const Expression& a, const Expression& b);
Expression operator-(const Expression& a, const Expression& b);
Expression operator*(const Expression& a, const Expression& b);
Expression operator/(const Expression& a, const Expression& b);
Expression Equal(const Expression& a, const Expression& b);
Expression Less(const Expression& a, const Expression& b);
Expression IsNan(const Expression& a);
Expression IsInfinite(const Expression& a);
Expression Select(const Expression& condition, const Expression& yes, const Expression& no);

// weight * value, but 0 where the weight is, even if the value is not finite.
Expression Weigh(const Expression& weight, const Expression& value);

Expression Exp(const Expression& non_positive);

// Scale(a, 0 - Exponent(a)) is near 1 in magnitude, unless `a` is zero, infinite or NaN.
Expression Exponent(const Expression& a);
Expression Scale(const Expression& a, const Expression& exponent);

}  // namespace tenfold::ops
