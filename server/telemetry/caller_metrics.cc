#include "server/telemetry/caller_metrics.h"

#include <set>
#include <utility>

namespace tenfold::server {
namespace {

prometheus::Family<prometheus::Counter>& CountersIn(prometheus::Registry& registry,
                                                    const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

}  // namespace

CallerMetrics::CallerMetrics(prometheus::Registry& registry,
                             prometheus::Histogram::BucketBoundaries seconds)
    : buckets_(std::move(seconds)),
      durations_(prometheus::BuildHistogram()
                     .Name("tenfold_caller_call_duration_seconds")
                     .Help("Time from the headers of a caller's call to its end.")
                     .Register(registry)),
      calls_(
          CountersIn(registry, "tenfold_caller_calls_total", "A caller's calls that have ended.")),
      seconds_(CountersIn(registry, "tenfold_caller_seconds_total", "Where their time went.")),
      bytes_(CountersIn(registry, "tenfold_caller_bytes_total",
                        "Bytes of their requests, of their replies, and from storage.")),
      limited_(CountersIn(registry, "tenfold_caller_limited_total",
                          "Calls that waited or were refused at the caller's own limit.")) {}

CallerMetrics::Series& CallerMetrics::SeriesOf(const std::string& name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  const auto add = [&](Counters& family, const char* label, const char* value) -> Counter& {
    return family.Add({{"caller", name}, {label, value}});
  };
  const Series series{durations_.Add({{"caller", name}}, buckets_),
                      add(seconds_, "phase", "queued"),
                      add(seconds_, "phase", "storage"),
                      add(seconds_, "phase", "compute"),
                      add(bytes_, "kind", "received"),
                      add(bytes_, "kind", "sent"),
                      add(bytes_, "kind", "storage"),
                      limited_.Add({{"caller", name}})};
  return by_name_.emplace(name, series).first->second;
}

void CallerMetrics::CallEnded(const CallRecord& record) {
  const std::string name = record.caller_name();
  const absl::StatusCode code = record.status.code();
  Lock lock(mutex_);
  Series& series = SeriesOf(name);
  Counter*& calls = series.calls[code];
  if (calls == nullptr) {
    calls = &calls_.Add({{"caller", name}, {"status", absl::StatusCodeToString(code)}});
  }
  lock.unlock();
  calls->Increment();
  series.duration.Observe(Seconds(record.total));
  series.queued_seconds.Increment(Seconds(record.queued));
  series.storage_seconds.Increment(Seconds(record.work.storage.waited));
  series.compute_seconds.Increment(Seconds(record.work.compute));
  series.received_bytes.Increment(record.received_bytes);
  series.sent_bytes.Increment(record.sent_bytes);
  series.storage_bytes.Increment(record.work.storage.bytes);
  if (record.met_quota) series.limited.Increment();
}

void CallerMetrics::AddLevels(const Backend& backend, const Tokens& tokens,
                              MetricsSnapshot& snapshot) {
  std::set<std::string> seen = {""};
  for (const std::shared_ptr<const Caller>& caller : tokens.callers()) {
    if (!seen.insert(caller->name).second) continue;
    const MetricsSnapshot::Labels labels = {{"caller", caller->name}};
    const MemoryBudget::Holdings held = backend.budget.HoldingsOf(caller->name);
    snapshot.AddGauge("tenfold_caller_calls_running", "A caller's calls that have been admitted.",
                      labels, held.calls);
    snapshot.AddGauge("tenfold_caller_calls_limit", "The most of those.", labels,
                      caller->quota.calls);
    snapshot.AddGauge("tenfold_caller_memory_used_bytes", "Memory charged to a caller's calls.",
                      labels, held.bytes);
    snapshot.AddGauge("tenfold_caller_memory_limit_bytes", "The most of that.", labels,
                      caller->limits.memory_bytes);
    snapshot.AddGauge("tenfold_caller_stored_bytes", "A caller's bytes in the store.", labels,
                      backend.resources.store.BytesOf(caller->name));
    snapshot.AddGauge("tenfold_caller_store_limit_bytes", "The most of those.", labels,
                      caller->limits.store_bytes);
  }
}

}  // namespace tenfold::server
