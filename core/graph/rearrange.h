// Arrays that show the elements of others in new places, as NumPy's and xarray's functions of the
// same names do. Making one reads nothing. Errors name members of `field`. Thread-safe.
#pragma once

#include <vector>

#include "tenfold/core/graph/input.h"
#include "tenfold/core/plan/rearrangement.h"

namespace tenfold {

// The elements at some points: indices[i] has each point's index on axes[i], where a negative one
// counts from the end. The points lie along the first of the axes, and the others get extent 1.
absl::StatusOr<Array> Take(const Array& array, const Dims& axes,
                           std::vector<std::vector<int64_t>> indices, std::string_view field);

absl::StatusOr<Array> Pad(const Array& array, const Padding& padding, std::string_view field);

// Moves the elements `by` places toward the end. Without a `fill`, those that come in are missing.
absl::StatusOr<Array> Shift(const Array& array, int64_t axis, int64_t by,
                            const std::optional<Scalar>& fill, std::string_view field);

// Each element less the one before it, `order` times over. Of bools, whether the two differ.
inline constexpr int64_t kMaxDiffOrder = 64;
absl::StatusOr<Array> Diff(const Array& array, int64_t axis, int64_t order, std::string_view field);

// The operands with an axis for each coarsened one's windows, and the spec that reduces those.
// Precondition: the operands have one shape.
absl::Status Coarsen(const Coarsening& coarsening, Input& input, ReduceSpec& spec,
                     std::string_view field);

}  // namespace tenfold
