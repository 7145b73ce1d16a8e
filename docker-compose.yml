# `make up` writes the secrets to .env and starts this. See docs/operate/containers.md.
name: toolcrib

x-toolcrib: &toolcrib
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 45s # Running calls get 30 s.

x-timing: &timing
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 60s

services:
  store:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: toolcrib
      POSTGRES_DB: toolcrib
      POSTGRES_PASSWORD: ${TOOLCRIB_STORE_PASSWORD:?run make up}
    volumes: ["store:/var/lib/postgresql/data"]
    networks: [store]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    healthcheck:
      <<: *timing
      # Over TCP, since the server that sets the database up answers on the socket.
      test: [CMD, pg_isready, --quiet, --dbname, "postgresql://toolcrib@127.0.0.1:5432/toolcrib"]

  gateway:
    <<: *toolcrib
    command: [serve, --config, /etc/toolcrib/gateway.yaml, --allow-plaintext]
    environment:
      STORE_URL: postgresql://toolcrib:${TOOLCRIB_STORE_PASSWORD:?run make up}@store:5432/toolcrib?sslmode=disable
      TOOLCRIB_SECRET_KEY: ${TOOLCRIB_SECRET_KEY:?run make up}
      TOOLCRIB_ADMIN_KEY: ${TOOLCRIB_ADMIN_KEY:?run make up}
      TOOLCRIB_HOST_TOKEN: ${TOOLCRIB_HOST_TOKEN:?run make up}
      TOOLCRIB_METRICS_TOKEN: ${TOOLCRIB_METRICS_TOKEN:?run make up}
      # For `docker compose exec gateway toolcrib ...`.
      TOOLCRIB_KEY: ${TOOLCRIB_ADMIN_KEY:?run make up}
      TOOLCRIB_DATA_DIR: /tmp/data
    volumes: ["./deploy/compose/gateway.yaml:/etc/toolcrib/gateway.yaml:ro"]
    tmpfs: ["/tmp:mode=1777,size=64m"]
    ports: ["127.0.0.1:7411:7411", "127.0.0.1:7412:7412"]
    networks: [store, workers]
    depends_on:
      store: { condition: service_healthy }
    healthcheck:
      <<: *timing
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          (gateway := HTTPConnection("127.0.0.1:7412")).request("GET", "/readyz")
          raise SystemExit(gateway.getresponse().status != 200)

  # Plugins run here: off the store's network, and with no secret but the hosts' token.
  worker:
    <<: *toolcrib
    command:
      - worker
      - --gateway=gateway:7413
      - --config=/etc/toolcrib/worker.yaml
      - --ready-file=/tmp/ready
      - --allow-plaintext
    environment:
      TOOLCRIB_HOST_TOKEN: ${TOOLCRIB_HOST_TOKEN:?run make up}
    volumes:
      - ./deploy/compose/worker.yaml:/etc/toolcrib/worker.yaml:ro
      - ./examples/calculator.py:/plugins/calculator.py:ro
      # Configurations' homes. The hosts share it, since a worker may start on either.
      - homes:/var/lib/toolcrib
    # A worker may run what it unpacks in its scratch folder.
    tmpfs: ["/tmp:mode=1777,size=512m,exec"]
    networks: [workers]
    depends_on:
      # Not `service_healthy`: a gateway is ready only once a host has attached.
      gateway: { condition: service_started }
    deploy:
      replicas: 2
      resources:
        limits: { memory: 2g, pids: 4096 }
    healthcheck:
      <<: *timing
      test: [CMD, test, -e, /tmp/ready]

networks:
  store:
    internal: true
  workers:

volumes:
  store:
  homes:
