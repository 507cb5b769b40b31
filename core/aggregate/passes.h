// For an op that may have to read its input several times: what it knows between the passes. Its
// states hand what they see to this, which they find in StateSpec::shared, by the end of each scan.
#pragma once

#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "tenfold/core/plan/plan.h"
#include "tenfold/core/tensor/walk.h"

namespace tenfold::ops {

using TakePass = absl::FunctionRef<absl::Status()>;

class Passes {
 public:
  virtual ~Passes() = default;

  // How many groups it can take at once: so that they need few passes, and at all. Both are 1 or
  // more.
  [[nodiscard]] virtual int64_t ample_groups() const = 0;
  [[nodiscard]] virtual int64_t most_groups() const = 0;
  // The most that it allocates for so many groups, or fewer.
  [[nodiscard]] virtual int64_t BytesFor(int64_t groups) const = 0;

  // Starts on new groups. `number_of` takes a place in the result to one of them, or else to -1.
  virtual void Begin(int64_t groups, std::function<int64_t(int64_t)> number_of) = 0;
  // Called for every group after each pass, from many threads.
  virtual void EndPass(Range groups) = 0;
  // Called after the first pass, to take as many more as it needs. The recipe's `finish` may then
  // be called with the groups' numbers.
  virtual absl::Status TakeLaterPasses(TakePass take_pass) = 0;
};

// From this many labels on, their groups are too small to gain by sampling, and the most is made of
// memory by holding every element.
inline constexpr int64_t kManyLabels = 1024;

struct PassLimits {
  int64_t bytes;
  bool is_slow;        // A pass costs far more than the work on its tiles.
  int64_t most_bytes;  // What it may take in place of `bytes`, if one group needs that.
};

using PassesMaker = std::shared_ptr<Passes> (*)(const Plan& plan, const PassLimits& limits);

}  // namespace tenfold::ops
