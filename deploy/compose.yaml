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

  # Makes the board if there is none. Its volume alone holds the owner's key.
  init:
    <<: *client
    command: ["init", "--replicas", "3"]
    environment:
      <<: *client-environment
      BLACKBOARD_AGENT: owner
      NATS_USER: admin
      NATS_PASSWORD: ${NATS_ADMIN_PASSWORD:?see docs/topics/runbook.md}
    volumes: ["owner:/var/lib/blackboard"]
    depends_on:
      nats1: {condition: service_healthy}
      nats2: {condition: service_healthy}
      nats3: {condition: service_healthy}
      collector: {condition: service_started}

  worker:
    <<: *client
    command: ["run", "/etc/blackboard/team.py:team"]
    restart: unless-stopped
    stop_grace_period: 1m
    environment: {<<: *client-environment, BLACKBOARD_AGENT: worker, OTEL_SERVICE_NAME: worker}
    volumes: ["worker:/var/lib/blackboard"]
    depends_on:
      init: {condition: service_completed_successfully}

  # For a token: docker compose exec http blackboard tokens add --agent NAME
  # This machine calls it as localhost, and the other containers as http.
  http:
    <<: *client
    command: ["serve", "--host", "0.0.0.0", "--port", "8000", "--allow-host", "http"]
    restart: unless-stopped
    environment: {<<: *client-environment, BLACKBOARD_AGENT: http, OTEL_SERVICE_NAME: http}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["http:/var/lib/blackboard"]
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

  collector:
    image: otel/opentelemetry-collector:0.120.0
    command: ["--config", "/etc/otel-collector.yaml"]
    restart: unless-stopped
    volumes: ["./otel-collector.yaml:/etc/otel-collector.yaml:ro"]

volumes: {nats1: {}, nats2: {}, nats3: {}, owner: {}, worker: {}, http: {}}
