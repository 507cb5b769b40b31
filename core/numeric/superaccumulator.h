// A fixed-point number wide enough for any sum of floats or their products: the exact sum's last
// resort.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tenfold/core/numeric/real.h"
#include "tenfold/core/tensor/dtype.h"

namespace tenfold::ops {

// The elements summed are multiples of 2^low, and less than 2^high in magnitude.
struct FixedPointFormat {
  int low;
  int high;

  // With room for 2^63 elements, for the slices they may be cut into, and for a term's top digits.
  [[nodiscard]] constexpr int digits() const { return (high - low + 70) / 32 + 3; }
  [[nodiscard]] constexpr int words() const { return digits() + 1; }
  [[nodiscard]] constexpr int64_t bytes() const { return words() * int64_t{sizeof(int64_t)}; }
};

// Of a real dtype's elements.
constexpr FixedPointFormat FormatFor(DType dtype) {
  if (IsInteger(dtype)) return {0, 65};
  return dtype == DType::kFloat64 ? FixedPointFormat{-1074, 1024} : FixedPointFormat{-149, 128};
}

// Of products.
constexpr FixedPointFormat operator*(FixedPointFormat a, FixedPointFormat b) {
  return {a.low + b.low, a.high + b.high};
}

inline constexpr FixedPointFormat kWidestFormat =
    FormatFor(DType::kFloat64) * FormatFor(DType::kFloat64) * FormatFor(DType::kFloat64) *
    FormatFor(DType::kFloat64);

// Works on format.words() words that start as zeros, and that it does not own. Each digit stands
// for 32 bits but has 64, so carries can wait for a billion additions.
class Superaccumulator {
 public:
  Superaccumulator(FixedPointFormat format, int64_t* words) : format_(format), digits_(words) {}

  // Makes room for that many calls of Add, at most 2^20.
  void Expect(int64_t additions) {
    if (pending() > int64_t{1} << 29) Carry();
    pending() += additions;
  }

  // Precondition: `term` is a sum of elements, or of slices of them.
  void Add(double term) {
    const auto bits = std::bit_cast<uint64_t>(term);
    const int biased = static_cast<int>(bits >> 52 & 0x7ff);
    uint64_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{biased != 0} << 52;
    int position = std::max(biased, 1) - 1075 - format_.low;
    if (position < 0) {
      mantissa >>= std::min(-position, 63);
      position = 0;
    }
    AddBits(mantissa, position, static_cast<int64_t>(bits) >> 63);
  }

  // Adds the product of up to four finite numbers, which counts as four additions.
  // Precondition: it is an element, or a slice of one.
  void AddProduct(std::span<const double> factors);

  // Precondition: `term` is a sum of elements.
  void Add(const Real& term);

  // Precondition: the formats are the same.
  void Add(const Superaccumulator& other);

  [[nodiscard]] Real ToReal() const;

  void Save(std::string& out) const;
  // Consumes the start of `bytes`. False unless they hold a number below 2^top in magnitude.
  // Precondition: this is zero.
  bool Load(std::string_view& bytes, int top);

 private:
  // `position` counts from format_.low, and `sign` is 0 or -1.
  void AddBits(uint64_t bits, int position, int64_t sign) {
    const uint64_t upper = bits >> (32 - (position & 31));
    int64_t* digit = digits_ + (position >> 5);
    digit[0] += (static_cast<uint32_t>(bits << (position & 31)) ^ sign) - sign;
    digit[1] += (static_cast<uint32_t>(upper) ^ sign) - sign;
    digit[2] += (static_cast<int64_t>(upper >> 32) ^ sign) - sign;
  }
  // The additions since the last Carry.
  [[nodiscard]] int64_t& pending() const { return digits_[format_.digits()]; }
  void Carry();
  // Writes format_.digits() digits of the magnitude, and returns whether the number is negative.
  bool Magnitude(std::span<uint32_t> digits) const;

  FixedPointFormat format_;
  int64_t* digits_;
};

}  // namespace tenfold::ops
