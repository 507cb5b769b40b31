// What a statistic reads of a state: an exact sum for each group. Reading is thread-safe.
#pragma once

#include <array>

#include "tenfold/core/numeric/real.h"
#include "tenfold/core/simd/statistic.h"
#include "tenfold/core/tensor/walk.h"

namespace tenfold::ops {

inline constexpr int64_t kBlockGroups = 256;
inline constexpr int64_t kColumnPadding = 8;  // A vector of entries.

// The sums of up to kBlockGroups groups, each as the sum of its entries in a few columns. A sum
// that is not finite is its first entry alone. One that the columns cannot hold has a later entry
// that is not finite.
struct TermBlock : simd::Addends {
  std::array<std::array<double, kBlockGroups>, 4> room;  // For columns that the source makes up.
};

// An integer of up to 192 bits.
struct WideInteger {
  bool negative = false;
  std::array<uint64_t, 3> limbs{};  // The least significant is first.

  static WideInteger Of(Int128 value) {
    const Uint128 magnitude = value < 0 ? -static_cast<Uint128>(value) : value;
    return {value < 0, {static_cast<uint64_t>(magnitude), static_cast<uint64_t>(magnitude >> 64)}};
  }
};

class SumSource {
 public:
  virtual ~SumSource() = default;

  // Precondition: `block` has no columns.
  virtual void Read(Range groups, TermBlock& block) const = 0;

  // Precondition: the sum is finite.
  [[nodiscard]] virtual Real Total(int64_t group) const = 0;
};

// Reads through `WideInteger Derived::IntegerAt(group)`.
template <typename Derived>
class IntegerSource : public SumSource {
 public:
  void Read(Range groups, TermBlock& block) const override {
    uint64_t excess = 0;
    for (int64_t i = 0; i < groups.count; ++i) {
      const auto [negative, limbs] = At(groups.first + i);
      excess |= limbs[0] >> 53 | limbs[1] | limbs[2];
      block.room[0][i] = ToDouble(negative, limbs[0] << 11 >> 11);
    }
    block.columns.push_back(block.room[0].data());
    if (excess == 0) return;
    for (int64_t i = 0; i < groups.count; ++i) {
      const auto [negative, limbs] = At(groups.first + i);
      block.room[1][i] = ToDouble(negative, limbs[0] >> 53 | limbs[1] << 22 >> 11) * 0x1p53;
      block.room[2][i] = ToDouble(negative, limbs[1] >> 42 | limbs[2] << 33 >> 11) * 0x1p106;
      block.room[3][i] = ToDouble(negative, limbs[2] >> 31) * 0x1p159;
    }
    for (size_t k = 1; k < block.room.size(); ++k) block.columns.push_back(block.room[k].data());
  }

  [[nodiscard]] Real Total(int64_t group) const override {
    const WideInteger total = At(group);
    return {total.negative, total.limbs, 0};
  }

 private:
  friend Derived;
  IntegerSource() = default;

  [[nodiscard]] WideInteger At(int64_t group) const {
    return static_cast<const Derived&>(*this).IntegerAt(group);
  }
  static double ToDouble(bool negative, uint64_t bits) {
    const auto magnitude = static_cast<int64_t>(bits);
    return static_cast<double>(negative ? -magnitude : magnitude);
  }
};

}  // namespace tenfold::ops
