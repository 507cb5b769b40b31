#include "server/telemetry/cache_metrics.h"

#include <utility>

#include "tenfold/core/cache/disk.h"

namespace tenfold::server {

void AddCacheMetrics(const cache::Cache& cache, MetricsSnapshot& snapshot) {
  using cache::Cache;
  snapshot.AddGauge("tenfold_cache_limit_bytes", "The most that the cache holds in memory.", {},
                    cache.capacity());
  snapshot.AddGauge("tenfold_cache_room_bytes", "How much of that calls leave it now.", {},
                    cache.room());
  for (size_t kind = 0; kind < cache::kKindNames.size(); ++kind) {
    const Cache::Counts& counts = cache.counts(static_cast<cache::Kind>(kind));
    const MetricsSnapshot::Labels labels = {{"kind", cache::kKindNames[kind]}};
    snapshot.AddGauge("tenfold_cache_bytes", "What the cache holds in memory.", labels,
                      counts.bytes);
    snapshot.AddCounter("tenfold_cache_evictions_total", "Entries that left memory to make room.",
                        labels, counts.evictions);
    for (const auto& [outcome, name] :
         {std::pair{Cache::kHit, "hit"}, std::pair{Cache::kMiss, "miss"},
          std::pair{Cache::kShared, "shared"}}) {
      snapshot.AddCounter("tenfold_cache_lookups_total", "Times that a call looked for an entry.",
                          {labels[0], {"outcome", name}}, counts.by_outcome[outcome]);
    }
  }
  if (cache.disk() == nullptr) return;
  const cache::DiskTier::Usage disk = cache.disk()->usage();
  snapshot.AddGauge("tenfold_cache_disk_limit_bytes", "The most that the cache's directory holds.",
                    {}, cache.disk()->capacity());
  snapshot.AddGauge("tenfold_cache_disk_bytes", "What the cache's directory holds.", {},
                    disk.bytes);
  snapshot.AddCounter("tenfold_cache_disk_reads_total", "Entries that were read from it.", {},
                      disk.reads);
  for (const auto& [count, cause] :
       {std::pair{disk.damaged, "damaged"}, std::pair{disk.failed_writes, "write"}}) {
    snapshot.AddCounter("tenfold_cache_disk_errors_total",
                        "Entries that were damaged, or could not be written.", {{"cause", cause}},
                        count);
  }
}

}  // namespace tenfold::server
