// Shows on a terminal how far long work has come. Thread-safe.
#pragma once

#include <chrono>
#include <thread>

#include "absl/synchronization/notification.h"
#include "client/cli/terminal.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::cli {

// While the work reports nothing, the line shows the time that has passed.
class Progress {
 public:
  Progress();
  ~Progress();

  // Otherwise there is no point in asking a server for progress.
  static bool IsShown();

  void Report(double done_bytes, double total_bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  void ReportShare(double fraction) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Draw() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Mutex mutex_;
  ProgressBar bar_ ABSL_GUARDED_BY(mutex_){ProgressBar::Elsewhere::kNothing};
  double fraction_ ABSL_GUARDED_BY(mutex_) = 0;
  double total_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Notification ended_;
  std::jthread clock_;
};

}  // namespace tenfold::cli
