// Every metric, and the HTTP endpoint that serves them. docs/operations.md lists them. Thread-safe.
#pragma once

#include <memory>

#include "server/access/address.h"
#include "server/admission/backend.h"
#include "server/telemetry/call_record.h"

namespace tenfold::server {

class Metrics {
 public:
  // The backend must outlive it.
  explicit Metrics(const Backend& backend);
  ~Metrics();

  // Serves /metrics until destruction, and gives the port.
  absl::StatusOr<int> Listen(const Address& address);

  void CallStarted();
  void CallEnded(const CallRecord& record);
  void ReloadFailed();

 private:
  struct Series;
  struct Endpoint;
  std::shared_ptr<Series> series_;
  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace tenfold::server
