// Whether a caller is too slow. While others wait, it must move bytes in proportion to the memory
// that its call holds. Otherwise only the upload and reply timeouts apply, and by default they are
// long. It reads no clock. One thread at a time may use it.
#pragma once

#include "server/admission/options.h"
#include "server/methods/method.h"

namespace tenfold::server {

class Pace {
 public:
  Pace(const Limits& limits, const Method& method);

  void Received(int64_t bytes);
  void Delivered(int64_t bytes);
  // The upload is over, and the time for the reply begins.
  void Restart() { lag_ = 0; }

  // Each counts `seconds` more of waiting: for a message, for a reply to be read, and for either
  // with nothing else to do. An error means that the call must end.
  absl::Status AwaitMessage(double seconds);
  absl::Status AwaitDelivery(double seconds);
  absl::Status Hold(double seconds, int64_t held_bytes, bool others_wait);

 private:
  const Limits& limits_;
  const bool is_dialogue_;
  const double upload_timeout_;
  double upload_lag_ = 0;  // Seconds behind the least upload rate.
  double undelivered_ = 0;
  double lag_ = 0;     // Seconds behind the rate that its memory calls for.
  int64_t moved_ = 0;  // Bytes that lag_ does not count yet.
};

}  // namespace tenfold::server
