# One machine's GPUs in Prometheus and Grafana, at http://localhost:3000. It needs NVIDIA's container toolkit and Compose 2.23.1.
#   docker compose -f deploy/compose.yaml up --detach --build
#   docker compose -f deploy/compose.yaml run --rm job       a wrapped job: replace its image and command
#   docker compose -f deploy/compose.yaml run --rm report    its report
name: gpuwrap

x-gpuwrap: &gpuwrap
  build: {context: .., dockerfile: deploy/Containerfile}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
x-gpus: &gpus
  resources:
    reservations:
      devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

services:
  agent:
    <<: *gpuwrap
    command: [serve, "--address=:9400", --no-record, "--node=${NODE_NAME:-localhost}"]
    environment: {GPUAGENT_CONTROL_SOCKET: /tmp/control.sock}
    deploy: *gpus
    ports: ["127.0.0.1:9400:9400"]
    restart: unless-stopped

  prometheus:
    image: docker.io/prom/prometheus:v2.53.0
    configs: [{source: prometheus, target: /etc/prometheus/prometheus.yml}]
    volumes:
      - ./helm/gpuwrap/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:11.1.0
    configs:
      - {source: datasource, target: /etc/grafana/provisioning/datasources/gpuwrap.yaml}
      - {source: dashboards, target: /etc/grafana/provisioning/dashboards/gpuwrap.yaml}
    volumes: ["./helm/gpuwrap/files/dashboard.json:/dashboards/gpuwrap.json:ro"]
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

  job:
    <<: *gpuwrap
    profiles: [manual]
    entrypoint: [gpuwrap, --]
    command: [sleep, "10"]
    user: root # a new volume is root's
    deploy: *gpus
    volumes: ["store:/var/lib/gpuwrap"]

  report:
    <<: *gpuwrap
    profiles: [manual]
    entrypoint: [gpureport]
    user: root
    volumes: ["store:/var/lib/gpuwrap:ro"]

configs:
  prometheus:
    content: |
      global: {scrape_interval: 15s}
      rule_files: [alerts.yaml]
      scrape_configs: [{job_name: gpuagent, static_configs: [{targets: ["agent:9400"]}]}]
  datasource:
    content: |
      apiVersion: 1
      datasources: [{name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090", isDefault: true}]
  dashboards:
    content: |
      apiVersion: 1
      providers: [{name: gpuwrap, options: {path: /dashboards}}]

volumes:
  prometheus:
  store:
