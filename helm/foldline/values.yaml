# docs/kubernetes.md explains these, with examples. The chart installs no server and creates no Secret.

image:
  # Build deploy/Dockerfile and push it to your own registry.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Environment variables, in groups. Every pod gets `common` and `postgres`, and the other groups that it `uses`.
# A value is plain, or `{secret: NAME, key: KEY}`. The secret of a `…_FILE` setting, or of PGSSLROOTCERT, PGSSLCERT or
# PGSSLKEY, is mounted, and the variable holds its path.
settings:
  common:
    FOLDLINE_LOG_FORMAT: json
    # FOLDLINE_NAMESPACE: shop
    # FOLDLINE_PARKED_LIMIT: 1000
    # OTEL_EXPORTER_OTLP_ENDPOINT: http://collector.tracing:4318
  postgres: {}
    # DATABASE_URL: postgres://foldline@postgres.data/foldline?sslmode=verify-full
    # DATABASE_PASSWORD_FILE: {secret: postgres, key: password}
    # PGSSLROOTCERT: {secret: postgres, key: ca.crt}
  kafka:
    # Also the most replicas that a projector may have. If an administrator made the topics, give their count.
    KAFKA_PARTITIONS: 6
    # KAFKA_BROKERS: kafka.data:9093
    # SCHEMA_REGISTRY_URL: https://registry.data
  elasticsearch: {}
    # ELASTICSEARCH_URL: https://search.data:9200
    # ELASTICSEARCH_API_KEY_FILE: {secret: search, key: api-key}
  redis: {}
    # REDIS_URL: rediss://cache.data:6379
  tokens: {}
    # FOLDLINE_TOKEN_FILE: {secret: foldline, key: token}
    # FOLDLINE_READ_TOKEN_FILE: {secret: foldline, key: read-token}
  # For teams that consume the topics. It opens the console's schema registry, and nothing else.
  schemas: {}
    # FOLDLINE_SCHEMA_TOKEN_FILE: {secret: foldline, key: schema-token}

# What a service has unless it says otherwise. Maps are merged, and lists replaced.
defaults:
  enabled: true
  replicas: 2
  uses: [kafka]
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  autoscaling:
    # `none`, `cpu` (a HorizontalPodAutoscaler) or `lag` (a KEDA ScaledObject, for projectors).
    mode: none
    minReplicas: 1
    # A projector's is capped at KAFKA_PARTITIONS.
    maxReplicas: 12
    cpuPercent: 75
    lagEventsPerReplica: 20000
  maxUnavailable: 1
  spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
  serviceAccountName: ""
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Set these to null where the cluster assigns them, as OpenShift does.
  podSecurityContext: { runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532 }

# One Deployment each. The command is the service's name unless `command` is given. To add a projector:
#   hotel-projector:
#     image: {repository: registry.example.com/hotel, tag: "1.4"}
#     projections: [occupancy]
# `lane: high` or `low` dedicates a projector, and `settings` overrides the groups above.
services:
  outbox-relay:
    requires: [KAFKA_BROKERS]
  search-projector:
    projections: [search]
    uses: [kafka, elasticsearch]
    requires: [ELASTICSEARCH_URL]
  stats-projector:
    projections: [stats, stock]
  cache-projector:
    projections: [cache]
    uses: [kafka, redis]
    requires: [REDIS_URL]
  order-api:
    uses: [elasticsearch, redis, tokens]
    requires: [FOLDLINE_TOKEN]
    http: { port: 8080, setting: FOLDLINE_API_ADDR }
  console:
    uses: [tokens, schemas]
    requires: [FOLDLINE_TOKEN]
    http: { port: 8081, setting: FOLDLINE_CONSOLE_ADDR }
    resources:
      requests: { cpu: 50m, memory: 64Mi }

# Runs before each install and upgrade. It takes the same keys as a service.
migration:
  command: [foldline, migrate]
  uses: [elasticsearch, redis]

# `helm test` passes once every projection has applied all that was stored before it began.
test:
  command: [foldline, wait, --timeout, "120"]
  uses: []

monitoring:
  # The first two need the Prometheus Operator. `labels` are those that it, or Grafana's sidecar, selects by.
  serviceMonitor: { enabled: false, interval: 15s, labels: {} }
  prometheusRule: { enabled: false, labels: {} }
  dashboards: { enabled: false, labels: { grafana_dashboard: "1" } }
  # Where KEDA reads lag.
  prometheusUrl: ""
  # If that needs credentials: {name: A_TRIGGER_AUTHENTICATION, modes: bearer}
  prometheusAuthentication: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may scrape, and that may call order-api and the console. An empty list admits nobody.
  metricsFrom:
    - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
  httpFrom:
    - podSelector: {}
  # Egress rules for the servers. If there are any, all else but DNS is denied.
  egress: []
