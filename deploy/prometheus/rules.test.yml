# promtool test rules deploy/prometheus/rules.test.yml
# Each alert is quiet at first and then fires once, although two replicas export its series.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'foldline_projection_lag_seconds{installation="a", instance="1", projection="search"}', values: 0 59 119 179 }
      - { series: 'foldline_projection_lag_seconds{installation="a", instance="2", projection="search"}', values: 0 59 119 179 }
      - { series: 'foldline_projection_lag_seconds{installation="a", instance="1", projection="cache"}', values: 0 59 119 179 }
      - { series: 'foldline_projection_lag_seconds{installation="a", instance="2", projection="cache"}', values: 0 59 119 179 }
      - { series: 'foldline_projection_state{installation="a", instance="1", projection="cache", state="paused"}', values: 1x3 }
      - { series: 'foldline_projection_state{installation="a", instance="2", projection="cache", state="paused"}', values: 1x3 }
      - { series: 'foldline_projection_state{installation="a", instance="1", projection="search", state="paused"}', values: 0x3 }
      - { series: 'foldline_projection_state{installation="a", instance="2", projection="search", state="paused"}', values: 0x3 }
    alert_rule_test:
      - { alertname: FoldlineProjectionLagging, eval_time: 1m, exp_alerts: [] }
      - alertname: FoldlineProjectionLagging
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, installation: a, projection: search }
            exp_annotations:
              summary: "search is more than a minute behind the event store."
              runbook: docs/runbook.md#foldlineprojectionlagging

  - interval: 1m
    input_series:
      - { series: 'foldline_projection_state{installation="a", instance="1", projection="search", state="halted"}', values: 0 0 1 }
      - { series: 'foldline_projection_state{installation="a", instance="2", projection="search", state="halted"}', values: 0 0 1 }
      - { series: 'foldline_projection_state{installation="a", instance="1", projection="search", state="following"}', values: 1 1 0 }
      - { series: 'foldline_projection_state{installation="a", instance="2", projection="search", state="following"}', values: 1 1 0 }
    alert_rule_test:
      - { alertname: FoldlineProjectionHalted, eval_time: 1m, exp_alerts: [] }
      - alertname: FoldlineProjectionHalted
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, installation: a, projection: search, state: halted }
            exp_annotations:
              summary: "search has halted and waits for an operator."
              runbook: docs/runbook.md#foldlineprojectionhalted

  - interval: 1m
    input_series:
      - { series: 'foldline_projection_state{installation="a", instance="1", projection="search", state="stopped"}', values: 0 1x10 }
      - { series: 'foldline_projection_state{installation="a", instance="2", projection="search", state="stopped"}', values: 0 1x10 }
    alert_rule_test:
      - { alertname: FoldlineProjectionStopped, eval_time: 5m, exp_alerts: [] }
      - alertname: FoldlineProjectionStopped
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, installation: a, projection: search, state: stopped }
            exp_annotations:
              summary: "No process runs search."
              runbook: docs/runbook.md#foldlineprojectionstopped

  - interval: 1m
    input_series:
      - { series: 'foldline_projection_state{installation="a", instance="1", projection="search", state="paused"}', values: 0 1x70 }
      - { series: 'foldline_projection_state{installation="a", instance="2", projection="search", state="paused"}', values: 0 1x70 }
    alert_rule_test:
      - { alertname: FoldlineProjectionPaused, eval_time: 60m, exp_alerts: [] }
      - alertname: FoldlineProjectionPaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: { severity: warning, installation: a, projection: search, state: paused }
            exp_annotations:
              summary: "search has been paused for an hour."
              runbook: docs/runbook.md#foldlineprojectionpaused

  - interval: 1m
    input_series:
      - { series: 'foldline_parked_streams{installation="a", instance="1", projection="search"}', values: 0 0 3 }
      - { series: 'foldline_parked_streams{installation="a", instance="2", projection="search"}', values: 0 0 3 }
    alert_rule_test:
      - { alertname: FoldlineStreamsParked, eval_time: 1m, exp_alerts: [] }
      - alertname: FoldlineStreamsParked
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, installation: a, projection: search }
            exp_annotations:
              summary: "Streams parked in search: 3."
              runbook: docs/runbook.md#foldlinestreamsparked

  - interval: 1m
    input_series:
      - { series: 'foldline_sink_errors_total{installation="a", instance="1", projection="search"}', values: 0 1x10 2+1x10 }
      - { series: 'foldline_sink_errors_total{installation="a", instance="2", projection="search"}', values: 0 1x10 2+1x10 }
    alert_rule_test:
      - { alertname: FoldlineSinkFailing, eval_time: 6m, exp_alerts: [] }
      - alertname: FoldlineSinkFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, installation: a, projection: search }
            exp_annotations:
              summary: "Writes of search have kept failing for five minutes."
              runbook: docs/runbook.md#foldlinesinkfailing

  - interval: 1m
    input_series:
      - { series: 'foldline_losses_total{installation="a", instance="1", projection="search"}', values: 0 0 0 1 }
      - { series: 'foldline_losses_total{installation="a", instance="2", projection="search"}', values: 0 0 0 1 }
    alert_rule_test:
      - { alertname: FoldlineSinkLostData, eval_time: 2m, exp_alerts: [] }
      - alertname: FoldlineSinkLostData
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, installation: a, projection: search }
            exp_annotations:
              summary: "The sink of search lost data, and is refilled from the event store."
              runbook: docs/runbook.md#foldlinesinklostdata

  - interval: 1m
    input_series:
      - { series: 'foldline_unreadable_records_total{installation="a", instance="1", projection="search"}', values: 0 0 0 4 }
      - { series: 'foldline_unreadable_records_total{installation="a", instance="2", projection="search"}', values: 0 0 0 4 }
    alert_rule_test:
      - { alertname: FoldlineUnreadableRecords, eval_time: 2m, exp_alerts: [] }
      - alertname: FoldlineUnreadableRecords
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, installation: a, projection: search }
            exp_annotations:
              summary: "search met Kafka records that it could not decode."
              runbook: docs/runbook.md#foldlineunreadablerecords

  - interval: 1m
    input_series:
      - { series: 'foldline_rebuild_progress_ratio{installation="a", instance="1", projection="search"}', values: 0+0.01x30 0.3x30 }
      - { series: 'foldline_rebuild_progress_ratio{installation="a", instance="2", projection="search"}', values: 0+0.01x30 0.3x30 }
      - { series: 'foldline_rebuild_progress_ratio{installation="a", instance="1", projection="cache"}', values: 1x61 }
      - { series: 'foldline_rebuild_progress_ratio{installation="a", instance="2", projection="cache"}', values: 1x61 }
    alert_rule_test:
      - { alertname: FoldlineRebuildStalled, eval_time: 30m, exp_alerts: [] }
      - alertname: FoldlineRebuildStalled
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warning, installation: a, projection: search }
            exp_annotations:
              summary: "The rebuild of search makes no progress."
              runbook: docs/runbook.md#foldlinerebuildstalled

  - interval: 1m
    input_series:
      - { series: 'foldline_relay_lag_seconds{installation="a", instance="1"}', values: 0 29 89 }
      - { series: 'foldline_relay_lag_seconds{installation="a", instance="2"}', values: 0 29 89 }
    alert_rule_test:
      - { alertname: FoldlineRelayStalled, eval_time: 1m, exp_alerts: [] }
      - alertname: FoldlineRelayStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, installation: a }
            exp_annotations:
              summary: "An event has waited more than 30 seconds to be published."
              runbook: docs/runbook.md#foldlinerelaystalled

  - interval: 1m
    input_series:
      - { series: 'foldline_relay_stubs_total{installation="a", instance="1"}', values: 0 0 0 1 }
      - { series: 'foldline_relay_stubs_total{installation="a", instance="2"}', values: 0 0 0 1 }
    alert_rule_test:
      - { alertname: FoldlineRelayPublishedStubs, eval_time: 2m, exp_alerts: [] }
      - alertname: FoldlineRelayPublishedStubs
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, installation: a }
            exp_annotations:
              summary: "The broker refused events, which were published without their data."
              runbook: docs/runbook.md#foldlinerelaypublishedstubs

  - interval: 1m
    input_series:
      - { series: 'foldline_store_up{installation="a", instance="1"}', values: 0x6 }
      - { series: 'foldline_store_up{installation="a", instance="2"}', values: 1x3 0x2 }
    alert_rule_test:
      - { alertname: FoldlineStoreDown, eval_time: 3m, exp_alerts: [] }
      - alertname: FoldlineStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, installation: a }
            exp_annotations:
              summary: "No console can read the event store, so lag is unknown."
              runbook: docs/runbook.md#foldlinestoredown

  - interval: 1m
    input_series:
      - { series: 'foldline_store_rolled_back{installation="a", instance="1"}', values: 0 0 1 }
      - { series: 'foldline_store_rolled_back{installation="a", instance="2"}', values: 0 0 1 }
    alert_rule_test:
      - { alertname: FoldlineStoreRolledBack, eval_time: 1m, exp_alerts: [] }
      - alertname: FoldlineStoreRolledBack
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, installation: a }
            exp_annotations:
              summary: "The event store was restored to an earlier point than its read models."
              runbook: docs/runbook.md#foldlinestorerolledback

  - interval: 1m
    input_series:
      - { series: 'foldline_store_up{installation="a", instance="1"}', values: 1 1 stale }
      - { series: 'foldline_store_up{installation="a", instance="2"}', values: 1 1 stale }
    alert_rule_test:
      - { alertname: FoldlineConsoleMissing, eval_time: 3m, exp_alerts: [] }
      - alertname: FoldlineConsoleMissing
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "No console is scraped, so the lag alerts cannot fire."
              runbook: docs/runbook.md#foldlineconsolemissing

  - interval: 1m
    input_series:
      - { series: 'foldline_http_request_seconds_count{installation="a", instance="1", status="200"}', values: 0+100x30 }
      - { series: 'foldline_http_request_seconds_count{installation="a", instance="2", status="200"}', values: 0+100x30 }
      - { series: 'foldline_http_request_seconds_count{installation="a", instance="1", status="503"}', values: 0+1x14 64+50x15 }
      - { series: 'foldline_http_request_seconds_count{installation="a", instance="2", status="503"}', values: 0+1x14 64+50x15 }
    alert_rule_test:
      - { alertname: FoldlineApiFailing, eval_time: 14m, exp_alerts: [] }
      - alertname: FoldlineApiFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, installation: a }
            exp_annotations:
              summary: "More than 5% of the order API's answers are server errors."
              runbook: docs/runbook.md#foldlineapifailing
