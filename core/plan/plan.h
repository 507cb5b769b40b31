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
  bool has_index;  // The _with_index ops and topk return int64 indices beside their values.
  // An op with several values for each group has an axis for them, before or after the result's.
  enum class Axis : uint8_t { kNone, kFirst, kLast };
  Axis axis = Axis::kNone;
  int64_t width = 1;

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
  int64_t group_count = 0;  // The product of the kept extents, and of `labels`.
  int64_t group_size = 0;   // The product of the reduced extents.

  std::optional<DType> second;
  std::optional<DType> weights;
  // With labels, how many. In the result their axis stands for the first reduced axis, or comes
  // last if there is none.
  std::optional<int64_t> labels;

  std::vector<OutputPlan> outputs;  // In the order of the spec's ops.
  Dims result_shape;
  int64_t batch_rank = 0;
  int64_t result_batch_rank = 0;

  bool keepdims = false;
  bool wrap = false;
  bool last = false;
  double ddof = 0;
  std::optional<Element> initial;
  std::optional<MissingPlan> missing;
  std::optional<Quantiles> quantiles;
  std::optional<Bins> bins;
  std::optional<Top> top;
  int64_t min_length = 1;

  bool operator==(const Plan&) const = default;
};

// `shape` is that of the input and its second, broadcast together. Labels need `spec.groups`.
absl::StatusOr<Plan> MakePlan(const ReduceSpec& spec, DType dtype, const Dims& shape,
                              const Roles& roles = {});

// The shape of an output's values and indices.
Dims ShapeOf(const Plan& plan, const OutputPlan& output);

// For each axis of the result shape, the input's axis that it stands for: one that is kept, or one
// that is reduced and stays for `keepdims` or for the labels. It is -1 for labels that replace
// none.
Dims InputAxesOf(const Plan& plan);
// The labels' axis in the result shape. Precondition: there are labels.
size_t LabelAxisOf(const Plan& plan);

// A spec from which MakePlan gives `plan` again.
ReduceSpec SpecOf(const Plan& plan);
Roles RolesOf(const Plan& plan);

// The bytes of all the result's tensors, saturating at the largest int64.
int64_t ResultBytes(const Plan& plan);

}  // namespace tenfold
