# The server, Prometheus and Grafana, published on loopback only.
# Run deploy/make-credentials.sh once, then: docker compose -f deploy/compose.yaml up
# Callers read deploy/data, or the directory that DATA_DIRECTORY names, as the mount `data`.
# https://localhost:8443 shows the page, which asks for the token and has the mount `sample` to try.
name: tenfold

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  tenfold:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    read_only: true
    mem_limit: 4g
    stop_grace_period: 45s
    environment:
      TENFOLD_TLS_CERT: /run/secrets/tls.crt
      TENFOLD_TLS_KEY: /run/secrets/tls.key
      TENFOLD_TOKEN_FILE: /run/secrets/token
      TENFOLD_MOUNT: data=/data,sample=/sample
      TENFOLD_HTTP_LISTEN: 0.0.0.0:8443
    volumes: ["${DATA_DIRECTORY:-./data}:/data:ro", "./sample:/sample:ro"]
    secrets: [tls.crt, tls.key, token]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8443:8443"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tenfold.json
    secrets: [grafana-password]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

secrets:
  tls.crt: { file: credentials/tls.crt }
  tls.key: { file: credentials/tls.key }
  token: { file: credentials/token }
  grafana-password: { file: credentials/grafana-password }

volumes:
  prometheus:
  grafana:
