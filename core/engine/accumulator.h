// A reduction in progress: blocks of the tensor go in, in any order, and the result comes out.
// It holds a state per group and none of the input. One thread at a time may use it.
//
// Nothing here checks that each element is given exactly once; BlockStream and Partial do.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "tenfold/core/engine/reduce.h"

namespace tenfold {

namespace engine {
struct Destination;
struct Program;
}  // namespace engine
namespace ops {
class State;
}

class Accumulator {
 public:
  // The bytes that the constructor allocates, saturating at the largest int64.
  static int64_t MemoryFor(const Plan& plan);
  // An upper bound on what Update allocates while it takes this block, or any part of it.
  static int64_t WorkingBytes(const Plan& plan, const Input& block, const Context& context);

  Accumulator(Plan plan, Context context);
  Accumulator(Accumulator&&) noexcept;
  Accumulator& operator=(Accumulator&&) noexcept;
  ~Accumulator();

  [[nodiscard]] const Plan& plan() const;

  // Adds the block of the plan's tensor that starts at `origin`. Preconditions: the block has the
  // plan's dtype and lies inside its shape. After any error the Accumulator is unusable.
  absl::Status Update(const Input& block, const Dims& origin);

  // For a caller that runs the block's reader itself, together with others.
  [[nodiscard]] engine::Destination DestinationOf(const Dims& block_shape, const Dims& origin);

  // Precondition: the plans are equal.
  absl::Status Merge(const Accumulator& other);

  // With `group_size`, each group has seen that many elements and not the plan's.
  [[nodiscard]] absl::StatusOr<Result> Finish(std::optional<int64_t> group_size = {}) const;

  // For saving and loading: the program's states, and an error if they were refused memory.
  [[nodiscard]] const engine::Program& program() const;
  [[nodiscard]] std::span<const std::unique_ptr<ops::State>> states() const;
  [[nodiscard]] absl::Status GrowthStatus() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tenfold
