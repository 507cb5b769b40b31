#include "server/transport/call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tenfold/core/tensor/retry.h"
#include "tenfold/proto/metadata.h"
#include "tenfold/proto/rpc/buffer.h"
#include "tenfold/proto/rpc/status.h"

namespace tenfold::server {
namespace {

using namespace std::chrono_literals;

int64_t SizeOf(const grpc::ByteBuffer& message) { return static_cast<int64_t>(message.Length()); }

// A tiny message may keep a whole read buffer alive.
int64_t InboxBytes(const grpc::ByteBuffer& message) {
  return std::max(SizeOf(message), kSmallMessageBytes);
}

// With its slices and its place in the queue.
int64_t QueuedBytes(const grpc::ByteBuffer& message) { return SizeOf(message) + kKiB; }

// A caller gives up at its deadline, which is a little before the server's copy of it.
bool EndsWithin(const grpc::GenericCallbackServerContext& context, Clock::duration margin) {
  return std::chrono::system_clock::now() + margin >= context.deadline();
}

absl::Status Cancellation(const grpc::GenericCallbackServerContext& context) {
  return EndsWithin(context, 50ms) ? absl::DeadlineExceededError("the call's deadline passed")
                                   : absl::CancelledError("the call was cancelled");
}

}  // namespace

Call::Call(CallServices& services, grpc::GenericCallbackServerContext& context, CallRecord& record,
           const Method& method, std::optional<int64_t> promised)
    : services_(services),
      context_(context),
      record_(record),
      method_(method),
      peer_(method.kind == MethodKind::kUnary && method.takes_tensors && !promised
                ? std::hash<std::string>()(record.peer)
                : 0),
      memory_(services.backend.budget, record.caller.get()),
      scope_(
          services.backend.resources, memory_,
          [this] { return stopped_ ? absl::CancelledError() : absl::OkStatus(); },
          [this](const proto::Parcel& reply) {
            TENFOLD_ASSIGN_OR_RETURN(auto bytes,
                                     proto::JoinMessage(*reply.message, reply.payloads));
            replies_.emplace_back().Swap(&bytes);
            return absl::OkStatus();
          },
          record.caller.get()),
      charge_(services.backend.limits, scope_.caller, method, promised),
      pace_(services.backend.limits, method) {
  scope_.send_notice = [this](const google::protobuf::Message& notice) {
    const Lock lock(mutex_);
    if (ending_ || !outbox_.empty()) return;
    outbox_.push_back(proto::Serialize(notice));
    StartOperations();
  };
  scope_.send_now = [this](const proto::Parcel& reply) { return SendNow(reply); };
  scope_.await_reader = [this](int64_t bytes) { AwaitReader(bytes); };
}

absl::Status Call::SendNow(const proto::Parcel& reply) {
  TENFOLD_ASSIGN_OR_RETURN(auto bytes, proto::JoinMessage(*reply.message, reply.payloads));
  const Lock lock(mutex_);
  if (ending_) return absl::CancelledError();
  outbox_.emplace_back().Swap(&bytes);
  StartOperations();
  return absl::OkStatus();
}

void Call::AwaitReader(int64_t most_bytes) {
  Lock lock(mutex_);
  awaits_reader_ = true;
  while (!ending_ && UnsentBytes() > most_bytes) outbox_shrank_.wait(lock);
  awaits_reader_ = false;
}

int64_t Call::UnsentBytes() const {
  int64_t bytes = 0;
  for (const grpc::ByteBuffer& reply : outbox_) bytes += QueuedBytes(reply);
  return bytes;
}

Call::~Call() {
  if (!delivered_ && scope_.undo) scope_.undo();
  record_.op = scope_.op;
  record_.dtype = scope_.dtype;
  record_.met_quota = memory_.met_quota();
}

void Call::Start(const absl::Status& verdict) {
  {
    const Lock lock(mutex_);
    self_ = shared_from_this();
    if (verdict.ok()) {
      handler_ = method_.make_handler(scope_);
    } else {
      Fail(verdict);
    }
  }
  Continue();
}

void Call::StartOperations() {
  if (finished_) return;
  if (!ending_ && !reading_ && !input_ended_ && charge_.owed_bytes() == 0 &&
      unhandled_bytes_ < charge_.read_ahead_bytes()) {
    reading_ = true;
    StartRead(&incoming_);
  }
  if (writing_bytes_ > 0) return;
  if (!outbox_.empty()) {
    writing_bytes_ = std::max<int64_t>(SizeOf(outbox_.front()), 1);
    record_.sent_bytes += SizeOf(outbox_.front());
    finished_ = outbox_.size() == 1 && ending_ && ending_->ok();
    if (finished_) AddUsageTrailer();
    if (finished_) return StartWriteAndFinish(&outbox_.front(), {}, grpc::Status::OK);
    StartWrite(&outbox_.front());
  } else if (ending_) {
    finished_ = true;
    AddUsageTrailer();
    if (const auto delay = RetryDelayOf(*ending_)) {
      context_.AddTrailingMetadata(proto::kRetryPushbackKey, absl::StrCat(delay->count()));
    }
    Finish(proto::ToGrpcStatus(*ending_));
  }
}

void Call::AddUsageTrailer() {
  if (record_.caller != nullptr)
    context_.AddTrailingMetadata(proto::kUsageKey, record_.UsageText());
}

void Call::Fail(absl::Status status) {
  if (finished_ || stopped_.exchange(true)) return;
  if (RetryDelayOf(status) && method_.needs_credentials && !memory_.met_quota())
    services_.has_refused = true;
  ending_ = std::move(status);
  if (waiting_since_) memory_.StopWaiting();
  StopWaiting();
  outbox_.resize(writing_bytes_ > 0 ? 1 : 0);
  outbox_shrank_.notify_all();
  StartOperations();
}

void Call::StopWaiting() {
  if (waiting_since_) record_.queued += Clock::now() - *std::exchange(waiting_since_, std::nullopt);
  waited_seconds_ = 0;
}

void Call::Accept() {
  const int64_t bytes = SizeOf(incoming_);
  record_.received_bytes += bytes;
  auto& peers = services_.small_peers;
  if (peer_ != 0) peers[peer_ % peers.size()] = bytes <= kSmallMessageBytes ? peer_ : 0;
  pace_.Received(bytes);
  unhandled_bytes_ += InboxBytes(incoming_);
  inbox_.emplace_back().Swap(&incoming_);
  if (absl::Status status = charge_.Settle(bytes, memory_); !status.ok()) Fail(std::move(status));
}

void Call::OnReadDone(bool ok) {
  {
    const Lock lock(mutex_);
    reading_ = false;
    if (ending_) return;
    input_ended_ = !ok || method_.kind == MethodKind::kUnary;
    if (input_ended_) pace_.Restart();
    if (ok) {
      Accept();
    } else if (context_.IsCancelled()) {
      Fail(Cancellation(context_));
    } else if (method_.kind == MethodKind::kUnary) {
      Fail(InvalidField("message", "the call has no request"));
    }
  }
  Continue();
}

void Call::OnWriteDone(bool ok) {
  {
    const Lock lock(mutex_);
    if (!ok) Fail(Cancellation(context_));
    pace_.Delivered(std::exchange(writing_bytes_, 0));
    outbox_.pop_front();
    outbox_shrank_.notify_all();
  }
  Continue();
}

void Call::OnCancel() {
  const Lock lock(mutex_);
  Fail(Cancellation(context_));
}

void Call::OnDone() {
  std::shared_ptr<Call> self;  // May be the last owner, so it outlives the lock.
  const Lock lock(mutex_);
  // gRPC 1.51 reports an oversize message as the end of the stream, and cancels only afterwards.
  delivered_ = ending_->ok() && !context_.IsCancelled();
  record_.status = *ending_;
  record_.total = Clock::now() - record_.start;
  self.swap(self_);
}

void Call::Tick(double seconds, bool others_wait, Pressure pressure) {
  {
    const Lock lock(mutex_);
    if (self_ == nullptr) return;
    const bool writing = writing_bytes_ > 0;
    const bool reading = reading_ && !ending_;
    absl::Status status;
    if (writing) status.Update(pace_.AwaitDelivery(seconds));
    if (reading) status.Update(pace_.AwaitMessage(seconds));
    if ((reading || writing) && (!running_ || awaits_reader_) && !waiting_since_)
      status.Update(pace_.Hold(seconds, memory_.held(), others_wait));
    if (waiting_since_) waited_seconds_ += seconds;
    if (const double most = Seconds(services_.backend.limits.queue_timeout); waited_seconds_ > most)
      status.Update(memory_.WaitedTooLong(most));
    // A call that should have been small and is still being read is the likeliest cause.
    if ((pressure == Pressure::kHigh && reading && charge_.expects_small()) ||
        (pressure == Pressure::kCritical && (reading || phase_ == Phase::kQueued))) {
      status.Update(Overloaded("it is over its memory limit, and is dropping uploads"));
    }
    if (!status.ok()) Fail(status);
    if (!status.ok() && writing) {  // A status would queue behind the reply that is not being read.
      ending_ = absl::CancelledError(status.message());
      context_.TryCancel();
    }
    if (!services_.backend.resources.draining) return;
  }
  Continue();
}

// The first step of whatever comes next, once the last message is dealt with. It may be empty.
Step Call::FirstStep() {
  unhandled_bytes_ -= std::exchange(in_hand_bytes_, 0);
  const bool is_watch = method_.kind == MethodKind::kWatch;
  if (phase_ == Phase::kDraining) {
    ending_ = absl::UnavailableError("the server is shutting down");
  } else if (phase_ == Phase::kClosing && !is_watch) {
    return End();
  } else if (phase_ == Phase::kClosing) {
    phase_ = Phase::kWatching;
    memory_.ShrinkTo(0);  // Its cost is bounded by the number of watches.
  } else if ((is_watch || method_.kind == MethodKind::kDialogue) &&
             services_.backend.resources.draining) {
    phase_ = Phase::kDraining;
    return {.run = [this] { return handler_->Drain(); }};
  } else if (const int64_t owed = charge_.owed_bytes(); owed > 0) {
    return {.memory = owed, .run = [this, owed] {
              const Lock lock(mutex_);
              charge_.Paid(owed);
              phase_ = Phase::kReceiving;
              return Step{};
            }};
  } else if (phase_ == Phase::kReceiving && inbox_.empty() && input_ended_) {
    phase_ = Phase::kClosing;
    return {.run = [this] { return handler_->Close(); }};
  } else if (!inbox_.empty() && outbox_.empty()) {  // Unread replies hold back further requests.
    in_hand_bytes_ = InboxBytes(inbox_.front());
    proto::WireBytes message = proto::FromBuffer(inbox_.front());
    inbox_.pop_front();
    return {.run = [this, message = std::move(message)] { return handler_->Receive(message); }};
  }
  return {};
}

Step Call::End() {
  // Nothing tells the server that a reply came too late, so one with a handle must leave in time.
  const auto margin = std::clamp<Clock::duration>(Clock::now() - record_.start, 10ms, 100ms);
  if (scope_.undo && EndsWithin(context_, margin)) {
    Fail(absl::DeadlineExceededError(
        "the deadline is too near for the handle to arrive; give a Put at least 20 ms, and twice "
        "what it takes"));
    return {};
  }
  ending_ = absl::OkStatus();
  int64_t kept = kCallOverheadBytes;
  for (const grpc::ByteBuffer& reply : outbox_) kept += SizeOf(reply);
  // A caller that is slow to read its reply holds nothing else.
  return {.run = [this, kept] {
    handler_.reset();
    memory_.ShrinkTo(kept);
    return Step{};
  }};
}

// Whether the call has them now. If it waits for them, it goes on by itself.
bool Call::TakeMemory(int64_t bytes) {
  Need need = Need::kGrow;
  if (phase_ == Phase::kQueued) {
    const auto& peers = services_.small_peers;
    const bool is_small = bytes <= kMiB || (peer_ != 0 && peers[peer_ % peers.size()] == peer_);
    need = is_small ? Need::kAdmitSmall : Need::kAdmit;
  }
  const absl::StatusOr<bool> has_them = memory_.Request(bytes, need, [self = self_] {
    self->services_.quick.Post([self] {
      {
        const Lock lock(self->mutex_);
        self->StopWaiting();
      }
      self->Continue();
    });
  });
  if (!has_them.ok()) Fail(has_them.status());
  if (has_them.ok() && !*has_them) waiting_since_ = Clock::now();
  return has_them.value_or(false);
}

void Call::Continue() {
  while (true) {
    Step step;
    {
      const Lock lock(mutex_);
      const bool is_between_steps = static_cast<bool>(next_.run);
      if (!running_ && !waiting_since_ && !ending_) {
        if (!is_between_steps) next_ = FirstStep();
        // Replies that come a few at a time must be read as they come.
        const bool is_held_back = is_between_steps && outbox_.size() > 1;
        if (!is_held_back && (next_.memory == 0 || TakeMemory(std::exchange(next_.memory, 0))))
          std::swap(step, next_);
      }
      if (step.run) running_ = true;
      // Close takes no time, and after it the last reply and the status can go together.
      const bool is_close = step.run && !is_between_steps && phase_ == Phase::kClosing && !ending_;
      if (!is_close) StartOperations();
      if (!step.run) return;
    }
    if (step.lane != Lane::kInline) {
      const bool is_quick = step.lane == Lane::kQuick;
      auto run = [self = shared_from_this(), posted = std::move(step),
                  since = Clock::now()]() mutable {
        self->Run(std::exchange(posted, {}), Clock::now() - since);
        self->Continue();
      };
      return is_quick ? services_.quick.Post(std::move(run)) : services_.bulk.Post(std::move(run));
    }
    Run(std::move(step));
  }
}

void Call::Run(Step step, Clock::duration queued) {
  absl::StatusOr<Step> next;
  try {
    next = scope_.Run(step);
  } catch (const std::bad_alloc&) {
    next = Overloaded("the system refused it memory");
  }
  step = {};  // It may hold a message, which must go before the next step runs.
  const Lock lock(mutex_);
  // Tidying up after a success is left out, so that the log has the figures that the caller got.
  if (!finished_ || stopped_) {
    record_.queued += queued;
    record_.work = scope_.work();
  }
  running_ = false;
  if (!next.ok()) Fail(next.status());
  if (ending_) return;
  next_ = *std::move(next);
  for (grpc::ByteBuffer& reply : replies_) outbox_.emplace_back().Swap(&reply);
  replies_.clear();
}

}  // namespace tenfold::server
