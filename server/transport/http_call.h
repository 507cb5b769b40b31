// One HTTP request. It drives an Exchange as Call drives a Handler: it waits for memory before each
// step, and runs steps on the lane they ask for. It lives on the event loop's thread.
#pragma once

#include <atomic>
#include <memory>

#include "server/transport/call.h"
#include "server/transport/mailbox.h"
#include "server/web/exchange.h"

namespace tenfold::server {

class HttpCall : public std::enable_shared_from_this<HttpCall> {
 public:
  using Finish = std::function<void(absl::StatusOr<web::Body>)>;

  HttpCall(CallServices& services, std::shared_ptr<Mailbox> loop, CallRecord record);

  // `finish` is called once, unless Abandon is first. Precondition: the record has its caller.
  void Start(web::Query query, Finish finish);
  // The caller is gone, or is to be. A running step stops at its next check.
  void Abandon(const absl::Status& why);

  // These count `seconds` against its timers: while it works, and while its reply is being read.
  // The second gives an error if the caller is too slow.
  void Tick(double seconds);
  absl::Status TickDelivery(double seconds, int64_t delivered_bytes, bool others_wait);

  [[nodiscard]] CallRecord& record() { return record_; }

 private:
  void Continue(absl::StatusOr<Step> step, Need need = Need::kGrow);
  void Dispatch(Step step);
  // On the step's own thread.
  absl::StatusOr<Step> Run(const Step& step);
  void End(absl::Status status);
  void StopWaiting();

  CallServices& services_;
  const std::shared_ptr<Mailbox> loop_;
  CallRecord record_;
  MemoryAccount memory_;  // Destroyed after all that it pays for.
  Pace pace_;
  std::atomic<bool> stopped_ = false;
  Finish finish_;

  // Only the thread that is running a step touches these.
  std::unique_ptr<web::Exchange> exchange_;
  Work work_;

  Step waiting_;  // For memory.
  Clock::time_point waiting_since_;
  double waited_seconds_ = 0;
};

}  // namespace tenfold::server
