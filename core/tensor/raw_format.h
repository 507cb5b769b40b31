// A row-major tensor at a known place in a file.
#pragma once

#include "tenfold/core/tensor/layout.h"

namespace tenfold {

struct RawFormat {
  DType dtype = DType::kFloat32;
  Dims shape;
  int64_t byte_offset = 0;
  bool big_endian = false;
};

}  // namespace tenfold
