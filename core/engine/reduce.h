// Reduces a whole array in one call: the core library's main entry point. Thread-safe.
#pragma once

#include <optional>
#include <vector>

#include "tenfold/core/engine/context.h"
#include "tenfold/core/expr/array.h"
#include "tenfold/core/plan/plan.h"
#include "tenfold/core/plan/result.h"

namespace tenfold {

// The operands, by role. The values and the second broadcast together, and the others to those. An
// element that is missing in any of them takes no part.
struct Input {
  Array values;
  std::optional<Array> mask = std::nullopt;  // Bool. True marks an element as missing.
  std::optional<Array> second = std::nullopt;
  std::optional<Array> weights = std::nullopt;
  std::optional<Array> labels = std::nullopt;  // Integers. A negative one is in no group.
};

Roles RolesOf(const Input& input);

// Whether any operand is a mask or has one, so that missing data must be on.
bool MayMiss(const Input& input);

// A plan, and operands that all have its shape.
struct BoundReduction {
  Plan plan;
  Input input;
};

// Validates a request. Where the spec leaves the number of labels or a histogram's range open, it
// reads the operands to find them: BindReads tells.
absl::StatusOr<BoundReduction> Bind(const ReduceSpec& spec, const Input& input,
                                    const Context& context = {});
bool BindReads(const ReduceSpec& spec, const Input& input);

// Precondition: `plan` was made for the input's dtypes and shape. The input's layouts are checked.
absl::StatusOr<Result> Reduce(const Plan& plan, const Input& input, const Context& context = {});

absl::StatusOr<Result> Reduce(const ReduceSpec& spec, const Input& input,
                              const Context& context = {});

// Gives what Reduce would for each. Those whose values come from one file share one read of it.
std::vector<absl::StatusOr<Result>> ReduceTogether(std::span<const BoundReduction> reductions,
                                                   const Context& context = {});

// The elements, as one output without an op. If any can be missing, `missing` marks them, and they
// hold NaN or 0. `wrap` is as in a spec.
absl::StatusOr<Result> Read(const Array& array, const Context& context = {}, bool wrap = false);

// Upper bounds on what the calls above allocate while they run, apart from their results. The first
// serves for Accumulator::Update too, apart from the Accumulator itself. With labels but no plan
// yet, Bind takes no more than Read of the values and of the labels does.
int64_t WorkingBytes(const Plan& plan, const Input& input, int threads,
                     const Context& context = {});
int64_t WorkingBytes(std::span<const BoundReduction> reductions, int threads,
                     const Context& context = {});
int64_t WorkingBytes(const Array& array, int threads, const Context& context = {});

}  // namespace tenfold
