// What a caller asks for, before validation. docs/semantics.md gives the meaning of each field.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tenfold/core/plan/op.h"
#include "tenfold/core/tensor/layout.h"
#include "tenfold/core/tensor/scalar.h"

namespace tenfold {

inline constexpr int kMaxFillValues = 16;

// Which values are missing. A mask travels with the tensor, and needs one of these to be present.
struct MissingSpec {
  bool nan = false;
  std::vector<Scalar> fill_values;
  std::optional<Scalar> valid_min;
  std::optional<Scalar> valid_max;
  int64_t min_count = 1;
};

struct ReduceSpec {
  std::vector<Op> ops;
  std::optional<Dims> axes;  // Absent: every axis that is not a batch axis. Empty: none.
  bool keepdims = false;
  std::optional<DType> dtype;
  bool wrap = false;
  std::optional<Scalar> initial;
  bool last = false;
  int64_t ddof = 0;
  int64_t batch_rank = 0;
  Dims batch_axes;
  bool all_batch_axes = false;
  std::optional<MissingSpec> missing;
};

// How the derivative of min or max is shared among equal extremes.
enum class Ties : uint8_t { kShare, kFirst, kAll };

// Says that a tensor is the part of a larger one that starts at `origin`.
struct Placement {
  Dims full_shape;
  Dims origin;
};

}  // namespace tenfold
