// Arithmetic on sizes, which are never negative. It stops at the largest int64.
#pragma once

#include <cstdint>
#include <limits>

namespace tenfold {

inline constexpr int64_t kSaturated = std::numeric_limits<int64_t>::max();

constexpr int64_t SaturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kSaturated : sum;
}

constexpr int64_t SaturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kSaturated : product;
}

}  // namespace tenfold
