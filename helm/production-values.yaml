# An example with most things turned on: helm install shop helm/foldline -f helm/production-values.yaml
image:
  repository: registry.example.com/foldline

settings:
  common:
    OTEL_EXPORTER_OTLP_ENDPOINT: http://collector.tracing:4318
  postgres:
    DATABASE_URL: postgres://foldline_service@postgres.data/shop?sslmode=verify-full
    DATABASE_PASSWORD_FILE: { secret: postgres, key: service-password }
    PGSSLROOTCERT: { secret: private-ca, key: ca.crt }
  kafka:
    KAFKA_BROKERS: kafka.data:9093
    KAFKA_PARTITIONS: 8
    KAFKA_SECURITY_PROTOCOL: sasl_ssl
    KAFKA_CA_FILE: { secret: private-ca, key: ca.crt }
    KAFKA_SASL_MECHANISM: SCRAM-SHA-512
    KAFKA_USERNAME: foldline
    KAFKA_PASSWORD_FILE: { secret: kafka, key: password }
    SCHEMA_REGISTRY_URL: https://registry.data
    SCHEMA_REGISTRY_CA_FILE: { secret: private-ca, key: ca.crt }
    SCHEMA_REGISTRY_USERNAME: foldline
    SCHEMA_REGISTRY_PASSWORD_FILE: { secret: schema-registry, key: password }
  elasticsearch:
    ELASTICSEARCH_URL: https://search.data:9200
    ELASTICSEARCH_CA_FILE: { secret: private-ca, key: ca.crt }
    ELASTICSEARCH_API_KEY_FILE: { secret: search, key: api-key }
  redis:
    REDIS_URL: rediss://foldline@cache.data:6379
    REDIS_CA_FILE: { secret: private-ca, key: ca.crt }
    REDIS_PASSWORD_FILE: { secret: cache, key: password }
  tokens:
    FOLDLINE_TOKEN_FILE: { secret: foldline, key: token }
    FOLDLINE_READ_TOKEN_FILE: { secret: foldline, key: read-token }
  schemas:
    FOLDLINE_SCHEMA_TOKEN_FILE: { secret: foldline, key: schema-token }

migration:
  # Whatever makes tables in Postgres takes the role that owns the database.
  settings: &owner
    DATABASE_URL: postgres://foldline_owner@postgres.data/shop?sslmode=verify-full
    DATABASE_PASSWORD_FILE: { secret: postgres, key: owner-password }

services:
  # Each lane has its own replicas, so a backlog of low events takes no CPU from the high ones.
  search-projector:
    lane: high
  search-projector-low:
    command: [search-projector]
    projections: [search]
    uses: [kafka, elasticsearch]
    lane: low
    autoscaling: { mode: lag }
  stats-projector:
    settings: *owner
    autoscaling: { mode: lag, minReplicas: 2 }
  cache-projector:
    autoscaling: { mode: cpu }
  order-api:
    settings:
      DATABASE_URL: postgres://foldline_api@postgres.data/shop?sslmode=verify-full
      DATABASE_PASSWORD_FILE: { secret: postgres, key: api-password }
    autoscaling: { mode: cpu, minReplicas: 2 }
  # A projector of your own.
  hotel-projector:
    image: { repository: registry.example.com/hotel, tag: "1.4" }
    projections: [occupancy]
    settings: *owner

monitoring:
  serviceMonitor: { enabled: true }
  prometheusRule: { enabled: true }
  dashboards: { enabled: true }
  prometheusUrl: http://prometheus.monitoring:9090

networkPolicy:
  enabled: true
  egress:
    - to:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: data } }
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: tracing } }
