// What to charge a call whose messages are still unread. gRPC tells a message's size only once it
// has received all of it, so the charge rests on what the caller says, or else on the worst case.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string>

#include "server/admission/budget.h"
#include "server/methods/method.h"

namespace tenfold::server {

// A message up to this size counts as small.
inline constexpr int64_t kSmallMessageBytes = 64 * kKiB;

class ReadCharge {
 public:
  // `promised` is the caller's own bound on its messages.
  ReadCharge(const Limits& limits, const Method& method, std::optional<int64_t> promised);

  // What the call must hold before it reads.
  [[nodiscard]] int64_t bytes() const;

  // A stream reads on while less than this is waiting to be handled.
  [[nodiscard]] int64_t read_ahead_bytes() const;

  [[nodiscard]] int64_t expected_message_bytes() const { return expected_; }

  // Whether the charge is the largest message's size only because nothing better is known.
  [[nodiscard]] bool is_worst_case() const { return !promised_ && unary_ && takes_tensors_; }

  // Brings `account` into line with a message that has arrived.
  absl::Status Settle(int64_t message_bytes, MemoryAccount& account);

  // What a stream that has proved not to be short must add to its account, before it calls Paid.
  [[nodiscard]] int64_t owed_bytes() const;
  void Paid() { is_short_ = false; }

 private:
  // How long a stream may be in all, and still count as short.
  [[nodiscard]] int64_t short_stream_bytes() const { return 2 * expected_ + kSmallMessageBytes; }
  [[nodiscard]] int64_t long_stream_bytes() const;

  bool unary_;
  bool takes_tensors_;
  bool anonymous_;
  bool promised_;
  int64_t window_;
  int64_t expected_;
  bool is_short_;
  int64_t received_ = 0;
};

// Remembers which connections last sent a small message. It decides only where a call waits, never
// what it is charged, and either queue has a window set aside for each place. So a wrong guess
// costs nothing but time. Thread-safe.
class PeerHistory {
 public:
  static size_t KeyOf(const std::string& peer) { return std::hash<std::string>()(peer); }

  [[nodiscard]] bool SentSmall(size_t key) const { return slots_[key % slots_.size()] == key; }

  void Record(size_t key, int64_t message_bytes) {
    slots_[key % slots_.size()] = message_bytes <= kSmallMessageBytes ? key : 0;
  }

 private:
  std::array<std::atomic<size_t>, 4096> slots_ = {};
};

}  // namespace tenfold::server
