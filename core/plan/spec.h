// What a caller asks for, before validation. docs/semantics.md gives the meaning of each field.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tenfold/core/plan/op.h"
#include "tenfold/core/tensor/layout.h"
#include "tenfold/core/tensor/scalar.h"

namespace tenfold {

inline constexpr int kMaxFillValues = 16;
inline constexpr int64_t kMaxLabels = int64_t{1} << 24;

// Which values are missing. A mask travels with the tensor, and needs one of these to be present.
struct MissingSpec {
  bool nan = false;
  std::vector<Scalar> fill_values;
  std::optional<Scalar> valid_min;
  std::optional<Scalar> valid_max;
  int64_t min_count = 1;
};

// NumPy's. The numbers are those of the wire, less one.
enum class QuantileMethod : uint8_t {
  kLinear,
  kLower,
  kHigher,
  kNearest,
  kMidpoint,
  kInvertedCdf,
  kAveragedInvertedCdf,
  kClosestObservation,
  kInterpolatedInvertedCdf,
  kHazen,
  kWeibull,
  kMedianUnbiased,
  kNormalUnbiased,
};

struct Quantiles {
  std::vector<double> q;
  bool as_list = false;  // The result has an axis for `q` even if that has one entry.
  QuantileMethod method = QuantileMethod::kLinear;

  bool operator==(const Quantiles&) const = default;
};

// Either edges, or a count of equal bins over `range`, by default that of the finite elements.
struct Bins {
  std::vector<double> edges;
  int64_t count = 0;
  std::optional<std::pair<double, double>> range;
  // The dtype of the result's edges. Planning sets it when it turns a count into edges.
  DType edge_dtype = DType::kFloat64;
  // That of the range's ends, unless they are numbers as Python has them. It takes part in the
  // edges'.
  std::optional<DType> range_dtype;

  bool operator==(const Bins&) const = default;
};

struct Top {
  int64_t k = 1;
  bool smallest = false;

  bool operator==(const Top&) const = default;
};

struct ReduceSpec {
  std::vector<Op> ops;
  std::optional<Dims> axes;  // Absent: every axis that is not a batch axis. Empty: none.
  bool keepdims = false;
  std::optional<DType> dtype;
  bool wrap = false;
  std::optional<Scalar> initial;
  bool last = false;
  double ddof = 0;
  int64_t batch_rank = 0;
  Dims batch_axes;
  bool all_batch_axes = false;
  std::optional<MissingSpec> missing;
  std::optional<int64_t> groups;  // With labels: how many. Absent: the largest label and one.
  std::optional<Quantiles> quantiles;
  std::optional<Bins> bins;
  std::optional<Top> top;
  std::optional<int64_t> min_length;  // The shortest run that count_runs counts. Absent: 1.
};

// The dtypes of the operands that a reduction has beside its input.
struct Roles {
  std::optional<DType> second;
  std::optional<DType> weights;
  std::optional<DType> labels;
};

// How the derivative of min or max is shared among equal extremes.
enum class Ties : uint8_t { kShare, kFirst, kAll };

// The extent, in a full shape, of a reduced axis that may grow without end.
inline constexpr int64_t kOpenExtent = -1;

// Says that a tensor is the part of a larger one that starts at `origin`.
struct Placement {
  Dims full_shape;
  Dims origin;
};

}  // namespace tenfold
