#include "server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <map>
#include <tuple>
#include <utility>

#include "server/access/address.h"
#include "server/catalog/catalog.h"
#include "server/methods/machine.h"
#include "server/telemetry/cache_metrics.h"
#include "server/telemetry/caller_metrics.h"
#include "server/telemetry/storage_metrics.h"
#include "tenfold/core/simd/target.h"
#include "tenfold/core/tensor/retry.h"

namespace tenfold::server {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;

const Histogram::BucketBoundaries kSecondsBuckets = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                                     0.01,   0.02,    0.05,   0.1,   0.25,   0.5,
                                                     1,      2.5,     5,      10,    30,     120};

}  // namespace

struct Metrics::Series final : prometheus::Collectable {
  struct OfMethod {
    Counter& received;
    Counter& sent;
    Histogram& total;
    Histogram& queued;
    Histogram& storage;
    Histogram& compute;
  };

  Series(const Backend& source, const Tokens& known, const MountWatch& watch)
      : backend(source), tokens(known), mounts(watch) {
    auto& received = Counters("tenfold_received_bytes_total", "Bytes of request messages.");
    auto& sent = Counters("tenfold_sent_bytes_total", "Bytes of reply messages.");
    auto& total =
        Histograms("tenfold_call_duration_seconds", "Time from a call's headers to its end.");
    auto& queued = Histograms("tenfold_queue_duration_seconds",
                              "Time that a call waited for memory or a thread.");
    auto& storage = Histograms("tenfold_storage_wait_duration_seconds",
                               "Time that a call did nothing but wait for storage.");
    auto& compute = Histograms("tenfold_compute_duration_seconds", "Time spent working on a call.");
    const auto add_method = [&](std::string_view name) {
      const prometheus::Labels labels = {{"method", std::string(name)}};
      methods.emplace(
          name, OfMethod{received.Add(labels), sent.Add(labels), total.Add(labels, kSecondsBuckets),
                         queued.Add(labels, kSecondsBuckets), storage.Add(labels, kSecondsBuckets),
                         compute.Add(labels, kSecondsBuckets)});
    };
    for (const Method& method : AllMethods()) add_method(method.name);
    add_method(kHttpMethodName);
    add_method(CallRecord().method);

    Level("tenfold_build_info", "Always 1; the labels describe the server.",
          {{"version", TENFOLD_VERSION}, {"simd_target", SimdTarget()}})
        .Set(1);
    Level("tenfold_threads", "Threads that compute.").Set(backend.resources.pool.threads());
    Level("tenfold_memory_limit_bytes", "The memory limit.").Set(backend.limits.memory_bytes);
    Level("tenfold_store_limit_bytes", "The most that the store holds.")
        .Set(backend.limits.store_bytes);
    Level("tenfold_start_time_seconds", "When the server started, in Unix time.")
        .SetToCurrentTime();
  }

