#include "server/telemetry/storage_metrics.h"

#include <limits>
#include <utility>

namespace tenfold::server {
namespace {

prometheus::ClientMetric::Histogram LatencyOf(const StoreTally& tally) {
  prometheus::ClientMetric::Histogram histogram;
  histogram.sample_sum = static_cast<double>(tally.nanoseconds) * 1e-9;
  for (size_t bin = 0; bin < tally.by_time.size(); ++bin) {
    histogram.sample_count += tally.by_time[bin];
    const bool is_last = bin == StoreTally::kBoundsInSeconds.size();
    histogram.bucket.push_back(
        {histogram.sample_count,
         is_last ? std::numeric_limits<double>::infinity() : StoreTally::kBoundsInSeconds[bin]});
  }
  return histogram;
}

}  // namespace

void AddStorageMetrics(const MountWatch& mounts, MetricsSnapshot& snapshot) {
  for (const auto& [mount, is_up] : mounts.readings()) {
    const StoreTally& tally = *mount->tally;
    const MetricsSnapshot::Labels labels = {{"mount", mount->name}};
    snapshot.AddGauge("tenfold_mount_up", "1 if the mount passed its last check.", labels,
                      is_up ? 1 : 0);
    for (const auto& [outcome, name] :
         {std::pair{StoreTally::kAnswered, "answered"}, std::pair{StoreTally::kDenied, "denied"},
          std::pair{StoreTally::kFailed, "failed"}}) {
      snapshot.AddCounter("tenfold_storage_requests_total", "Requests to storage, and retries.",
                          {labels[0], {"outcome", name}}, tally.by_outcome[outcome]);
    }
    snapshot.AddCounter("tenfold_storage_read_bytes_total", "Bytes that those requests brought.",
                        labels, tally.bytes);
    snapshot.AddCounter("tenfold_storage_renewal_failures_total",
                        "Times that the mount's credentials could not be fetched.", labels,
                        tally.failed_renewals);
    snapshot
        .Add(prometheus::MetricType::Histogram, "tenfold_storage_request_duration_seconds",
             "Time from a request to storage to the end of its answer.", labels)
        .histogram = LatencyOf(tally);
  }
}

}  // namespace tenfold::server
