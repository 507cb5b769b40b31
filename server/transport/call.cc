#include "server/transport/call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tenfold/proto/rpc/buffer.h"
#include "tenfold/proto/rpc/status.h"

namespace tenfold::server {
namespace {

using namespace std::chrono_literals;

// A caller that gives up at its deadline does so a little before the server's copy runs out.
constexpr auto kDeadlineSlack = 50ms;
// A health request comes with its headers, and anyone may send one.
constexpr Duration kAnonymousUploadTimeout = 2s;

double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// A tiny message may keep a whole read buffer alive.
int64_t InboxBytes(const grpc::ByteBuffer& message) {
  return std::max(static_cast<int64_t>(message.Length()), kSmallMessageBytes);
}

}  // namespace

Call::Call(CallServices& services, grpc::GenericCallbackServerContext& context, CallRecord& record)
    : services_(services),
      limits_(services.backend.limits),
      context_(context),
      record_(record),
      memory_(services.backend.budget),
      scope_(
          services.backend.resources, memory_,
          [this] {
            if (!stopped_) services_.bulk.GiveWay();
            return stopped_ ? absl::CancelledError() : absl::OkStatus();
          },
          [this](const proto::Parcel& reply) {
            TENFOLD_ASSIGN_OR_RETURN(replies_.emplace_back(),
                                     proto::JoinMessage(*reply.message, reply.payloads));
            return absl::OkStatus();
          }) {}

Call::~Call() {
  if (undelivered_ && scope_.undo) scope_.undo();
  record_.op = scope_.op;
  record_.dtype = scope_.dtype;
}

void Call::Refuse(absl::Status status) {
  const Lock lock(mutex_);
  self_ = shared_from_this();
  Fail(std::move(status));
}

void Call::Start(const Method& method, std::optional<int64_t> promised_message_bytes) {
  const Lock lock(mutex_);
  self_ = shared_from_this();
  method_ = &method;
  handler_ = method.make_handler(scope_);
  charge_.emplace(limits_, method, promised_message_bytes);
  upload_credit_ = limits_.upload_timeout;
  if (!method.needs_credentials)
    upload_credit_ = std::min(limits_.upload_timeout, kAnonymousUploadTimeout);

  bool probably_small = charge_->bytes() <= kMiB;
  if (charge_->is_worst_case()) {
    peer_ = PeerHistory::KeyOf(record_.peer);
    probably_small = services_.peers.SentSmall(peer_);
  }
  const auto grant = memory_.Admit(charge_->bytes(), probably_small, [self = self_] {
    self->services_.quick.Post([self] {
      const Lock later(self->mutex_);
      self->Admitted();
    });
  });
  if (!grant.ok()) return Fail(grant.status());
  waiting_since_ = record_.start;
  if (*grant == MemoryAccount::Grant::kNow) Admitted();
}

void Call::Admitted() {
  if (ending_) return;
  record_.queued += Clock::now() - *std::exchange(waiting_since_, std::nullopt);
  admitted_ = true;
  StartOperations();
}

void Call::StartOperations() {
  if (finished_) return;
  if (admitted_ && !ending_ && !reading_since_ && !input_ended_ &&
      unhandled_bytes_ < charge_->read_ahead_bytes()) {
    reading_since_ = Clock::now();
    StartRead(&incoming_);
  }
  if (writing_since_) return;
  if (!outbox_.empty()) {
    writing_since_ = Clock::now();
    record_.sent_bytes += static_cast<int64_t>(outbox_.front().Length());
    finished_ = outbox_.size() == 1 && ending_ && ending_->ok();
    if (finished_) return StartWriteAndFinish(&outbox_.front(), {}, grpc::Status::OK);
    StartWrite(&outbox_.front());
  } else if (ending_) {
    finished_ = true;
    if (const auto delay = RetryDelayOf(*ending_)) {
      context_.AddTrailingMetadata(proto::kRetryPushbackKey, absl::StrCat(delay->count()));
    }
    Finish(proto::ToGrpcStatus(*ending_));
  }
}

void Call::Fail(absl::Status status) {
  if (finished_ || stopped_.exchange(true)) return;
  ending_ = std::move(status);
  memory_.StopWaiting();
  outbox_.resize(writing_since_ ? 1 : 0);
  StartOperations();
}

absl::Status Call::Cancellation() const {
  if (std::chrono::system_clock::now() + kDeadlineSlack >= context_.deadline()) {
    return absl::DeadlineExceededError("the call's deadline passed");
  }
  return absl::CancelledError("the call was cancelled");
}

absl::Status Call::Accept(grpc::ByteBuffer& message) {
  const auto bytes = static_cast<int64_t>(message.Length());
  record_.received_bytes += bytes;
  if (charge_->is_worst_case()) services_.peers.Record(peer_, bytes);
  TENFOLD_RETURN_IF_ERROR(charge_->Settle(bytes, memory_));
  // Bytes buy time, so that a trickle cannot hold memory for ever.
  const std::chrono::nanoseconds bought(bytes * 1'000'000'000 /
                                        limits_.min_upload_bytes_per_second);
  upload_credit_ = std::min<Clock::duration>(upload_credit_ + bought, limits_.upload_timeout);
  if (method_->kind == MethodKind::kDialogue) upload_credit_ = limits_.upload_timeout;
  unhandled_bytes_ += InboxBytes(message);
  inbox_.emplace_back().Swap(&message);
  return absl::OkStatus();
}

void Call::OnReadDone(bool ok) {
  Lock lock(mutex_);
  upload_credit_ -= Clock::now() - *std::exchange(reading_since_, std::nullopt);
  if (ending_) return;
  const bool unary = method_->kind == MethodKind::kUnary;
  input_ended_ = !ok || unary;
  if (ok) {
    if (absl::Status status = Accept(incoming_); !status.ok()) return Fail(std::move(status));
  } else if (context_.IsCancelled()) {
    return Fail(Cancellation());
  } else if (unary) {
    return Fail(InvalidField("message", "the call has no request"));
  }
  Continue(std::move(lock));
}

void Call::OnWriteDone(bool ok) {
  Lock lock(mutex_);
  if (!ok) Fail(Cancellation());
  writing_since_.reset();
  outbox_.pop_front();
  Continue(std::move(lock));
}

void Call::OnCancel() {
  const Lock lock(mutex_);
  Fail(Cancellation());
}

void Call::OnDone() {
  std::shared_ptr<Call> self;  // May be the last owner, so it outlives the lock.
  const Lock lock(mutex_);
  done_ = true;
  // gRPC 1.51 reports an oversize message as the end of the stream, and cancels only afterwards.
  undelivered_ = !ending_->ok() || context_.IsCancelled();
  record_.status = *ending_;
  record_.total = Clock::now() - record_.start;
  if (waiting_since_) record_.queued += Clock::now() - *waiting_since_;
  self.swap(self_);
}

void Call::Tick(Clock::time_point now, Pressure pressure) {
  Lock lock(mutex_);
  if (done_ || method_ == nullptr) return;
  if (writing_since_ && now - *writing_since_ > limits_.reply_timeout) {
    // A status would queue behind the reply that is not being read.
    stopped_ = true;
    ending_ = absl::CancelledError(absl::StrCat("the caller did not read its reply within ",
                                                Seconds(limits_.reply_timeout), " s"));
    outbox_.resize(1);
    return context_.TryCancel();
  }
  if (ending_) return;
  if (waiting_since_ && now - *waiting_since_ > limits_.queue_timeout) {
    return Fail(Overloaded(
        absl::StrCat("no memory came free within ", Seconds(limits_.queue_timeout), " s")));
  }
  if (reading_since_ && now - *reading_since_ > upload_credit_) {
    return Fail(absl::DeadlineExceededError(
        absl::StrCat("the upload stalled: the server waits ", Seconds(limits_.upload_timeout),
                     " s for a message, and needs ", limits_.min_upload_bytes_per_second,
                     " bytes a second overall")));
  }
  // A call that should have been small and is still being read is the likeliest cause.
  const bool suspect = reading_since_ && charge_->expected_message_bytes() <= kSmallMessageBytes;
  if ((pressure == Pressure::kHigh && suspect) ||
      (pressure == Pressure::kCritical && (reading_since_ || !admitted_))) {
    return Fail(Overloaded("it is over its memory limit, and is dropping uploads"));
  }
  if (services_.backend.resources.draining) Continue(std::move(lock));
}

void Call::Continue(Lock lock) {
  StartOperations();
  if (ending_ || std::exchange(processing_, true)) return;
  lock.unlock();
  Process(Step{});
}

// Winds up the last message's steps, and gives the first step of whatever comes next.
std::optional<Step> Call::NextStep() {
  if (ending_) return std::nullopt;
  unhandled_bytes_ -= std::exchange(in_hand_bytes_, 0);
  for (grpc::ByteBuffer& reply : replies_) outbox_.emplace_back().Swap(&reply);
  replies_.clear();

  const bool stays_open =
      method_->kind == MethodKind::kWatch || method_->kind == MethodKind::kDialogue;
  if (phase_ == Phase::kDraining) {
    ending_ = absl::UnavailableError("the server is shutting down");
  } else if (phase_ == Phase::kClosing && method_->kind != MethodKind::kWatch) {
    ending_ = absl::OkStatus();
  } else if (phase_ == Phase::kClosing) {
    phase_ = Phase::kWatching;
    memory_.ShrinkTo(0);  // Its cost is bounded by the number of watches.
  } else if (stays_open && services_.backend.resources.draining) {
    phase_ = Phase::kDraining;
    return Step{.run = [this] { return handler_->Drain(); }};
  } else if (phase_ == Phase::kReceiving && inbox_.empty() && input_ended_) {
    phase_ = Phase::kClosing;
    return Step{.run = [this] { return handler_->Close(); }};
  } else if (const int64_t owed = charge_->owed_bytes(); owed > 0) {
    return Step{.memory = owed, .run = [this] {
                  const Lock lock(mutex_);
                  charge_->Paid();
                  return Step{};
                }};
  } else if (!inbox_.empty() && outbox_.empty()) {  // Unread replies hold back further requests.
    in_hand_bytes_ = InboxBytes(inbox_.front());
    const auto message = std::make_shared<grpc::ByteBuffer>();
    message->Swap(&inbox_.front());
    inbox_.pop_front();
    StartOperations();
    return Step{.run = [this, message] { return handler_->Receive(proto::FromBuffer(*message)); }};
  }
  StartOperations();
  return std::nullopt;
}

void Call::Process(absl::StatusOr<Step> step) {
  for (; step.ok(); step = Run(*step)) {
    if (!step->run) {
      Lock lock(mutex_);
      std::optional<Step> next = NextStep();
      if (!next) return Pause(std::move(lock));
      step = *std::move(next);
    }
    if (step->memory > 0 && !AwaitMemory(*step)) return;
    if (step->lane != Lane::kInline) {
      Workers& workers = step->lane == Lane::kQuick ? services_.quick : services_.bulk;
      return workers.Post([self = shared_from_this(), posted = *std::move(step)]() mutable {
        // The step goes before the call does, and before the next one runs: it may hold a message.
        absl::StatusOr<Step> following = self->Run(std::exchange(posted, {}));
        self->Process(std::move(following));
      });
    }
  }
  Lock lock(mutex_);
  Fail(step.status());
  Pause(std::move(lock));
}

// There is nothing to do for now, or ever.
void Call::Pause(Lock lock) {
  processing_ = false;
  if (!ending_ || !ending_->ok()) return;
  int64_t reply_bytes = 0;
  for (const grpc::ByteBuffer& reply : outbox_) reply_bytes += static_cast<int64_t>(reply.Length());
  lock.unlock();
  // A caller that is slow to read its reply holds nothing else.
  handler_.reset();
  memory_.ShrinkTo(kCallOverheadBytes + reply_bytes);
}

// Whether the step has its memory already. If not, it goes on by itself once it does.
bool Call::AwaitMemory(Step& step) {
  Lock lock(mutex_);
  const int64_t bytes = std::exchange(step.memory, 0);
  const auto resume = [self = shared_from_this(), step] {
    self->services_.quick.Post([self, step] {
      Lock later(self->mutex_);
      if (self->ending_) return;
      self->record_.queued += Clock::now() - *std::exchange(self->waiting_since_, std::nullopt);
      later.unlock();
      self->Process(step);
    });
  };
  const auto grant = ending_ ? absl::CancelledError() : memory_.Grow(bytes, resume);
  if (!grant.ok()) {
    Fail(grant.status());
    Pause(std::move(lock));
    return false;
  }
  if (*grant == MemoryAccount::Grant::kLater) waiting_since_ = Clock::now();
  return *grant == MemoryAccount::Grant::kNow;
}

absl::StatusOr<Step> Call::Run(const Step& step) {
  const Clock::time_point start = Clock::now();
  absl::StatusOr<Step> next;
  try {
    next = scope_.Run(step);
  } catch (const std::bad_alloc&) {
    next = Overloaded("the system refused it memory");
  }
  record_.compute += Clock::now() - start;
  return next;
}

}  // namespace tenfold::server
