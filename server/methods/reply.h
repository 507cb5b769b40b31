// The forms that a reply takes, what each costs, and the step that runs a job and sends its reply.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>
#include <utility>

#include "server/methods/handler.h"
#include "server/methods/job.h"
#include "tenfold/proto/result.h"

namespace tenfold::server {

enum class ReplyForm : uint8_t { kBytes, kTypedLists, kPieces };

ReplyForm UnaryReplyForm(const v1::ReduceRequest& request);

// The memory that it takes to hold and send `result_bytes` in that form, or an error that names
// `field` if they are over the limit.
absl::StatusOr<int64_t> ReplyBytes(const MethodLimits& limits, int64_t result_bytes, ReplyForm form,
                                   std::string_view field);

// Precondition: the form is not kPieces.
v1::ReduceResponse Encode(proto::Outcome outcome, ReplyForm form, proto::Payloads& payloads);

// An outcome goes in pieces, and any other reply as one message.
absl::Status Send(CallScope& scope, proto::Outcome outcome, const proto::Payloads& payloads = {});

template <typename Reply>
absl::Status Send(CallScope& scope, Reply reply, proto::Payloads payloads = {}) {
  return scope.send({std::make_unique<Reply>(std::move(reply)), std::move(payloads)});
}

// Has the work that is planned from now on tell the caller how far it is, a few times a second.
template <typename Reply>
void ReportProgressAs(CallScope& scope) {
  if (!scope.send_notice) return;
  const auto next_report = std::make_shared<std::atomic<Clock::time_point>>();
  scope.on_progress = [&scope, next_report](int64_t done, int64_t elements) {
    const Clock::time_point now = Clock::now();
    Clock::time_point due = *next_report;
    if (now < due || !next_report->compare_exchange_strong(due, now + Duration(200))) return;
    Reply notice;
    notice.mutable_progress()->set_done(done);
    notice.mutable_progress()->set_elements(elements);
    scope.send_notice(notice);
  };
}

template <typename Reply>
absl::StatusOr<Step> StepFor(CallScope& scope, absl::StatusOr<Job<Reply>> job) {
  TENFOLD_RETURN_IF_ERROR(job.status());
  Step last{job->cost.memory(), job->cost.lane(),
            [&scope, run = std::move(job->run)]() -> absl::StatusOr<Step> {
              proto::Payloads payloads;
              TENFOLD_ASSIGN_OR_RETURN(Reply reply, run(payloads));
              return Done(Send(scope, std::move(reply), std::move(payloads)));
            }};
  if (!job->begin) return last;
  return Step{last.memory, last.lane,
              [last, begin = std::move(job->begin)]() -> absl::StatusOr<Step> {
                TENFOLD_ASSIGN_OR_RETURN(const int64_t more, begin());
                return Step{more, last.lane, last.run};
              }};
}

}  // namespace tenfold::server
