// The one way in for every call, health and reflection included. It checks credentials, starts a
// Call, and when the call is gone records it in the metrics and the log. Thread-safe.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "server/access/tokens.h"
#include "server/telemetry/metrics.h"
#include "server/transport/call.h"

namespace tenfold::server {

class Gate {
 public:
  struct Access {
    const Tokens* tokens = nullptr;  // Null if none is needed.
    bool needs_certificate = false;
  };

  // The arguments must outlive the gate, and the gate must outlive its calls.
  Gate(Backend& backend, Metrics& metrics, Access access);

  // What to register with a gRPC server. Each may be used with only one.
  grpc::CallbackGenericService& service() { return service_; }
  grpc::CallbackGenericService& health_only_service() { return health_only_service_; }

  // Lets every call check its timers.
  void Tick(Pressure pressure);

  // False if there are still calls at `deadline`.
  bool AwaitNoCalls(Clock::time_point deadline);

 private:
  class Service final : public grpc::CallbackGenericService {
   public:
    Service(Gate& gate, bool health_only) : gate_(gate), health_only_(health_only) {}
    grpc::ServerGenericBidiReactor* CreateReactor(
        grpc::GenericCallbackServerContext* context) override {
      return gate_.Enter(*context, health_only_);
    }

   private:
    Gate& gate_;
    bool health_only_;
  };

  // The health port counts its calls apart, so that nothing on the main port can fail a probe.
  using Tally = std::pair<const Method*, bool>;

  struct Entry {
    Tally tally;
    CallRecord record;
    std::weak_ptr<Call> call;
  };

  Call* Enter(grpc::GenericCallbackServerContext& context, bool health_only);
  void Leave(std::list<Entry>::iterator entry);
  [[nodiscard]] absl::Status CheckCredentials(
      const grpc::GenericCallbackServerContext& context) const;
  [[nodiscard]] absl::Status Check(const grpc::GenericCallbackServerContext& context,
                                   const Method* method, int64_t calls_of_method) const;
  std::string RequestIdFor(const grpc::GenericCallbackServerContext& context);

  Backend& backend_;
  Metrics& metrics_;
  const Access access_;
  const std::string id_prefix_ = RandomHex(4) + "-";
  std::atomic<uint64_t> next_id_ = 1;
  Service service_{*this, false};
  Service health_only_service_{*this, true};

  std::mutex mutex_;
  std::condition_variable emptied_;
  std::list<Entry> entries_;
  std::map<Tally, int64_t> calls_by_method_;

  Workers quick_;
  Workers bulk_;
  CallServices services_;
};

}  // namespace tenfold::server
