// A validated reduction. Every way in makes its Plan here, so all refuse the same requests, and
// the engine only asserts. A Plan is a plain value that knows nothing of strides or data.
#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "tenfold/core/plan/spec.h"

namespace tenfold {

struct OutputPlan {
  Op op;
  DType dtype;
  bool has_index;  // The _with_index ops return int64 indices beside their values.

  bool operator==(const OutputPlan&) const = default;
};

// Elements have the input's dtype. A range that holds no integer is given as [1, 0].
struct MissingPlan {
  bool nan = false;
  std::vector<Element> fill_values;  // None is NaN. They compare by value, so 0 matches -0.
  std::optional<Element> valid_min;  // Inclusive. NaN is not outside a range.
  std::optional<Element> valid_max;
  int64_t min_count = 1;

  bool operator==(const MissingPlan&) const = default;
};

struct Plan {
  DType dtype = DType::kFloat32;
  Dims shape;
  std::bitset<kMaxRank> reduced;
  int64_t group_count = 0;  // The product of the kept extents.
  int64_t group_size = 0;   // The product of the reduced extents.

  std::vector<OutputPlan> outputs;  // In the order of the spec's ops.
  Dims result_shape;
  int64_t batch_rank = 0;
  int64_t result_batch_rank = 0;

  bool keepdims = false;
  bool wrap = false;
  bool last = false;
  int64_t ddof = 0;
  std::optional<Element> initial;
  std::optional<MissingPlan> missing;

  bool operator==(const Plan&) const = default;
};

absl::StatusOr<Plan> MakePlan(const ReduceSpec& spec, DType dtype, const Dims& shape);

// A spec from which MakePlan gives `plan` again.
ReduceSpec SpecOf(const Plan& plan);

// The bytes of all the result's tensors, saturating at the largest int64.
int64_t ResultBytes(const Plan& plan);

}  // namespace tenfold
