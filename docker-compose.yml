# The whole pipeline on one machine, with demo traffic: docker compose up --build
# It is a demo: the servers have no TLS, and the passwords are in this file. Ports are published on loopback only.
name: foldline

x-postgres: &postgres
  DATABASE_URL: postgres://foldline:foldline@postgres:5432/foldline
x-kafka: &kafka
  KAFKA_BROKERS: kafka:9092
x-elasticsearch: &elasticsearch
  ELASTICSEARCH_URL: http://elasticsearch:9200
x-redis: &redis
  REDIS_URL: redis://valkey:6379
x-token: &token
  FOLDLINE_TOKEN: ${FOLDLINE_TOKEN:-foldline-compose-demo}

x-often: &often
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 2m

x-image: &image
  build: { context: ., dockerfile: deploy/Dockerfile }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# No published port and no container name, so that `--scale search-projector=3` works.
x-service: &service
  <<: *image
  restart: unless-stopped
  stop_grace_period: 15s
  depends_on:
    migrate: { condition: service_completed_successfully }
    kafka: { condition: service_healthy }
  healthcheck:
    <<: *often
    test: [CMD, curl, -fsS, "http://127.0.0.1:9464/readyz"]

services:
  postgres:
    image: postgres:18
    environment: { POSTGRES_USER: foldline, POSTGRES_PASSWORD: foldline }
    command: [postgres, -c, max_connections=200, -c, shared_buffers=512MB, -c, max_wal_size=4GB]
    shm_size: 256m
    ports: ["127.0.0.1:15432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *often
      # Over TCP, since the server that initialises the database listens only on a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, foldline]

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,HOST://:19092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:19092:19092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *often
      interval: 15s
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "127.0.0.1:9092"]

  elasticsearch:
    image: elasticsearch:9.1.0
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    volumes: ["elasticsearch:/usr/share/elasticsearch/data"]
    healthcheck:
      <<: *often
      test: [CMD, curl, -fsS, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]

  valkey:
    image: valkey/valkey:8.1
    # Nothing is saved: an emptied cache is noticed and refilled from the event store.
    command: [valkey-server, --save, "", --maxmemory-policy, noeviction]
    healthcheck:
      <<: *often
      test: [CMD, valkey-cli, ping]

  migrate:
    <<: *image
    command: [foldline, migrate]
    environment:
      <<: [*postgres, *elasticsearch, *redis]
    depends_on:
      postgres: { condition: service_healthy }
      elasticsearch: { condition: service_healthy }
      valkey: { condition: service_healthy }

  outbox-relay:
    <<: *service
    command: [outbox-relay]
    environment:
      <<: [*postgres, *kafka]

  search-projector:
    <<: *service
    command: [search-projector]
    environment:
      <<: [*postgres, *kafka, *elasticsearch]

  stats-projector:
    <<: *service
    command: [stats-projector]
    environment:
      <<: [*postgres, *kafka]

  cache-projector:
    <<: *service
    command: [cache-projector]
    environment:
      <<: [*postgres, *kafka, *redis]

  order-api:
    <<: *service
    command: [order-api]
    environment:
      <<: [*postgres, *elasticsearch, *redis, *token]
      FOLDLINE_API_ADDR: 0.0.0.0:8080
    ports: ["127.0.0.1:8080:8080"]

  console:
    <<: *service
    command: [console]
    environment:
      <<: [*postgres, *token]
      FOLDLINE_CONSOLE_ADDR: 0.0.0.0:8081
      FOLDLINE_SCHEMA_TOKEN: ${FOLDLINE_SCHEMA_TOKEN:-foldline-compose-schemas}
    ports: ["127.0.0.1:8081:8081"]

  traffic:
    <<: *image
    command: [sh, /traffic.sh]
    init: true
    restart: unless-stopped
    environment:
      <<: *token
      API_URL: http://order-api:8080
    volumes: ["./deploy/traffic.sh:/traffic.sh:ro"]
    depends_on:
      order-api: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]
    healthcheck:
      <<: *often
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/freshness.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      prometheus: { condition: service_healthy }
    healthcheck:
      <<: *often
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]

volumes:
  postgres:
  kafka:
  elasticsearch:
