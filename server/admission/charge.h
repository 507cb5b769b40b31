// What to charge a call whose messages are still unread. gRPC tells a message's size only once it
// has received all of it, so the charge rests on what the caller says, or else on the worst case.
// One thread at a time may use it.
#pragma once

#include <optional>

#include "server/admission/budget.h"
#include "server/methods/method.h"

namespace tenfold::server {

// A message up to this size counts as small.
inline constexpr int64_t kSmallMessageBytes = 64 * kKiB;

class ReadCharge {
 public:
  // `promised` is the caller's own bound on its messages.
  ReadCharge(const Limits& limits, const Caller& caller, const Method& method,
             std::optional<int64_t> promised);

  // What the call must add to its account before it reads on. It then calls Paid.
  [[nodiscard]] int64_t owed_bytes() const { return bytes() - paid_; }
  void Paid(int64_t bytes) { paid_ += bytes; }

  // A stream reads on while less than this is waiting to be handled.
  [[nodiscard]] int64_t read_ahead_bytes() const { return is_long() ? kStreamWindowBytes : 1; }

  [[nodiscard]] bool expects_small() const { return expected_ <= kSmallMessageBytes; }

  // Brings `account` into line with a message that has arrived.
  absl::Status Settle(int64_t message_bytes, MemoryAccount& account);

 private:
  [[nodiscard]] bool is_long() const;
  [[nodiscard]] int64_t bytes() const;

  const Method& method_;
  const bool promised_;
  const int64_t window_;
  int64_t expected_;
  int64_t received_ = 0;
  int64_t paid_ = 0;
};

}  // namespace tenfold::server
