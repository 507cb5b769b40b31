// An oracle for docs/semantics.md, in exact arithmetic. It shares no arithmetic, validation or
// choice of result dtype with the product. Thread-safe.
//
//   EXPECT_EQ(reference::Mismatch(reference::Expect(spec, tensor), result), "");
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tenfold/core/plan/result.h"
#include "tenfold/core/plan/spec.h"
#include "tests/reference/number.h"

namespace tenfold::reference {

// The ops that take one input and give one value for each group, with no parameters of their own.
inline std::span<const Op> PlainOps() { return AllOps().first(static_cast<size_t>(Op::kRms)); }

// The values that the contract allows for one real element, or one part of a complex one.
struct Allowed {
  Wide value = 0;  // The true value, rounded once.
  Wide low = 0;    // With `high`, the ends of what a bounded op may return.
  Wide high = 0;
  bool unspecified = false;
};

struct ExpectedTensor {
  std::string name;
  DType dtype = DType::kInt64;
  bool exact = true;            // Whether the bits must be those of each `value`.
  std::vector<Allowed> values;  // Two for each complex element.
};

struct Expectation {
  absl::Status status;  // A result is expected when this is OK; else its code.
  Dims shape;
  int64_t batch_rank = 0;
  std::vector<Op> ops;
  std::vector<ExpectedTensor> tensors;  // In the order of TensorsOf.
};

// Whether the op is in the exact tier for these dtypes.
bool IsExact(Op op, DType input, DType result);

// Each broadcasts to the tensor's shape. Labels need `spec.groups`.
struct Companions {
  std::optional<TensorView> second;
  std::optional<TensorView> weights;
  std::optional<TensorView> labels;

  [[nodiscard]] Roles roles() const;
};

// A mask or labels turn missing data on.
Expectation Expect(ReduceSpec spec, const TensorView& tensor,
                   const std::optional<TensorView>& mask = std::nullopt,
                   const Companions& companions = {});

// Each output's values and indices, then the counts and the missing marks.
std::vector<Tensor> TensorsOf(const Result& result);

// Describes the first thing in `result` that the contract forbids. Empty if there is none.
std::string Mismatch(const Expectation& expected, const absl::StatusOr<Result>& result);

// Describes the first difference in status code, dtype, shape or bits. Empty if there is none.
std::string BitDifference(const absl::StatusOr<Result>& a, const absl::StatusOr<Result>& b);

}  // namespace tenfold::reference
