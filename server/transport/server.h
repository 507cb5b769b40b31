// A running Tenfold server: its ports, threads and state.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/admission/options.h"

namespace tenfold::server {

struct Backend;

// Gives the process's real use of memory, having first freed what it can if that is over `limit`.
using MemoryProbe = std::function<int64_t(int64_t limit)>;

class Server {
 public:
  // Returns once it is serving. With a probe, it drops uploads while real memory is over the limit.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options,
                                                       MemoryProbe probe = {});

  // Cancels the calls that are left.
  ~Server();

  // HOST:PORT as bound; empty for a port that is off.
  [[nodiscard]] const std::string& address() const;
  [[nodiscard]] const std::string& metrics_address() const;
  [[nodiscard]] const std::string& health_address() const;

  [[nodiscard]] Backend& backend();

  // Refuses new calls with UNAVAILABLE and waits for the others, up to the drain timeout, then
  // closes the gRPC ports. False if it had to cancel any. One thread at a time may call it.
  bool Drain();

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);
  std::unique_ptr<Parts> parts_;
};

}  // namespace tenfold::server
