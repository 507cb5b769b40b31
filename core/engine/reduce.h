// Reduces a whole array in one call: the core library's main entry point. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tenfold/core/exec/context.h"
#include "tenfold/core/graph/input.h"
#include "tenfold/core/plan/explanation.h"
#include "tenfold/core/plan/plan.h"
#include "tenfold/core/plan/result.h"

namespace tenfold {

// Validates a request. Where the spec leaves the number of labels or a histogram's range open, it
// reads the operands to find them, and it loads up to kMostLoadedLabels labels from a file.
// BindReads tells whether it will read.
inline constexpr int64_t kMostLoadedLabels = 1 << 18;
absl::StatusOr<BoundReduction> Bind(const ReduceSpec& spec, const Input& input,
                                    const Context& context = {});
bool BindReads(const ReduceSpec& spec, const Input& input);

// Precondition: `plan` was made for the input's dtypes and shape. The input's layouts are checked.
absl::StatusOr<Result> Reduce(const Plan& plan, const Input& input, const Context& context = {});

absl::StatusOr<Result> Reduce(const ReduceSpec& spec, const Input& input,
                              const Context& context = {});

// Reductions that are planned together, so that they read their sources as few times as they can.
class Computation {
 public:
  // Plans, which reads only labels that are in memory.
  Computation(std::vector<BoundReduction> reductions, Context context);
  // The same for any arrays. Each result is what Read would give.
  Computation(const std::vector<Array>& arrays, Context context, bool wrap = false);
  Computation(Computation&&) noexcept;
  Computation& operator=(Computation&&) noexcept;
  ~Computation();

  // An upper bound on what Run allocates, apart from its results and what it asks the context for.
  [[nodiscard]] int64_t working_bytes() const;
  [[nodiscard]] Explanation Explain() const;

  // Gives what Reduce would for each.
  std::vector<absl::StatusOr<Result>> Run() &&;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// The elements, as one output without an op. If any can be missing, `missing` marks them, and they
// hold NaN or 0. `wrap` is as in a spec.
absl::StatusOr<Result> Read(const Array& array, const Context& context = {}, bool wrap = false);

// Upper bounds on what Reduce and Read allocate while they run, apart from their results. With
// labels but no plan yet, Bind takes no more than Read of the values and of the labels does.
int64_t WorkingBytes(const Plan& plan, const Input& input, int threads,
                     const Context& context = {});
int64_t WorkingBytes(const Array& array, int threads, const Context& context = {});

}  // namespace tenfold
