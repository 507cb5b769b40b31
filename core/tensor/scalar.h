// Single numbers, and their conversion to and from the elements of any dtype.
#pragma once

#include <array>
#include <compare>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "tenfold/core/tensor/dtype.h"

namespace tenfold {

// Holds any element exactly.
using Scalar = std::variant<int64_t, uint64_t, double, std::complex<double>>;

// One value of some dtype, in its first SizeOf(dtype) bytes; the rest are zero.
using Element = std::array<std::byte, 16>;

// The element at `bytes`, which need no alignment. A bool is the int64 0 or 1, and an unsigned
// integer a uint64.
Scalar LoadScalar(DType dtype, const std::byte* bytes);

// Rounds once, to nearest even, for a float or complex dtype. Gives nothing if an integer dtype
// cannot hold the value exactly, or if a real dtype is given a nonzero imaginary part.
std::optional<Element> ToElement(const Scalar& value, DType dtype);

// The real part, rounded.
double ToDouble(const Scalar& value);

// Compares the real parts exactly, even an integer's with a float's.
std::partial_ordering CompareReal(const Scalar& a, const Scalar& b);

// Whether either part is NaN.
bool IsNan(const Scalar& value);

// The shortest text that reads back as the same number: "3", "0.1", "(1+2j)".
std::string FormatScalar(const Scalar& value);

}  // namespace tenfold
