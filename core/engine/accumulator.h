// A reduction in progress: blocks of the tensor go in, in any order, and the result comes out.
// It holds a state per group and none of the input. One thread at a time may use it.
//
// Nothing here checks that each element is given exactly once; BlockStream and Partial do.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tenfold/core/engine/reduce.h"

namespace tenfold {

class Accumulator {
 public:
  // The bytes that the constructor allocates, saturating at the largest int64.
  static int64_t MemoryFor(const Plan& plan);

  Accumulator(Plan plan, Context context);
  Accumulator(Accumulator&&) noexcept;
  Accumulator& operator=(Accumulator&&) noexcept;
  ~Accumulator();

  [[nodiscard]] const Plan& plan() const;

  // Adds the block of the plan's tensor that starts at `origin`. Preconditions: the block has the
  // plan's dtype and lies inside its shape. After any error the Accumulator is unusable.
  absl::Status Update(const Input& block, const Dims& origin);

  // Precondition: the plans are equal.
  absl::Status Merge(const Accumulator& other);

  [[nodiscard]] absl::StatusOr<Result> Finish() const;

  // Appends every group's state, as docs/partial-format.md describes.
  void SaveStates(std::string& out) const;

  // Reads what SaveStates wrote under the same plan, for groups that have each seen `elements`
  // elements, missing ones included. The bytes are untrusted. Precondition: nothing was added yet.
  absl::Status LoadStates(std::string_view bytes, int64_t elements);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tenfold