  Family<Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Family<Histogram>& Histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }
  Gauge& Level(const char* name, const char* help, const prometheus::Labels& labels = {}) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels);
  }

  // Levels are read when they are scraped, so calls pay nothing for them.
  std::vector<prometheus::MetricFamily> Collect() const override {
    const Lock lock(collect_mutex);
    const MemoryBudget::Usage memory = backend.budget.usage();
    const TensorStore::Usage store = backend.resources.store.usage();
    queued_calls.Set(memory.queued_calls);
    used_bytes.Set(memory.call_bytes + memory.stored_bytes);
    resident_bytes.Set(ResidentBytes());
    stored_tensors.Set(store.tensors);
    stored_bytes.Set(store.bytes);
    expired.Increment(store.expired - expired.Value());
    draining.Set(backend.resources.draining ? 1 : 0);
    MetricsSnapshot snapshot{registry.Collect()};
    AddStorageMetrics(mounts, snapshot);
    if (backend.cache != nullptr) AddCacheMetrics(*backend.cache, snapshot);
    CallerMetrics::AddLevels(backend, tokens, snapshot);
    return std::move(snapshot.families);
  }

  // Family::Add builds and checks its labels each time.
  Counter& CallsLike(const CallRecord& record) {
    const Lock lock(calls_mutex);
    Counter*& counter =
        calls_by_labels[{record.method, record.op, record.dtype, record.status.code()}];
    if (counter == nullptr) {
      counter = &calls.Add({{"method", std::string(record.method)},
                            {"op", std::string(record.op)},
                            {"dtype", std::string(record.dtype)},
                            {"status", absl::StatusCodeToString(record.status.code())}});
    }
    return *counter;
  }

  const Backend& backend;
  const Tokens& tokens;
  const MountWatch& mounts;
  prometheus::Registry registry;
  CallerMetrics callers{registry, kSecondsBuckets};
  std::map<std::string_view, OfMethod> methods;
  mutable Mutex collect_mutex;
  Mutex calls_mutex;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view, absl::StatusCode>,
           Counter*>
      calls_by_labels ABSL_GUARDED_BY(calls_mutex);

  Family<Counter>& calls = Counters("tenfold_calls_total", "Calls that have ended.");
  Counter& overloads =
      Counters("tenfold_overload_refusals_total", "Calls refused with a retry hint.").Add({});
  Counter& expired =
      Counters("tenfold_store_expired_total", "Stored tensors dropped for being idle.").Add({});
  Counter& reload_failures = Counters("tenfold_credential_reload_failures_total",
                                      "Times that a certificate or token file could not be used.")
                                 .Add({});
  Gauge& in_flight =
      Level("tenfold_calls_in_flight", "Calls that have not ended, queued ones included.");
  Gauge& queued_calls = Level("tenfold_calls_queued", "Calls that are waiting for memory.");
  Gauge& used_bytes =
      Level("tenfold_memory_used_bytes", "Memory charged to calls and stored tensors.");
  Gauge& resident_bytes = Level("tenfold_memory_resident_bytes", "Memory in RAM, apart from code.");
  Gauge& stored_tensors = Level("tenfold_stored_tensors", "Tensors in the store.");
  Gauge& stored_bytes = Level("tenfold_stored_bytes", "Bytes in the store, uploads included.");
  Gauge& draining = Level("tenfold_draining", "1 while the server is shutting down.");
};

Metrics::Metrics(const Backend& backend, const Tokens& tokens, const MountWatch& mounts)
    : series_(std::make_shared<Series>(backend, tokens, mounts)) {}
Metrics::~Metrics() = default;

absl::StatusOr<std::string> Metrics::Listen(const std::string& host_and_port) {
  constexpr char kFlag[] = "--metrics-listen";
  if (host_and_port.starts_with("unix:")) return InvalidField(kFlag, "it takes HOST:PORT or off");
  TENFOLD_ASSIGN_OR_RETURN(Address address, ResolveAddress(host_and_port, kFlag));
  try {
    // Each open connection occupies a thread, so idle ones must not last.
    endpoint_ = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", address.ToString(), "num_threads", "8", "request_timeout_ms", "2000"});
  } catch (const std::exception&) {
    return CannotListen(kFlag, address);
  }
  endpoint_->RegisterCollectable(series_);
  address.port = endpoint_->GetListeningPorts().at(0);
  return address.ToString();
}

void Metrics::CallStarted() { series_->in_flight.Increment(); }

void Metrics::CallEnded(const CallRecord& record) {
  const Series::OfMethod& method = series_->methods.at(record.method);
  method.received.Increment(record.received_bytes);
  method.sent.Increment(record.sent_bytes);
  method.total.Observe(Seconds(record.total));
  if (record.work.storage.requests > 0) method.storage.Observe(Seconds(record.work.storage.waited));
  method.compute.Observe(Seconds(record.work.compute));
  series_->CallsLike(record).Increment();
  // A caller at its own limit says nothing about the server's load.
  if (!record.met_quota) {
    method.queued.Observe(Seconds(record.queued));
    if (RetryDelayOf(record.status)) series_->overloads.Increment();
  }
  if (record.caller != nullptr) series_->callers.CallEnded(record);
  series_->in_flight.Decrement();
}

void Metrics::ReloadFailed() { series_->reload_failures.Increment(); }

}  // namespace tenfold::server
