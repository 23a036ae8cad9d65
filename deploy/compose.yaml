# A whole installation on one machine. docs/topics/runbook.md says how to start it.

x-node: &node
  image: nats:2.15-alpine
  command: ["--config", "/etc/blackboard/nats/node.conf"]
  restart: unless-stopped
  healthcheck:
    test: ["CMD", "wget", "-q", "--spider", "http://127.0.0.1:8222/healthz"]
    interval: 5s
    retries: 24

x-node-environment: &node-environment
  NATS_LISTEN: '"0.0.0.0:4222"'
  NATS_CLUSTER_LISTEN: '"0.0.0.0:6222"'
  NATS_MONITOR: '"127.0.0.1:8222"'
  NATS_STORE: /data
  NATS_ROUTES: >-
    ["nats://route:${NATS_ROUTE_PASSWORD:?}@nats1:6222",
    "nats://route:${NATS_ROUTE_PASSWORD:?}@nats2:6222",
    "nats://route:${NATS_ROUTE_PASSWORD:?}@nats3:6222"]
  NATS_ADMIN_PASSWORD: ${NATS_ADMIN_PASSWORD:?see docs/topics/runbook.md}
  NATS_WORKER_PASSWORD: ${NATS_WORKER_PASSWORD:?see docs/topics/runbook.md}
  NATS_READER_PASSWORD: ${NATS_READER_PASSWORD:?see docs/topics/runbook.md}
  NATS_SYSTEM_PASSWORD: ${NATS_SYSTEM_PASSWORD:?see docs/topics/runbook.md}
  NATS_ROUTE_PASSWORD: ${NATS_ROUTE_PASSWORD:?see docs/topics/runbook.md}

x-client: &client
  image: agent-blackboard
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-client-environment: &client-environment
  BLACKBOARD: nats://nats1:4222,nats2:4222,nats3:4222/ops
  NATS_USER: worker
  NATS_PASSWORD: ${NATS_WORKER_PASSWORD:?see docs/topics/runbook.md}
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318

x-owner: &owner
  <<: *client
  environment:
    <<: *client-environment
    BLACKBOARD_AGENT: owner
    NATS_USER: admin
    NATS_PASSWORD: ${NATS_ADMIN_PASSWORD:?see docs/topics/runbook.md}
  env_file: [{path: s3.env, required: false}]
  # The volume `owner` alone holds the owner's key.
  volumes: ["owner:/var/lib/blackboard", "cold:/srv/blackboard/cold"]
  depends_on:
    nats1: {condition: service_healthy}
    nats2: {condition: service_healthy}
    nats3: {condition: service_healthy}
    collector: {condition: service_started}

# This machine calls the proxy as localhost, and the other containers as proxy.
x-server: &server
  <<: *client
  command: ["serve", "--host", "0.0.0.0", "--port", "8000", "--allow-host", "proxy"]
  restart: unless-stopped
  environment:
    <<: *client-environment
    BLACKBOARD_AGENT: http
    BLACKBOARD_KEYS: /srv/blackboard/keys
    OTEL_SERVICE_NAME: http
  env_file: [{path: s3.env, required: false}]
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/readyz", timeout=5)
    interval: 10s
    start_period: 30s
  depends_on:
    init: {condition: service_completed_successfully}

services:
  nats1:
    <<: *node
    environment: {<<: *node-environment, NATS_NODE: nats1}
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["./nats:/etc/blackboard/nats:ro", "nats1:/data"]

  nats2:
    <<: *node
    environment: {<<: *node-environment, NATS_NODE: nats2}
    ports: ["127.0.0.1:4223:4222"]
    volumes: ["./nats:/etc/blackboard/nats:ro", "nats2:/data"]

  nats3:
    <<: *node
    environment: {<<: *node-environment, NATS_NODE: nats3}
    ports: ["127.0.0.1:4224:4222"]
    volumes: ["./nats:/etc/blackboard/nats:ro", "nats3:/data"]

  # Makes the board if there is none.
  init:
    <<: *owner
    command: ["init", "--replicas", "3"]

  # Run it nightly: docker compose run --rm trim
  trim:
    <<: *owner
    command: ["trim", "${TRIM_BEFORE:-90d ago}", "--to", "${TRIM_TO:-/srv/blackboard/cold}"]
    profiles: [nightly]

  http1:
    <<: *server
    volumes: ["http1:/var/lib/blackboard", "keys:/srv/blackboard/keys", "cold:/srv/blackboard/cold:ro"]

  http2:
    <<: *server
    volumes: ["http2:/var/lib/blackboard", "keys:/srv/blackboard/keys", "cold:/srv/blackboard/cold:ro"]

  proxy:
    image: traefik:v3.7
    restart: unless-stopped
    command:
      - --entryPoints.board.address=:8443
      - --providers.file.filename=/etc/blackboard/proxy.yaml
      - --global.checkNewVersion=false
    environment:
      PROXY_SERVERS: http://http1:8000,http://http2:8000
      PROXY_TLS: /etc/blackboard/tls
    ports: ["127.0.0.1:8443:8443"]
    volumes: ["./proxy.yaml:/etc/blackboard/proxy.yaml:ro", "./tls:/etc/blackboard/tls:ro"]
    depends_on:
      http1: {condition: service_healthy}
      http2: {condition: service_healthy}

  # A thin client: it has a token, and neither a NATS password nor a copy of the board.
  worker:
    <<: *client
    command: ["run", "/etc/blackboard/team.py:team"]
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      BLACKBOARD: https://proxy:8443
      BLACKBOARD_TOKEN: ${TEAM_TOKEN:-}
      SSL_CERT_FILE: /etc/blackboard/cert.pem
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
      OTEL_SERVICE_NAME: worker
    volumes: ["./tls/cert.pem:/etc/blackboard/cert.pem:ro"]
    depends_on: [proxy]

  collector:
    image: otel/opentelemetry-collector:0.120.0
    command: ["--config", "/etc/otel-collector.yaml"]
    restart: unless-stopped
    volumes: ["./otel-collector.yaml:/etc/otel-collector.yaml:ro"]

volumes: {nats1: {}, nats2: {}, nats3: {}, owner: {}, http1: {}, http2: {}, keys: {}, cold: {}}
