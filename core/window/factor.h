// One variable of a panel's sums, as doubles: its real or imaginary values, its second input or its
// weights.
#pragma once

#include "tenfold/core/simd/sliding.h"
#include "tenfold/core/tensor/dtype.h"
#include "tenfold/core/window/panel.h"

namespace tenfold::window {

// The finite elements are multiples of 2^low, and at most 2^top in magnitude.
struct BitSpan {
  static BitSpan Of(const simd::Magnitudes& magnitudes, DType dtype);

  int top = 0;
  int low = 0;
};

class Factor {
 public:
  // `part` is 1 for the imaginary part. Making it takes a pass over the tile.
  Factor(const Panel& panel, const simd::Tile& tile, DType dtype, int part);

  // Reads at most a band of lines. Elements that are missing become 0.
  void Load(Range lines);

  [[nodiscard]] BitSpan span() const { return span_; }
  [[nodiscard]] bool has_specials() const { return has_specials_; }
  // A large 64-bit integer takes two pieces, which add up to it.
  [[nodiscard]] int pieces() const { return pieces_; }
  [[nodiscard]] int digits() const;  // The most significant bits that a piece has.

  // Of the lines that were loaded. In a piece, what is not finite is 0.
  [[nodiscard]] const double* piece(int index) const { return &room_[(index + 1) * capacity_]; }
  [[nodiscard]] const double* rounded() const { return room_.data(); }

 private:
  const Panel& panel_;
  simd::Tile tile_;
  DType dtype_;
  int part_;
  int64_t capacity_;
  std::vector<double> room_;
  BitSpan span_;
  int pieces_ = 1;
  bool has_specials_ = false;
};

}  // namespace tenfold::window
