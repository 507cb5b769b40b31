// The one way in for every gRPC call, health and reflection included. It takes the call through the
// Reception, starts a Call, and keeps track of it until it is gone. Thread-safe.
#pragma once

#include <list>
#include <map>
#include <set>

#include "server/transport/call.h"
#include "server/transport/reception.h"

namespace tenfold::server {

class Gate {
 public:
  // The arguments must outlive it.
  Gate(Backend& backend, Reception& reception);
  // Waits for the calls, so the ports must be closed first.
  ~Gate();

  Call* Enter(grpc::GenericCallbackServerContext& context, bool health_only);

  // Counts `seconds` against every call's timers. Gives whether any call lacks memory.
  bool Tick(double seconds, Pressure pressure);

  // HTTP's calls share them.
  [[nodiscard]] CallServices& services() { return services_; }

  // False if there are still calls after `patience`.
  bool AwaitNoCalls(Duration patience);

  // gRPC's names for the peers that have a call open, other than health.
  std::set<std::string> BusyPeers();

 private:
  // The health port counts its calls apart, so that nothing on the main port can fail a probe.
  using Tally = std::pair<const Method*, bool>;

  struct Entry {
    Tally tally;
    CallRecord record;
    std::weak_ptr<Call> call;
  };

  void Leave(std::list<Entry>::iterator entry);
  [[nodiscard]] absl::Status Check(const grpc::GenericCallbackServerContext& context,
                                   const Method& method, int64_t calls_of_method) const;

  Reception& reception_;

  Mutex mutex_;
  std::condition_variable emptied_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::map<Tally, int64_t> calls_by_method_ ABSL_GUARDED_BY(mutex_);
  CallServices services_;
};

}  // namespace tenfold::server
