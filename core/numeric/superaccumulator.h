// A fixed-point number wide enough for any sum of floats: the exact sum's last resort.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tenfold/core/numeric/real.h"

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

inline constexpr FixedPointFormat kFloat32Format = {-149, 128};
inline constexpr FixedPointFormat kFloat64Format = {-1074, 1024};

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
    const int64_t sign = static_cast<int64_t>(bits) >> 63;
    const uint64_t upper = mantissa >> (32 - (position & 31));
    int64_t* digit = digits_ + (position >> 5);
    digit[0] += (static_cast<uint32_t>(mantissa << (position & 31)) ^ sign) - sign;
    digit[1] += (static_cast<uint32_t>(upper) ^ sign) - sign;
    digit[2] += (static_cast<int64_t>(upper >> 32) ^ sign) - sign;
  }

  // Precondition: the formats are the same.
  void Add(const Superaccumulator& other);

  [[nodiscard]] Real ToReal() const;

  void Save(std::string& out) const;
  // Consumes the start of `bytes`. False unless they hold a number below 2^top in magnitude.
  // Precondition: this is zero.
  bool Load(std::string_view& bytes, int top);

 private:
  // The additions since the last Carry.
  [[nodiscard]] int64_t& pending() const { return digits_[format_.digits()]; }
  void Carry();
  // Writes format_.digits() digits of the magnitude, and returns whether the number is negative.
  bool Magnitude(std::span<uint32_t> digits) const;

  FixedPointFormat format_;
  int64_t* digits_;
};

}  // namespace tenfold::ops
