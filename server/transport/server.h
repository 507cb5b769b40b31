// A running Tenfold server: its ports, threads and state. Thread-safe, apart from Drain.
#pragma once

#include "server/access/tls.h"
#include "server/telemetry/mount_watch.h"
#include "server/transport/http_port.h"
#include "server/transport/port.h"

namespace tenfold::server {

// How a server observes its process.
struct Sensors {
  // Gives the real use of memory, having first freed what it can if that is over `limit`. With it,
  // the server drops uploads while that is over the limit.
  std::function<int64_t(int64_t limit)> memory;
  // For the timers of calls and of stored tensors.
  std::function<Clock::time_point()> now = Clock::now;
};

// Destruction cancels the calls that are left.
class Server {
 public:
  // Returns once it is serving.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options,
                                                       Sensors sensors = {});

  // As bound; empty for a port that is off.
  [[nodiscard]] const std::string& address() const { return main_.address(); }
  [[nodiscard]] const std::string& metrics_address() const { return metrics_address_; }
  [[nodiscard]] const std::string& health_address() const { return health_.address(); }
  [[nodiscard]] const std::string& http_address() const { return http_.address(); }

  [[nodiscard]] Backend& backend() { return *backend_; }

  // Reads the sensors and acts on them. The server calls it every 20 ms.
  void Tick();

  // Refuses new calls with UNAVAILABLE and waits for the others, up to the drain timeout, then
  // closes the gRPC and HTTP ports. False if it had to cancel any.
  bool Drain();

 private:
  Server(const Options& options, std::unique_ptr<Backend> backend, Sensors sensors);

  absl::Status LoadCredentials(const Options& options);
  void ReportReload(const char* what, const absl::StatusOr<bool>& changed, absl::Status& last);
  absl::Status OpenPorts(const Options& options, const Address& address);

  const std::unique_ptr<Backend> backend_;
  const Sensors sensors_;
  Tokens tokens_;
  MountWatch mounts_;
  Metrics metrics_;
  std::string metrics_address_;
  Certificates certificates_;
  Reception reception_;
  Gate gate_;
  Port main_{gate_, false};
  Port health_{gate_, true};
  HttpPort http_{gate_.services(), reception_, certificates_};

  Mutex tick_mutex_;
  Clock::time_point last_tick_ ABSL_GUARDED_BY(tick_mutex_) = sensors_.now();
  Pressure pressure_ ABSL_GUARDED_BY(tick_mutex_) = Pressure::kNone;
  std::jthread reloader_;
  std::jthread ticker_;
};

}  // namespace tenfold::server
