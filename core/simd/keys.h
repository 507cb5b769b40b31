// Turns elements of any real dtype into signed integers of 32 or 64 bits that sort as they do, so
// that the kernels which order elements need only those two types. Thread-safe.
#pragma once

#include <limits>

#include "tenfold/core/simd/pieces.h"
#include "tenfold/core/tensor/scalar.h"

namespace tenfold::simd {

struct KeyOrder {
  DType dtype;  // Real, and not bool.
  bool reversed = false;
  bool zeros_tie = false;  // Otherwise -0 is below +0.

  [[nodiscard]] int64_t key_size() const { return std::max<int64_t>(SizeOf(dtype), 4); }
  // Every NaN has this key, reversed or not, and no other float has.
  [[nodiscard]] int64_t greatest_key() const {
    return key_size() == 4 ? std::numeric_limits<int32_t>::max()
                           : std::numeric_limits<int64_t>::max();
  }
  [[nodiscard]] bool IsNan(int64_t key) const { return IsFloat(dtype) && key == greatest_key(); }

  [[nodiscard]] int64_t KeyOf(uint64_t bits) const;
  [[nodiscard]] Scalar ValueOf(int64_t key) const;
};

struct KeyTile {
  Tile tile;
  std::byte* data;  // The tile's, which the caller may overwrite.
  int64_t greatest;

  template <typename Key>
  [[nodiscard]] Key* keys() const {
    return reinterpret_cast<Key*>(data);
  }
};

// The keys lie in `buffer`. Precondition: the tile has an element.
KeyTile ToKeys(const Tile& tile, const KeyOrder& order, Buffer& scratch, Buffer& buffer);

// The same groups by rows or by columns: the tile itself, or a transposed one in `buffer`.
Tile Oriented(const Tile& tile, int64_t element_size, bool by_rows, Buffer& buffer);

}  // namespace tenfold::simd
