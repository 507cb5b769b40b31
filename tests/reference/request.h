// The oracle's own reading of a spec: which requests are refused, and what the others mean.
#pragma once

#include <optional>
#include <vector>

#include "tenfold/core/plan/spec.h"
#include "tests/reference/number.h"

namespace tenfold::reference {

struct Request {
  std::vector<bool> reduced;
  Dims result_shape;
  int64_t result_batch_rank = 0;
  std::vector<DType> result_dtypes;
  std::optional<Number> initial;
  std::vector<Number> fill_values;
  Wide valid_min = -kInf;
  Wide valid_max = kInf;
};

absl::StatusOr<Request> ReadRequest(const ReduceSpec& spec, DType dtype, const Dims& shape,
                                    const Roles& roles = {});

constexpr bool IsArgOp(Op op) { return op == Op::kArgmin || op == Op::kArgmax; }
constexpr bool IsWithIndexOp(Op op) { return op == Op::kMinWithIndex || op == Op::kMaxWithIndex; }
constexpr bool IsIndexOp(Op op) { return IsArgOp(op) || IsWithIndexOp(op); }
constexpr bool IsPlainExtreme(Op op) { return op == Op::kMin || op == Op::kMax; }
constexpr bool IsPairOp(Op op) {
  return op == Op::kDot || op == Op::kCov || op == Op::kCorr || op == Op::kCosine;
}
constexpr bool IsWeightedOp(Op op) {
  return op == Op::kSum || op == Op::kMean || op == Op::kVar || op == Op::kStd || op == Op::kRms ||
         op == Op::kCov || op == Op::kCorr;
}
constexpr bool IgnoresWeights(Op op) {
  return IsIndexOp(op) || IsPlainExtreme(op) || op == Op::kAny || op == Op::kAll ||
         op == Op::kCount;
}
constexpr bool IsLogOp(Op op) { return op == Op::kLogSum || op == Op::kLogsumexp; }

}  // namespace tenfold::reference
