// For the ops on complex numbers that cannot treat the two parts separately.
#pragma once

#include "tenfold/core/aggregate/batch.h"
#include "tenfold/core/simd/convert.h"

namespace tenfold::ops {

// Calls visit(group, position, real, imag) for each element that is not missing.
template <typename Visitor>
void ForEachComplex(Batch& batch, DType part_dtype, const Visitor& visit) {
  const auto staged = [&](Part part) {
    return simd::Convert(batch.Values(part, 0), part_dtype, DType::kFloat64,
                         batch.workspace().converted[static_cast<size_t>(part)]);
  };
  const Tile real = staged(Part::kReal);
  const Tile imag = staged(Part::kImag);
  for (int64_t group = 0; group < batch.groups(); ++group) {
    for (int64_t position = 0; position < batch.depth(); ++position) {
      if (batch.IsMissing(group, position)) continue;
      visit(group, position, real.At<double>(group, position), imag.At<double>(group, position));
    }
  }
}

}  // namespace tenfold::ops
