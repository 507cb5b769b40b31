// Shapes, and where a tensor's elements lie in its buffer.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "tenfold/core/tensor/dtype.h"
#include "tenfold/core/tensor/status.h"

namespace tenfold {

inline constexpr int kMaxRank = 32;

using Dims = absl::InlinedVector<int64_t, 6>;

// Element i lies at offset + dot(i, strides), counted in elements. There is one stride per axis.
struct Layout {
  DType dtype = DType::kFloat32;
  Dims shape;
  Dims strides;
  int64_t offset = 0;

  // Precondition: `shape` passes CheckShape.
  static Layout RowMajor(DType dtype, Dims shape);

  bool operator==(const Layout&) const = default;
};

// Checks the rank and extents, and that the product of the nonzero extents fits in 63 bits.
absl::Status CheckShape(const Dims& shape, std::string_view field);

// Checks the shape, and that every addressed element lies inside a buffer of `buffer_bytes`.
// `field` names the tensor; errors add ".shape", ".strides" and so on.
absl::Status CheckLayout(const Layout& layout, int64_t buffer_bytes, std::string_view field);

// Repeats `layout` to `shape` by NumPy's rule, with strides of 0, or fails naming `field`.
// Precondition: there is one stride per axis, and `shape` passes CheckShape.
absl::StatusOr<Layout> BroadcastLayout(const Layout& layout, const Dims& shape,
                                       std::string_view field);

// The shape that two broadcast to, by NumPy's rule, or an error naming `field`.
absl::StatusOr<Dims> CommonShape(const Dims& a, const Dims& b, std::string_view field);

// The axis in [0, rank), where a negative one counts from the end, or an error naming `field`.
absl::StatusOr<int> NormalizeAxis(int64_t axis, int64_t rank, std::string_view field);

// Whether the elements lie one after another in row-major order, from the offset on.
// Precondition: the layout passes CheckLayout.
bool IsContiguous(const Layout& layout);

// Precondition: `shape` passes CheckShape.
int64_t ElementCount(const Dims& shape);

// As Python prints a tuple: "(2, 3)", "(2,)", "()".
std::string FormatShape(const Dims& shape);

}  // namespace tenfold
