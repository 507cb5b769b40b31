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
