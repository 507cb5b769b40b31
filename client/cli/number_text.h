// Single numbers: putting them in tensors, and spelling them as NumPy and Python do.
#pragma once

#include <cstdint>
#include <string>

#include "tenfold/core/tensor/scalar.h"
#include "tenfold/core/tensor/tensor.h"

namespace tenfold::cli {

// Precondition: an integer tensor gets an integer that fits, and a real one a real number.
void SetElement(Tensor& tensor, int64_t index, const Scalar& value);

std::complex<double> AsComplex(const Scalar& value);

// Precondition: `dtype` is a float dtype.
double RoundTo(DType dtype, double value);

// How many decimal digits a float dtype always keeps.
int DecimalPrecision(DType dtype);

// A finite number's magnitude as d.ddd times a power of ten.
struct Decimal {
  std::string digits;
  int exponent = 0;

  // The fewest digits that read back as `value` in `dtype`.
  static Decimal Shortest(double value, DType dtype);
  static Decimal Rounded(double value, int significant_digits);

  // The digits on each side of the point, when written without an exponent.
  [[nodiscard]] std::string Whole() const;
  [[nodiscard]] std::string Fraction() const;
};

// As str() shows a NumPy scalar of `dtype`: "3", "0.1", "1e+16", "(1+2j)", "True".
std::string FormatNumber(const Scalar& value, DType dtype);

}  // namespace tenfold::cli
