#include "client/cpp/internal/connection.h"

#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <random>

#include "tenfold/proto/rpc/buffer.h"
#include "tenfold/proto/rpc/status.h"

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

// The context of one gRPC call, and a queue on which it has one operation pending at a time.
class Call::Attempt {
 public:
  Attempt(const Call& call, const Method& method, int64_t message_bytes)
      : stub(method.pinned ? call.connection_.channels.pinned : call.connection_.channels.balanced),
        on_stop_(call.options_.stop, Cancel{&context}) {
    if (call.deadline_ != kNever) {
      context.set_deadline(std::chrono::system_clock::now() + (call.deadline_ - Clock::now()));
    }
    const std::string& token = call.connection_.options.token;
    if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
    context.AddMetadata(proto::kMessageBytesKey, std::to_string(message_bytes));
  }

  // Waits for the pending operation, and says whether it succeeded.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  }

  grpc::GenericStub stub;
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  grpc::Status status;

 private:
  struct Cancel {
    grpc::ClientContext* context;
    void operator()() const { context->TryCancel(); }
  };
  std::stop_callback<Cancel> on_stop_;
};

Call::Call(Connection& connection, const CallOptions& options)
    : connection_(connection),
      options_(options),
      deadline_(options.timeout && *options.timeout < kLongestTimeout
                    ? Clock::now() + *options.timeout
                    : kNever) {}

absl::Status Call::Retrying(absl::FunctionRef<absl::Status()> attempt, bool covered) const {
  int refusals = 0;
  int losses = 0;
  while (true) {
    if (options_.stop.stop_requested()) return absl::CancelledError("the call was cancelled");
    if (Clock::now() >= deadline_) return absl::DeadlineExceededError("the deadline has passed");
    absl::Status status = attempt();
    if (status.ok() || !connection_.options.retry) return status;

    std::optional<Seconds> hint = RetryDelayOf(status);
    const bool refused = hint.has_value();
    if (!refused && absl::IsUnavailable(status) && !covered) hint = Seconds(0.05);
    const int attempts = refused ? ++refusals : ++losses;
    const int most = refused ? connection_.options.max_attempts : kMaxUnavailableAttempts;
    if (!hint || attempts >= most) return status;
    const Seconds left = deadline_ - Clock::now();
    if (*hint >= left) return status;
    Sleep(std::min(Backoff(*hint, attempts), (*hint + left) / 2), options_.stop);
  }
}

absl::StatusOr<grpc::ByteBuffer> Call::Unary(const Method& method,
                                             const grpc::ByteBuffer& request) const {
  grpc::ByteBuffer reply;
  const auto bytes = static_cast<int64_t>(request.Length());
  const auto send = [&] {
    Attempt attempt(*this, method, bytes);
    const auto rpc =
        attempt.stub.PrepareUnaryCall(&attempt.context, method.path, request, &attempt.queue);
    rpc->StartCall();
    rpc->Finish(&reply, &attempt.status, &attempt);
    attempt.Await();
    return proto::FromGrpcStatus(attempt.status);
  };
  TENFOLD_RETURN_IF_ERROR(Retrying(send, /*covered=*/bytes < kRetryBufferBytes));
  return reply;
}

absl::Status Call::Stream(const Method& method, int64_t message_bytes, MessageSource next,
                          MessageSink receive) const {
  Attempt attempt(*this, method, message_bytes);
  const auto rpc = attempt.stub.PrepareCall(&attempt.context, method.path, &attempt.queue);
  rpc->StartCall(&attempt);

  absl::Status own_error;
  bool open = true;
  while (open) {
    // The next message is made while the one before it is being sent.
    const absl::StatusOr<grpc::ByteBuffer> message = next();
    own_error = message.status();
    open = attempt.Await() && message.ok();
    if (open && message->Valid()) {
      rpc->Write(*message, &attempt);
    } else if (open) {
      rpc->WritesDone(&attempt);
      attempt.Await();
      open = false;
    }
  }
  while (own_error.ok()) {
    grpc::ByteBuffer reply;
    rpc->Read(&reply, &attempt);
    if (!attempt.Await()) break;
    own_error = receive(reply);
  }
  if (!own_error.ok()) attempt.context.TryCancel();
  rpc->Finish(&attempt.status, &attempt);
  attempt.Await();
  return own_error.ok() ? proto::FromGrpcStatus(attempt.status) : own_error;
}

}  // namespace tenfold::client_internal
