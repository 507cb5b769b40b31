// Memory that is known only as it is taken, as a listing's is, is charged piece by piece. If the
// server has no room for a piece, the call lets go of the rest, waits in line, and starts again.
#pragma once

#include <functional>
#include <optional>

#include "server/methods/handler.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::server {

class PiecewiseCharge {
 public:
  explicit PiecewiseCharge(CallScope& scope) : scope_(scope) {}

  // A step that runs `attempt` until that has had all that it asked for, and then goes on with
  // `next`. An attempt that fails must free what it took. One that succeeds stays charged.
  Step Trying(std::function<absl::Status()> attempt, std::function<absl::StatusOr<Step>()> next);

  // Thread-safe. Negative bytes have been freed.
  absl::Status Use(int64_t bytes);
  // It calls Use, and so must not outlive this. Empty in process, where nothing is limited.
  MemoryMeter meter();

  // Gives back all but `bytes`, or all that is not in use.
  void ShrinkTo(std::optional<int64_t> bytes);

 private:
  absl::StatusOr<Step> Try();

  CallScope& scope_;
  std::function<absl::Status()> attempt_;
  std::function<absl::StatusOr<Step>()> next_;

  Mutex mutex_;
  int64_t held_ ABSL_GUARDED_BY(mutex_) = 0;  // In the call's account.
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;  // Of that.
  // What the attempt would have had in all with the piece that was refused.
  std::optional<int64_t> refused_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold::server
