// The series of the cache, in memory and on disk.
#pragma once

#include "server/telemetry/snapshot.h"
#include "tenfold/core/cache/cache.h"

namespace tenfold::server {

void AddCacheMetrics(const cache::Cache& cache, MetricsSnapshot& snapshot);

}  // namespace tenfold::server
