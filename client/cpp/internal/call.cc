#include "client/cpp/internal/call.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <random>

#include "absl/strings/ascii.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold::client_internal {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Clock::time_point kNever = Clock::time_point::max();
constexpr std::chrono::years kLongestTimeout{100};
constexpr int kMaxUnavailableAttempts = 4;

// Never less than the hint. It grows with each refusal, and is jittered to spread a crowd.
Seconds Backoff(Seconds hint, int refusals) {
  thread_local std::minstd_rand random(std::random_device{}());
  const Seconds grown = std::max(hint, Seconds(0.01)) * std::pow(1.5, refusals - 1);
  return std::max(hint, std::min(grown, Seconds(5))) *
         std::uniform_real_distribution(1.0, 1.5)(random);
}

void Sleep(Seconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

}  // namespace

Call::Call(Connection& connection, const CallOptions& options)
    : connection_(connection),
      options_(options),
      deadline_(options.timeout && *options.timeout < kLongestTimeout
                    ? Clock::now() + *options.timeout
                    : kNever) {}

std::optional<std::chrono::nanoseconds> Call::TimeLeft() const {
  if (deadline_ == kNever) return std::nullopt;
  return deadline_ - Clock::now();
}

absl::Status Call::CheckAlive() const {
  if (options_.stop.stop_requested()) return absl::CancelledError("the call was cancelled");
  if (Clock::now() >= deadline_) return absl::DeadlineExceededError("the deadline has passed");
  return absl::OkStatus();
}

absl::Status Call::Retrying(absl::FunctionRef<absl::Status()> attempt) const {
  if (!std::ranges::all_of(options_.traceparent, absl::ascii_isprint)) {
    return InvalidField("traceparent", Quoted(options_.traceparent) + " is not printable ASCII");
  }
  int refusals = 0;
  int losses = 0;
  while (true) {
    TENFOLD_RETURN_IF_ERROR(CheckAlive());
    absl::Status status = attempt();
    if (status.ok() || !connection_.options.retry || link().shares_memory()) return status;

    std::optional<Seconds> hint = RetryDelayOf(status);
    const bool refused = hint.has_value();
    if (!refused && absl::IsUnavailable(status)) hint = Seconds(0.05);
    const int attempts = refused ? ++refusals : ++losses;
    const int most = refused ? connection_.options.max_attempts : kMaxUnavailableAttempts;
    if (!hint || attempts >= most) return status;
    const Seconds left = deadline_ - Clock::now();
    if (*hint >= left) return status;
    Sleep(std::min(Backoff(*hint, attempts), (*hint + left) / 2), options_.stop);
  }
}

absl::StatusOr<proto::Payloads> Call::Unary(const Method& method,
                                            const google::protobuf::Message& request,
                                            const proto::Payloads& payloads,
                                            google::protobuf::Message& reply) const {
  absl::StatusOr<proto::Payloads> received;
  TENFOLD_RETURN_IF_ERROR(Retrying([&] {
    received = link().Unary(*this, method, request, payloads, reply);
    return received.status();
  }));
  return received;
}

}  // namespace tenfold::client_internal
