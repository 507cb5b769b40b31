// The metrics of each mount. Thread-safe.
#pragma once

#include "server/telemetry/mount_watch.h"
#include "server/telemetry/snapshot.h"

namespace tenfold::server {

void AddStorageMetrics(const MountWatch& mounts, MetricsSnapshot& snapshot);

}  // namespace tenfold::server
