// A Computation that reads only what the cache of its storage does not have. Its results have the
// bits that a Computation's would. In turn it tries
//
//   1. the finished results, if every object that they were made from is unchanged;
//   2. those of a call that is computing the same at that moment;
//   3. the runs of chunks that are unchanged (runs.h);
//   4. a plain Computation, which may still find decoded chunks.
//
// The versions that an entry depends on come with the bytes that were read for it. So a first call
// makes no request for them, and no change can slip in between a check and a read.
#pragma once

#include <memory>
#include <vector>

#include "tenfold/core/engine/reduce.h"

namespace tenfold::reuse {

class CachedComputation {
 public:
  // They may wait, for the storage and for a call that is running, before any memory is needed.
  CachedComputation(std::vector<BoundReduction> reductions, Context context);
  CachedComputation(std::vector<Array> arrays, Context context, bool wrap = false);
  CachedComputation(CachedComputation&&) noexcept;
  CachedComputation& operator=(CachedComputation&&) noexcept;
  ~CachedComputation();

  [[nodiscard]] int64_t working_bytes() const;
  std::vector<absl::StatusOr<Result>> Run() &&;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// As Bind, but what it reads may come from the cache, and is kept there.
absl::StatusOr<BoundReduction> CachedBind(const ReduceSpec& spec, const Input& input,
                                          const Context& context);

// For work that does not go through a CachedComputation: lets it find and keep decoded chunks.
absl::Status ExpectReads(std::span<const Array> arrays);
absl::Status ExpectReads(const Input& input);

}  // namespace tenfold::reuse
