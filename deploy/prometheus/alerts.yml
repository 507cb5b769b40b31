groups:
  - name: tenfold
    rules:
      - alert: TenfoldDown
        expr: up{job="tenfold"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape the server.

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
          summary: One call in a hundred waits over a second for memory.

      - alert: TenfoldStoreNearlyFull
        expr: tenfold_stored_bytes / tenfold_store_limit_bytes > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The store is over 90% full, and a full store refuses new tensors.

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
