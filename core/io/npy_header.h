// The Python dictionary that describes the array in a .npy file.
#pragma once

#include <string>
#include <string_view>

#include "tenfold/core/tensor/layout.h"

namespace tenfold {

struct NpyHeader {
  DType dtype = DType::kFloat32;
  Dims shape;
  bool big_endian = false;
  bool fortran_order = false;
};

// The text is untrusted. The shape that comes back passes CheckShape.
absl::StatusOr<NpyHeader> ParseNpyHeader(std::string_view text);

// For a little-endian, row-major array, without padding. Precondition: the dtype is not bfloat16.
std::string FormatNpyHeader(DType dtype, const Dims& shape);

}  // namespace tenfold
