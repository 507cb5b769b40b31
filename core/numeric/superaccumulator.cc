#include "tenfold/core/numeric/superaccumulator.h"

#include <array>

namespace tenfold::ops {
namespace {

constexpr size_t kMaxLimbs = (kWidestFormat.digits() + 1) / 2;
using Digits = std::array<uint32_t, 2 * kMaxLimbs>;

// What is saved before the digits from the lowest to the highest that is not zero.
struct SavedHeader {
  uint8_t flags;  // From the lowest bit: the sign, the ninth bit of `first`, and that of `count`.
  uint8_t first;
  uint8_t count;
};
static_assert(kWidestFormat.digits() < 512);

template <typename T>
bool Take(std::string_view& bytes, T& out) {
  if (bytes.size() < sizeof(T)) return false;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&out), sizeof(T)));
  return true;
}

}  // namespace

void Superaccumulator::AddProduct(std::span<const double> factors) {
  std::array<uint64_t, 4> limbs = {1, 0, 0, 0};
  int position = -format_.low;
  int64_t sign = 0;
  for (const double factor : factors) {
    if (factor == 0) return;
    const auto bits = std::bit_cast<uint64_t>(factor);
    const int biased = static_cast<int>(bits >> 52 & 0x7ff);
    const uint64_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{biased != 0} << 52;
    const int zeros = std::countr_zero(mantissa);
    position += std::max(biased, 1) - 1075 + zeros;
    sign ^= static_cast<int64_t>(bits) >> 63;
    Uint128 carry = 0;
    for (uint64_t& limb : limbs) {
      carry += Uint128{limb} * (mantissa >> zeros);
      limb = static_cast<uint64_t>(carry);
      carry >>= 64;
    }
  }
  for (const uint64_t limb : limbs) {
    if (limb != 0) AddBits(limb, position, sign);
    position += 64;
  }
}

void Superaccumulator::Add(const Real& term) {
  Expect(1);
  for (int i = 0; i < format_.digits(); ++i) {
    digits_[i] += term.sign() * int64_t{static_cast<uint32_t>(term.BitsFrom(format_.low + 32 * i))};
  }
}

void Superaccumulator::Carry() {
  for (int i = 0; i + 1 < format_.digits(); ++i) {
    digits_[i + 1] += digits_[i] >> 32;
    digits_[i] &= 0xffffffff;
  }
  pending() = 1;
}

void Superaccumulator::Add(const Superaccumulator& other) {
  Expect(other.pending());
  for (int i = 0; i < format_.digits(); ++i) digits_[i] += other.digits_[i];
  Expect(0);
}

bool Superaccumulator::Magnitude(std::span<uint32_t> digits) const {
  int64_t carry = 0;
  for (int i = 0; i < format_.digits(); ++i) {
    carry += digits_[i];
    digits[i] = static_cast<uint32_t>(carry);
    carry >>= 32;
  }
  if (carry >= 0) return false;
  carry = 1;
  for (int i = 0; i < format_.digits(); ++i) {
    carry += ~digits[i];
    digits[i] = static_cast<uint32_t>(carry);
    carry >>= 32;
  }
  return true;
}

Real Superaccumulator::ToReal() const {
  Digits digits{};
  const bool negative = Magnitude(digits);
  const auto limbs = std::bit_cast<std::array<uint64_t, kMaxLimbs>>(digits);
  return {negative, std::span(limbs).first((format_.digits() + 1) / 2), format_.low};
}

void Superaccumulator::Save(std::string& out) const {
  Digits digits{};
  const int sign = Magnitude(digits) ? 1 : 0;
  int first = 0;
  int count = format_.digits();
  while (count > 0 && digits[count - 1] == 0) --count;
  for (; count > 0 && digits[first] == 0; --count) ++first;
  const SavedHeader header = {static_cast<uint8_t>(sign | (first >> 8) << 1 | (count >> 8) << 2),
                              static_cast<uint8_t>(first), static_cast<uint8_t>(count)};
  out.append(reinterpret_cast<const char*>(&header), sizeof(header));
  out.append(reinterpret_cast<const char*>(&digits[first]), count * sizeof(uint32_t));
}

bool Superaccumulator::Load(std::string_view& bytes, int top) {
  SavedHeader header{};
  if (!Take(bytes, header) || header.flags > 7) return false;
  const int first = header.first | (header.flags & 2) << 7;
  const int count = header.count | (header.flags & 4) << 6;
  for (int i = first; i < first + count; ++i) {
    uint32_t digit = 0;
    if (!Take(bytes, digit)) return false;
    if (format_.low + 32 * i + static_cast<int>(std::bit_width(digit)) > top) return false;
    digits_[i] = (header.flags & 1) != 0 ? -int64_t{digit} : digit;
  }
  pending() = 1;
  return true;
}

}  // namespace tenfold::ops
