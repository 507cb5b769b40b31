#include "server/transport/http_call.h"

#include <utility>

#include "tenfold/core/tensor/retry.h"

namespace tenfold::server {
namespace {

constexpr Method kHttpRequest = {.kind = MethodKind::kUnary, .needs_credentials = true};

}  // namespace

HttpCall::HttpCall(CallServices& services, std::shared_ptr<Mailbox> loop, CallRecord record)
    : services_(services),
      loop_(std::move(loop)),
      record_(std::move(record)),
      memory_(services.backend.budget, record_.caller.get()),
      pace_(services.backend.limits, kHttpRequest) {}

void HttpCall::Start(web::Query query, Finish finish) {
  finish_ = std::move(finish);
  record_.op = query.op;
  exchange_ = std::make_unique<web::Exchange>(
      std::move(query), services_.backend.resources, memory_, *record_.caller,
      [this] { return stopped_ ? absl::CancelledError() : absl::OkStatus(); });
  Step first = exchange_->FirstStep();
  first.memory = kCallOverheadBytes + kSmallMessageBytes;
  Continue(std::move(first), Need::kAdmitSmall);
}

void HttpCall::Continue(absl::StatusOr<Step> step, Need need) {
  record_.work = work_;
  if (stopped_) return;
  if (!step.ok() || !step->run) return End(step.status());
  // Whichever thread frees the memory calls this, perhaps after the call has gone.
  const auto granted = [loop = loop_, call = weak_from_this()] {
    loop->Post([call] {
      const std::shared_ptr<HttpCall> self = call.lock();
      if (self == nullptr || !self->waiting_.run) return;
      Step waited = self->waiting_;
      self->StopWaiting();
      self->Dispatch(std::move(waited));
    });
  };
  const absl::StatusOr<bool> has_memory =
      step->memory == 0 ? true : memory_.Request(step->memory, need, granted);
  if (!has_memory.ok()) return End(has_memory.status());
  if (*has_memory) return Dispatch(*std::move(step));
  waiting_ = *std::move(step);
  waiting_since_ = Clock::now();
  waited_seconds_ = 0;
}

void HttpCall::Dispatch(Step step) {
  if (step.lane == Lane::kInline) return Continue(Run(step));
  const bool is_quick = step.lane == Lane::kQuick;
  auto run = [self = shared_from_this(), loop = loop_, posted = std::move(step),
              since = Clock::now()]() mutable {
    const Clock::duration queued = Clock::now() - since;
    absl::StatusOr<Step> next = self->Run(std::exchange(posted, {}));
    // The loop's thread must be the last to own the call.
    loop->Post([call = std::move(self), queued, next = std::move(next)]() mutable {
      call->record_.queued += queued;
      call->Continue(std::exchange(next, Step()));
    });
  };
  is_quick ? services_.quick.Post(std::move(run)) : services_.bulk.Post(std::move(run));
}

absl::StatusOr<Step> HttpCall::Run(const Step& step) {
  absl::StatusOr<Step> next;
  try {
    next = exchange_->Run(step);
  } catch (const std::bad_alloc&) {
    next = Overloaded("the system refused it memory");
  }
  work_ = exchange_->work();
  return next;
}

void HttpCall::StopWaiting() {
  if (!waiting_.run) return;
  memory_.StopWaiting();
  record_.queued += Clock::now() - waiting_since_;
  waiting_ = {};
}

void HttpCall::End(absl::Status status) {
  StopWaiting();
  stopped_ = true;
  record_.met_quota = memory_.met_quota();
  if (RetryDelayOf(status) && !memory_.met_quota()) services_.has_refused = true;
  absl::StatusOr<web::Body> outcome = exchange_->TakeBody();
  if (!status.ok()) outcome = std::move(status);
  exchange_.reset();
  // A caller that is slow to read its reply holds nothing else.
  memory_.ShrinkTo(outcome.ok() ? kCallOverheadBytes + outcome->size() : 0);
  std::exchange(finish_, nullptr)(std::move(outcome));
}

void HttpCall::Abandon(const absl::Status& why) {
  StopWaiting();
  stopped_ = true;
  record_.met_quota = memory_.met_quota();
  record_.status.Update(why);
}

void HttpCall::Tick(double seconds) {
  const double most = Seconds(services_.backend.limits.queue_timeout);
  waited_seconds_ += seconds;
  if (waiting_.run && waited_seconds_ > most) End(memory_.WaitedTooLong(most));
}

absl::Status HttpCall::TickDelivery(double seconds, int64_t delivered_bytes, bool others_wait) {
  if (delivered_bytes > 0) pace_.Delivered(delivered_bytes);
  TENFOLD_RETURN_IF_ERROR(pace_.AwaitDelivery(seconds));
  return pace_.Hold(seconds, memory_.held(), others_wait);
}

}  // namespace tenfold::server
