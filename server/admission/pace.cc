#include "server/admission/pace.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/admission/budget.h"

namespace tenfold::server {

// A health request comes with its headers, and anyone may send one, so it gets 2 s at most.
Pace::Pace(const Limits& limits, const Method& method)
    : limits_(limits),
      is_dialogue_(method.kind == MethodKind::kDialogue),
      upload_timeout_(method.needs_credentials ? Seconds(limits.upload_timeout)
                                               : std::min(Seconds(limits.upload_timeout), 2.0)) {}

void Pace::Received(int64_t bytes) {
  moved_ += bytes;
  const double bought = static_cast<double>(bytes) / limits_.min_upload_bytes_per_second;
  upload_lag_ = is_dialogue_ ? 0 : std::max(upload_lag_ - bought, 0.0);
}

void Pace::Delivered(int64_t bytes) {
  moved_ += bytes;
  undelivered_ = 0;
}

absl::Status Pace::AwaitMessage(double seconds) {
  upload_lag_ += seconds;
  if (upload_lag_ <= upload_timeout_) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrCat(
      "the upload stalled: the server waits ", upload_timeout_, " s for a message, and needs ",
      limits_.min_upload_bytes_per_second, " bytes a second overall"));
}

absl::Status Pace::AwaitDelivery(double seconds) {
  undelivered_ += seconds;
  if (undelivered_ <= Seconds(limits_.reply_timeout)) return absl::OkStatus();
  return absl::CancelledError(absl::StrCat("the caller did not read its reply within ",
                                           Seconds(limits_.reply_timeout), " s"));
}

absl::Status Pace::Hold(double seconds, int64_t held_bytes, bool others_wait) {
  // A caller that has stopped is then ended well before those behind it are refused.
  const double max_lag = std::max(Seconds(limits_.queue_timeout) / 2, 5.0);
  const double period = 4 * max_lag;
  const double bought = period * std::exchange(moved_, 0) / std::max<int64_t>(held_bytes, 1);
  lag_ = std::min(std::max(lag_ - bought, 0.0) + seconds, max_lag);
  if (!others_wait || lag_ < max_lag) return absl::OkStatus();
  return Overloaded(absl::StrCat("the caller is too slow: while others wait, a call that holds ",
                                 held_bytes, " bytes must move as many every ", period,
                                 " s, and fall at most ", max_lag, " s behind"));
}

}  // namespace tenfold::server
