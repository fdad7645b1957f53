# Penstock with Prometheus and Grafana, published on loopback alone:
#
#   PENSTOCK_REQUIREPASS=... GRAFANA_PASSWORD=... docker compose --file ops/compose.yaml up
name: penstock

services:
  penstock:
    build:
      context: ..
      dockerfile: ops/Dockerfile
    environment:
      PENSTOCK_REQUIREPASS: ${PENSTOCK_REQUIREPASS:?choose a password for Penstock}
      PENSTOCK_METRICS_BIND: 0.0.0.0
    ports: ["127.0.0.1:6379:6379", "127.0.0.1:9379:9379"]
    volumes: ["penstock:/data"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    configs:
      - source: targets
        target: /etc/prometheus/penstock-targets.yml
    secrets:
      - source: password
        target: /etc/prometheus/penstock-password
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/penstock-alerts.yml:/etc/prometheus/penstock-alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the admin of Grafana}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/penstock.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/penstock.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/penstock.yml:ro
      - ./grafana/penstock.json:/etc/grafana/dashboards/penstock.json:ro
    restart: unless-stopped

configs:
  targets:
    content: '[{targets: ["penstock:9379"]}]'

secrets:
  password:
    environment: PENSTOCK_REQUIREPASS

volumes:
  penstock:
  prometheus:
