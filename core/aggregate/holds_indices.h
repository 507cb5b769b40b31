// A second base for a state that remembers where elements lie in their groups.
#pragma once

#include <cstdint>

#include "tenfold/core/tensor/saturating.h"

namespace tenfold::ops {

class HoldsIndices {
 public:
  // Makes it the state of the same elements, were they `distance` further on in every group.
  virtual void MoveIndices(int64_t distance) = 0;

 protected:
  ~HoldsIndices() = default;

  // A negative index stands for none. A saved state may hold any other, so the sum saturates.
  static int64_t Moved(int64_t index, int64_t distance) {
    return index < 0 ? index : SaturatingAdd(index, distance);
  }
};

}  // namespace tenfold::ops
