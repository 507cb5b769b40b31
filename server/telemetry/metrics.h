// Every metric, and the HTTP endpoint that serves them. docs/operations.md lists them. Thread-safe.
#pragma once

#include <memory>

#include "server/admission/backend.h"
#include "server/telemetry/call_record.h"

namespace prometheus {
class Exposer;
}

namespace tenfold::server {

class MountWatch;
class Tokens;

class Metrics {
 public:
  // The arguments must outlive it.
  Metrics(const Backend& backend, const Tokens& tokens, const MountWatch& mounts);
  ~Metrics();

  // Serves /metrics until destruction, and gives the address as bound.
  absl::StatusOr<std::string> Listen(const std::string& host_and_port);

  void CallStarted();
  void CallEnded(const CallRecord& record);
  void ReloadFailed();

 private:
  struct Series;
  std::shared_ptr<Series> series_;
  std::unique_ptr<prometheus::Exposer> endpoint_;
};

}  // namespace tenfold::server
