# For `promtool test rules`: every alert fires for a sick server, and none for a well one.
rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="tenfold", instance="sick"}', values: 0x20 }
      - { series: 'up{job="tenfold", instance="well"}', values: 1x20 }
      - { series: 'tenfold_calls_total{instance="sick", method="Reduce", status="INTERNAL"}', values: 0+100x20 }
      - { series: 'tenfold_calls_total{instance="well", method="Reduce", status="INVALID_ARGUMENT"}', values: 0+100x20 }
      - { series: 'tenfold_overload_refusals_total{instance="sick"}', values: 0+6x20 }
      - { series: 'tenfold_overload_refusals_total{instance="well"}', values: 0+4x20 }
      - { series: 'tenfold_queue_duration_seconds_bucket{instance="sick", le="1"}', values: 0+98x20 }
      - { series: 'tenfold_queue_duration_seconds_bucket{instance="sick", le="5"}', values: 0+100x20 }
      - { series: 'tenfold_queue_duration_seconds_bucket{instance="sick", le="+Inf"}', values: 0+100x20 }
      - { series: 'tenfold_queue_duration_seconds_bucket{instance="well", le="1"}', values: 0+100x20 }
      - { series: 'tenfold_queue_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+100x20 }
      - { series: 'tenfold_stored_bytes{instance="sick"}', values: 91x20 }
      - { series: 'tenfold_stored_bytes{instance="well"}', values: 89x20 }
      - { series: 'tenfold_store_limit_bytes{instance="sick"}', values: 100x20 }
      - { series: 'tenfold_store_limit_bytes{instance="well"}', values: 100x20 }
      - { series: 'tenfold_memory_resident_bytes{instance="sick"}', values: 1200000000x20 }
      - { series: 'tenfold_memory_resident_bytes{instance="well"}', values: 1100000000x20 }
      - { series: 'tenfold_memory_limit_bytes{instance="sick"}', values: 1000000000x20 }
      - { series: 'tenfold_memory_limit_bytes{instance="well"}', values: 1000000000x20 }
      - { series: 'tenfold_credential_reload_failures_total{instance="sick"}', values: 0x10 1x9 }
      - { series: 'tenfold_credential_reload_failures_total{instance="well"}', values: 1x20 }
      - { series: 'tenfold_start_time_seconds{instance="sick"}', values: 1 2 3 4x17 }
      - { series: 'tenfold_start_time_seconds{instance="well"}', values: 1 2x19 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TenfoldDown", instance="sick"}', value: 1 }
          - { labels: '{alertname="TenfoldInternalErrors", instance="sick"}', value: 1 }
          - { labels: '{alertname="TenfoldOverloaded", instance="sick"}', value: 1 }
          - { labels: '{alertname="TenfoldCallsWait", instance="sick"}', value: 1 }
          - { labels: '{alertname="TenfoldStoreNearlyFull", instance="sick"}', value: 1 }
          - { labels: '{alertname="TenfoldMemoryOverLimit", instance="sick"}', value: 1 }
          - { labels: '{alertname="TenfoldCredentialsUnusable", instance="sick"}', value: 1 }
          - { labels: '{alertname="TenfoldRestarting", instance="sick"}', value: 1 }

  - name: Mounts, within ten minutes of an outage or of a start with a wrong secret
    interval: 1m
    input_series:
      - { series: 'up{job="tenfold", instance="a"}', values: 1x40 }
      - { series: 'tenfold_mount_up{mount="outage"}', values: 1 1 0x8 }
      - { series: 'tenfold_mount_up{mount="wrong-secret"}', values: 0x10 }
      - { series: 'tenfold_mount_up{mount="well"}', values: 1x8 0 1 }
      - { series: 'tenfold_storage_requests_total{mount="flaky", outcome="answered"}', values: 0+94x10 }
      - { series: 'tenfold_storage_requests_total{mount="flaky", outcome="failed"}', values: 0+6x10 }
      - { series: 'tenfold_storage_requests_total{mount="locked", outcome="answered"}', values: 0+40x10 }
      - { series: 'tenfold_storage_requests_total{mount="locked", outcome="denied"}', values: 0+60x10 }
      - { series: 'tenfold_storage_requests_total{mount="well", outcome="answered"}', values: 0+76x10 }
      - { series: 'tenfold_storage_requests_total{mount="well", outcome="denied"}', values: 0+20x10 }
      - { series: 'tenfold_storage_requests_total{mount="well", outcome="failed"}', values: 0+4x10 }
      - { series: 'tenfold_storage_renewal_failures_total{mount="expiring"}', values: 0+2x10 }
      - { series: 'tenfold_storage_renewal_failures_total{mount="well"}', values: 0x8 1 1 }
    promql_expr_test:
      - expr: count by (alertname, mount) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="TenfoldMountDown", mount="outage"}', value: 1 }
          - { labels: '{alertname="TenfoldMountDown", mount="wrong-secret"}', value: 1 }
          - { labels: '{alertname="TenfoldStorageErrors", mount="flaky"}', value: 1 }
          - { labels: '{alertname="TenfoldStorageErrors", mount="locked"}', value: 1 }
          - { labels: '{alertname="TenfoldRenewalFailing", mount="expiring"}', value: 1 }

  - name: Slow storage
    interval: 1m
    input_series:
      - { series: 'up{job="tenfold", instance="a"}', values: 1x40 }
      - { series: 'tenfold_storage_request_duration_seconds_bucket{mount="slow", le="2.5"}', values: 0+85x20 }
      - { series: 'tenfold_storage_request_duration_seconds_bucket{mount="slow", le="5"}', values: 0+100x20 }
      - { series: 'tenfold_storage_request_duration_seconds_bucket{mount="slow", le="+Inf"}', values: 0+100x20 }
      - { series: 'tenfold_storage_request_duration_seconds_bucket{mount="well", le="2.5"}', values: 0+95x20 }
      - { series: 'tenfold_storage_request_duration_seconds_bucket{mount="well", le="5"}', values: 0+100x20 }
      - { series: 'tenfold_storage_request_duration_seconds_bucket{mount="well", le="+Inf"}', values: 0+100x20 }
    promql_expr_test:
      - expr: count by (alertname, mount) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TenfoldStorageSlow", mount="slow"}', value: 1 }

  - name: Callers
    interval: 1m
    input_series:
      - { series: 'up{job="tenfold", instance="a"}', values: 1x40 }
      - { series: 'tenfold_caller_calls_total{caller="greedy", status="OK"}', values: 0+100x20 }
      - { series: 'tenfold_caller_limited_total{caller="greedy"}', values: 0+30x20 }
      - { series: 'tenfold_caller_stored_bytes{caller="greedy"}', values: 91x20 }
      - { series: 'tenfold_caller_store_limit_bytes{caller="greedy"}', values: 100x20 }
      - { series: 'tenfold_caller_calls_total{caller="modest", status="OK"}', values: 0+100x20 }
      - { series: 'tenfold_caller_limited_total{caller="modest"}', values: 0+20x20 }
      - { series: 'tenfold_caller_stored_bytes{caller="modest"}', values: 89x20 }
      - { series: 'tenfold_caller_store_limit_bytes{caller="modest"}', values: 100x20 }
    promql_expr_test:
      - expr: count by (alertname, caller) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TenfoldCallerAtLimit", caller="greedy"}', value: 1 }
          - { labels: '{alertname="TenfoldCallerStoreNearlyFull", caller="greedy"}', value: 1 }

  - name: The cache's disk is full, and one entry was damaged
    interval: 1m
    input_series:
      - { series: 'up{job="tenfold"}', values: 1x30 }
      - { series: 'tenfold_cache_disk_errors_total{cause="write"}', values: 0+3x30 }
      - { series: 'tenfold_cache_disk_errors_total{cause="damaged"}', values: 0x14 1x15 }
    promql_expr_test:
      - expr: count by (alertname, cause) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="TenfoldCacheDiskFailing", cause="write"}', value: 1 }

  - name: The only target vanishes
    interval: 1m
    input_series:
      - { series: 'up{job="tenfold", instance="b"}', values: 1x30 stale }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="TenfoldAbsent"}', value: 1 }

  - name: One of two targets vanishes
    interval: 1m
    input_series:
      - { series: 'up{job="tenfold", instance="a"}', values: 1x40 }
      - { series: 'up{job="tenfold", instance="b"}', values: 1x30 stale }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="TenfoldTargetVanished"}', value: 1 }

  - name: A rolling update replaces a target
    interval: 1m
    input_series:
      - { series: 'up{job="tenfold", instance="a"}', values: 1x40 }
      - { series: 'up{job="tenfold", instance="b"}', values: 1x30 stale }
      - { series: 'up{job="tenfold", instance="c"}', values: _x30 1x10 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []
