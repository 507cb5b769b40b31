groups:
  - name: tenfold
    rules:
      - alert: TenfoldDown
        expr: up{job="tenfold"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape the server.

      # A target that leaves service discovery has no `up` at all.
      - alert: TenfoldAbsent
        expr: absent(up{job="tenfold"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus knows of no server to scrape.

      - alert: TenfoldTargetVanished
        expr: count(up{job="tenfold"}) < count(up{job="tenfold"} offset 30m)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: There are fewer servers than half an hour ago.

      - alert: TenfoldMountDown
        expr: tenfold_mount_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A mount is out of reach, or refuses its credentials. The log's mount_failed says why.

      - alert: TenfoldStorageErrors
        expr: |
          sum by (instance, mount) (rate(tenfold_storage_requests_total{outcome="failed"}[5m]))
            / sum by (instance, mount) (rate(tenfold_storage_requests_total[5m])) > 0.05
          or
          sum by (instance, mount) (rate(tenfold_storage_requests_total{outcome="denied"}[5m]))
            / sum by (instance, mount) (rate(tenfold_storage_requests_total[5m])) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of a mount's requests fail, or over half are denied.

      - alert: TenfoldStorageSlow
        expr: |
          histogram_quantile(0.9, sum by (instance, mount, le) (rate(tenfold_storage_request_duration_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One in ten of a mount's requests takes over 2.5 seconds.

      - alert: TenfoldRenewalFailing
        expr: increase(tenfold_storage_renewal_failures_total[2m]) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A mount cannot renew its credentials, and will fail when they expire.

      - alert: TenfoldCallerAtLimit
        expr: |
          sum by (instance, caller) (rate(tenfold_caller_limited_total[5m]))
            / sum by (instance, caller) (rate(tenfold_caller_calls_total[5m])) > 0.25
        for: 15m
        labels: { severity: info }
        annotations:
          summary: Over a quarter of a caller's calls wait or are refused at its own limits.

      - alert: TenfoldCallerStoreNearlyFull
        expr: tenfold_caller_stored_bytes / tenfold_caller_store_limit_bytes > 0.9
        for: 10m
        labels: { severity: info }
        annotations:
          summary: A caller has stored over 90% of what it may.

      - alert: TenfoldInternalErrors
        expr: sum by (instance) (rate(tenfold_calls_total{status=~"INTERNAL|UNKNOWN|DATA_LOSS"}[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Calls fail through no fault of the caller. The log has each one.

      - alert: TenfoldOverloaded
        expr: |
          sum by (instance) (rate(tenfold_overload_refusals_total[5m]))
            / sum by (instance) (rate(tenfold_calls_total{method!~"Health.*"}[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of calls are refused for load. Add replicas or memory.

      - alert: TenfoldCallsWait
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(tenfold_queue_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One call in a hundred waits over a second for memory or a thread.

      - alert: TenfoldStoreNearlyFull
        expr: tenfold_stored_bytes / tenfold_store_limit_bytes > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The store is over 90% full, and a full store refuses new tensors.

      - alert: TenfoldCacheDiskFailing
        expr: increase(tenfold_cache_disk_errors_total[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The cache's directory keeps failing, so calls read again what it should hold.

      - alert: TenfoldMemoryOverLimit
        expr: tenfold_memory_resident_bytes > tenfold_memory_limit_bytes + 128 * 1024 * 1024
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Resident memory is more than 128 MiB over the memory limit.

      - alert: TenfoldCredentialsUnusable
        expr: increase(tenfold_credential_reload_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A changed certificate or token file is unusable, so the last good one is in force.

      - alert: TenfoldRestarting
        expr: changes(tenfold_start_time_seconds[30m]) > 2
        labels: { severity: warning }
        annotations:
          summary: The server restarted three times in half an hour, losing its stored tensors.
