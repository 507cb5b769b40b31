// The kernel that finds where each group's greatest element is.
#pragma once

#include <type_traits>

#include "tenfold/core/simd/tile.h"

namespace tenfold::simd {

template <typename T>
using SameSizeInt = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Compares the elements, of type float, double, int32_t or int64_t, with the bits of `flip`
// inverted, which can reverse their order or make it unsigned. NaN is the greatest of all. Leaves
// the greatest, still flipped, in field 0, and the bits of its first or last position in field 1.
template <typename T>
void FindGreatest(const Tile& tile, SameSizeInt<T> flip, bool last, const Summary<T>& greatest);

}  // namespace tenfold::simd
