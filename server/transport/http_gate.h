// The one way in for every HTTP request. It takes the request through the origin policy and the
// Reception, starts an HttpCall, and gives the reply its headers. It lives on the event loop's
// thread.
#pragma once

#include <condition_variable>

#include "server/transport/http_connection.h"
#include "server/transport/reception.h"
#include "server/web/origins.h"

namespace tenfold::server {

class HttpGate {
 public:
  // The services and the reception must outlive it, and it its calls.
  HttpGate(CallServices& services, Reception& reception, web::OriginPolicy policy,
           std::shared_ptr<Mailbox> loop)
      : services_(services),
        reception_(reception),
        policy_(std::move(policy)),
        loop_(std::move(loop)) {}

  void Enter(evhttp_request* request, HttpConnection& connection);

  // For any thread. False if there are still calls at the deadline.
  bool AwaitNoCalls(Clock::time_point deadline);

 private:
  std::shared_ptr<HttpCall> NewCall(CallRecord record);
  void Reply(evhttp_request* request, HttpConnection& connection, CallRecord& record,
             absl::StatusOr<web::Body> outcome) const;

  CallServices& services_;
  Reception& reception_;
  const web::OriginPolicy policy_;
  const std::shared_ptr<Mailbox> loop_;

  Mutex mutex_;
  std::condition_variable emptied_;
  int64_t calls_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tenfold::server
