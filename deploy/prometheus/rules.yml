# Compose loads this file as it is. The chart narrows each `installation` matcher to its own release.
# Every console replica exports the same lag, so those series are merged with `max`, never `sum`.
groups:
  - name: foldline
    rules:
      - record: projection:foldline_lag_seconds:max
        expr: max by (installation, projection) (foldline_projection_lag_seconds{installation=~".+"})
      - record: projection:foldline_lag_events:max
        expr: max by (installation, projection) (foldline_projection_lag_events{installation=~".+"})
      - record: projection:foldline_parked_streams:max
        expr: max by (installation, projection) (foldline_parked_streams{installation=~".+"})
      - record: projection_state:foldline_projection_state:current
        expr: max by (installation, projection, state) (foldline_projection_state{installation=~".+"}) == 1

      - alert: FoldlineProjectionLagging
        # Lag is already a duration, so this needs no `for`.
        expr: |
          projection:foldline_lag_seconds:max{installation=~".+"} > 60
          unless on (installation, projection) projection_state:foldline_projection_state:current{state="paused"}
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.projection }} is more than a minute behind the event store."
          runbook: docs/runbook.md#foldlineprojectionlagging

      - alert: FoldlineProjectionHalted
        expr: projection_state:foldline_projection_state:current{installation=~".+", state="halted"}
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.projection }} has halted and waits for an operator."
          runbook: docs/runbook.md#foldlineprojectionhalted

      - alert: FoldlineProjectionStopped
        expr: projection_state:foldline_projection_state:current{installation=~".+", state="stopped"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No process runs {{ $labels.projection }}."
          runbook: docs/runbook.md#foldlineprojectionstopped

      - alert: FoldlineProjectionPaused
        expr: projection_state:foldline_projection_state:current{installation=~".+", state="paused"}
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.projection }} has been paused for an hour."
          runbook: docs/runbook.md#foldlineprojectionpaused

      - alert: FoldlineStreamsParked
        expr: projection:foldline_parked_streams:max{installation=~".+"} > 0
        labels: { severity: warning }
        annotations:
          summary: "Streams parked in {{ $labels.projection }}: {{ $value }}."
          runbook: docs/runbook.md#foldlinestreamsparked

      - alert: FoldlineSinkFailing
        expr: sum by (installation, projection) (rate(foldline_sink_errors_total{installation=~".+"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Writes of {{ $labels.projection }} have kept failing for five minutes."
          runbook: docs/runbook.md#foldlinesinkfailing

      - alert: FoldlineSinkLostData
        expr: sum by (installation, projection) (increase(foldline_losses_total{installation=~".+"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The sink of {{ $labels.projection }} lost data, and is refilled from the event store."
          runbook: docs/runbook.md#foldlinesinklostdata

      - alert: FoldlineUnreadableRecords
        expr: sum by (installation, projection) (increase(foldline_unreadable_records_total{installation=~".+"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.projection }} met Kafka records that it could not decode."
          runbook: docs/runbook.md#foldlineunreadablerecords

      - alert: FoldlineRebuildStalled
        expr: |
          max by (installation, projection) (
            changes(foldline_rebuild_progress_ratio{installation=~".+"}[5m])
            and foldline_rebuild_progress_ratio < 1
          ) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The rebuild of {{ $labels.projection }} makes no progress."
          runbook: docs/runbook.md#foldlinerebuildstalled

      - alert: FoldlineRelayStalled
        expr: max by (installation) (foldline_relay_lag_seconds{installation=~".+"}) > 30
        labels: { severity: critical }
        annotations:
          summary: "An event has waited more than 30 seconds to be published."
          runbook: docs/runbook.md#foldlinerelaystalled

      - alert: FoldlineRelayPublishedStubs
        expr: sum by (installation) (increase(foldline_relay_stubs_total{installation=~".+"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The broker refused events, which were published without their data."
          runbook: docs/runbook.md#foldlinerelaypublishedstubs

      - alert: FoldlineStoreDown
        expr: max by (installation) (foldline_store_up{installation=~".+"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No console can read the event store, so lag is unknown."
          runbook: docs/runbook.md#foldlinestoredown

      - alert: FoldlineStoreRolledBack
        expr: max by (installation) (foldline_store_rolled_back{installation=~".+"}) == 1
        labels: { severity: critical }
        annotations:
          summary: "The event store was restored to an earlier point than its read models."
          runbook: docs/runbook.md#foldlinestorerolledback

      - alert: FoldlineConsoleMissing
        expr: absent(foldline_store_up{installation=~".+"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No console is scraped, so the lag alerts cannot fire."
          runbook: docs/runbook.md#foldlineconsolemissing

      - alert: FoldlineApiFailing
        expr: |
          sum by (installation) (rate(foldline_http_request_seconds_count{installation=~".+", status=~"5.."}[5m]))
          / sum by (installation) (rate(foldline_http_request_seconds_count{installation=~".+"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "More than 5% of the order API's answers are server errors."
          runbook: docs/runbook.md#foldlineapifailing
