# Prefect, a worker, the exporter, Prometheus and S3 on one machine, reachable from that machine alone.
#   S3_PASSWORD=… docker compose -f deployments/compose.yaml up --build
name: gpulake

x-gpulake: &gpulake
  image: gpulake
  pull_policy: never  # The service `prefect` builds it. Two builds of one tag at once would fail.
  init: true
  restart: unless-stopped
  environment:
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_UI_URL: http://127.0.0.1:4200
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ACCESS_KEY_ID: gpulake
    AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?Choose a password of eight characters or more}
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    - state:/state
    - ./gpulake.yaml:/etc/gpulake/gpulake.yaml:ro
  depends_on:
    prefect: {condition: service_healthy}
    s3: {condition: service_started}

services:
  prefect:
    <<: *gpulake
    build: {context: .., dockerfile: deployments/Dockerfile}
    pull_policy: build
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /state/ui
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    volumes: [prefect:/state]
    depends_on: {}
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 36

  worker:
    <<: *gpulake
    command: [gpulake, serve, --config, /etc/gpulake/gpulake.yaml]
    stop_grace_period: 30s
    # For GPU benchmarks, build on an image that has them, and add: gpus: all

  exporter:
    <<: *gpulake
    command: [gpulake, exporter, --config, /etc/gpulake/gpulake.yaml, --listen, "0.0.0.0:9400"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  s3:
    image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
    restart: unless-stopped
    # A folder is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/telemetry && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: gpulake
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?Choose a password of eight characters or more}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes: [s3:/data]
    ports: ["127.0.0.1:9000:9000"]

volumes: {state: {}, prefect: {}, prometheus: {}, s3: {}}
