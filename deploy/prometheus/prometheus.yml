global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: foldline
    # The rules and dashboards need `installation` and `job`. Add no target label that a service exports itself,
    # such as `projection` or `lane`: Prometheus would rename the service's to `exported_…`.
    relabel_configs:
      - target_label: installation
        replacement: compose
      - target_label: job
        source_labels: [__meta_dns_name]
    # Compose answers a service's name with the address of each replica.
    dns_sd_configs:
      - type: A
        port: 9464
        refresh_interval: 5s
        names: [outbox-relay, search-projector, stats-projector, cache-projector, order-api, console]
