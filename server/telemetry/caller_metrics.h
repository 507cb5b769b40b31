// The metrics of each caller. Names come from the token file, so their number is the operator's to
// choose. Thread-safe.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <map>
#include <string>

#include "server/access/tokens.h"
#include "server/admission/backend.h"
#include "server/telemetry/call_record.h"
#include "server/telemetry/snapshot.h"
#include "tenfold/core/tensor/mutex.h"

namespace tenfold::server {

class CallerMetrics {
 public:
  // The registry must outlive it.
  CallerMetrics(prometheus::Registry& registry, prometheus::Histogram::BucketBoundaries seconds);

  // Precondition: the record has a caller.
  void CallEnded(const CallRecord& record);

  // What each named caller holds now, and its limits.
  static void AddLevels(const Backend& backend, const Tokens& tokens, MetricsSnapshot& snapshot);

 private:
  using Counter = prometheus::Counter;
  using Counters = prometheus::Family<Counter>;
  struct Series {
    prometheus::Histogram& duration;
    Counter& queued_seconds;
    Counter& storage_seconds;
    Counter& compute_seconds;
    Counter& received_bytes;
    Counter& sent_bytes;
    Counter& storage_bytes;
    Counter& limited;
    std::map<absl::StatusCode, Counter*> calls = {};
  };

  Series& SeriesOf(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const prometheus::Histogram::BucketBoundaries buckets_;
  prometheus::Family<prometheus::Histogram>& durations_;
  Counters& calls_;
  Counters& seconds_;
  Counters& bytes_;
  Counters& limited_;
  Mutex mutex_;
  std::map<std::string, Series> by_name_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tenfold::server
