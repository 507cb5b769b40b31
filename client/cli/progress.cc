#include "client/cli/progress.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"

namespace tenfold::cli {

Progress::Progress()
    : clock_([this] {
        while (!ended_.WaitForNotificationWithTimeout(absl::Seconds(1))) {
          const Lock lock(mutex_);
          Draw();
        }
      }) {}

Progress::~Progress() { ended_.Notify(); }

bool Progress::IsShown() { return isatty(STDERR_FILENO) == 1; }

void Progress::Report(double done_bytes, double total_bytes) {
  const Lock lock(mutex_);
  total_bytes_ = total_bytes;
  if (total_bytes > 0) fraction_ = std::min(done_bytes / total_bytes, 1.0);
  Draw();
}

void Progress::ReportShare(double fraction) {
  const Lock lock(mutex_);
  if (fraction > 0) fraction_ = std::min(fraction, 1.0);
  Draw();
}

void Progress::Draw() {
  const int64_t seconds = (std::chrono::steady_clock::now() - started_) / std::chrono::seconds(1);
  std::string text = fraction_ > 0 ? absl::StrFormat("%3.0f%%", 100 * fraction_) : "working";
  if (total_bytes_ > 0) {
    absl::StrAppendFormat(&text, "  %.0f of %.0f MiB", fraction_ * total_bytes_ / 0x1p20,
                          total_bytes_ / 0x1p20);
  }
  bar_.Show(fraction_, absl::StrFormat("%s  %d s", text, seconds));
}

}  // namespace tenfold::cli
