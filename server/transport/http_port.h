// An HTTP server on one address: libevent's, on a thread of its own. Thread-safe, apart from Listen
// and Close.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "server/access/address.h"
#include "server/access/tls.h"
#include "server/transport/call.h"
#include "server/transport/reception.h"

namespace tenfold::server {

class Mailbox;

class HttpPort {
 public:
  // The arguments must outlive it.
  HttpPort(CallServices& services, Reception& reception, const Certificates& certificates);
  ~HttpPort();

  absl::Status Listen(const Options& options, Address address);

  // Counts `seconds` against every connection's timers.
  void Tick(double seconds, bool others_wait);

  // False if there are still calls at the deadline.
  bool AwaitNoCalls(Clock::time_point deadline);
  // Cancels the calls that are left, and waits for their steps to stop.
  void Close();

  // As bound; empty before Listen.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  class Loop;

  CallServices& services_;
  Reception& reception_;
  const Certificates& certificates_;
  const std::shared_ptr<Mailbox> mailbox_;
  std::string address_;
  std::unique_ptr<Loop> loop_;
  std::atomic<bool> is_open_ = false;
};

}  // namespace tenfold::server
