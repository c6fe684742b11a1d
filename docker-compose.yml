# Two sites that only the relays join: north is DDS domain 1, south is domain 2.
# docs/docker.md has a walkthrough and the settings.

x-container: &container
  image: ${REVENGE_IMAGE:-revenge:local}
  pull_policy: never # north-1 builds it
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

# Docker's firewall can drop multicast on an internal network.
x-north: &north
  REVENGE_DOMAIN: "1"
  REVENGE_INTERFACE: ${REVENGE_NORTH:-10.201.1.0/24}+broadcast

x-south: &south
  REVENGE_DOMAIN: "2"
  REVENGE_INTERFACE: ${REVENGE_SOUTH:-10.201.2.0/24}+broadcast

x-both: &both
  REVENGE_DOMAIN: "1,2"
  REVENGE_INTERFACE: ${REVENGE_NORTH:-10.201.1.0/24}+broadcast,${REVENGE_SOUTH:-10.201.2.0/24}+broadcast

x-replica: &replica
  <<: *container
  command: replica --members 1,2,3 --data /data
  healthcheck:
    test: revenge status --require "$$REVENGE_ID"
    interval: 10s
    timeout: 10s
    retries: 3

# A service stops before those that it depends on: sources, then sinks and relays, then replicas.
x-relay: &relay
  <<: *container
  command: relay
  environment: *both
  networks: [north, south]
  depends_on: &replicas [north-1, north-2, north-3, south-1, south-2, south-3]

# On SIGTERM the bulletins end, and revenge waits for its last acks.
x-source: &source
  <<: *container
  entrypoint:
    - bash
    - -c
    - |
      exec 3> >(exec revenge pub --json "$$@")
      publisher=$$! run=$$REVENGE_SOURCE-$$EPOCHSECONDS n=0 ms=$$((1000 / ${REVENGE_RATE:-1}))
      printf -v pause %d.%03d $$((ms / 1000)) $$((ms % 1000))
      # Reading this only times out, which needs no sleep program.
      exec 4<> <(:)
      trap stopped=1 TERM
      while [ -z "$$stopped" ] && ((++n)); do
        echo "{\"id\": \"$$run-$$n\", \"headline\": \"Bulletin $$run-$$n\"}" >&3 || break
        read -r -t "$$pause" -u 4
      done
      exec 3>&-
      wait "$$publisher"
    - bash
  command: --timeout 1h
  depends_on: [relay-1, relay-2, fixed-sink, mobile-sink]

x-sink: &sink
  <<: *container
  command: sub --all --durable /data/cursor
  depends_on: *replicas

services:
  north-1:
    <<: *replica
    pull_policy: build
    build:
      context: .
      args:
        BUILDER_IMAGE: ${REVENGE_BUILDER_IMAGE:-rust:1.95-bookworm}
        RUNTIME_IMAGE: ${REVENGE_RUNTIME_IMAGE:-debian:bookworm-slim}
        CARGO_PROFILE: ${REVENGE_CARGO_PROFILE:-release}
        CARGO_FLAGS: ${REVENGE_CARGO_FLAGS:-}
    # The dashboard needs a token. Unless you set one, each start makes one and logs it.
    entrypoint:
      - bash
      - -c
      - |
        if [ -z "$$REVENGE_HTTP_TOKEN" ]; then
          printf -v REVENGE_HTTP_TOKEN %08x $$SRANDOM $$SRANDOM $$SRANDOM $$SRANDOM
          echo "dashboard token: $$REVENGE_HTTP_TOKEN"
        fi
        exec revenge "$$@"
      - bash
    environment:
      <<: *north
      REVENGE_ID: "1"
      REVENGE_HTTP: 0.0.0.0:8080
      REVENGE_HTTP_TOKEN: ${REVENGE_HTTP_TOKEN:-}
    ports: ["127.0.0.1:${REVENGE_DASHBOARD_PORT:-8080}:8080"]
    networks: [north, dashboard]
    volumes: ["north-1:/data"]
  north-2:
    <<: *replica
    environment: { <<: *north, REVENGE_ID: "2" }
    networks: [north]
    volumes: ["north-2:/data"]
  north-3:
    <<: *replica
    environment: { <<: *north, REVENGE_ID: "3" }
    networks: [north]
    volumes: ["north-3:/data"]
  north-source:
    <<: *source
    environment: { <<: *north, REVENGE_SOURCE: north }
    networks: [north]

  # At its first start it makes two accounts, and keeps their tokens for the walkthrough.
  gateway:
    <<: *container
    entrypoint:
      - bash
      - -ec
      - |
        umask 077
        if [ ! -e /data/accounts.toml ]; then
          revenge account add /data/accounts.toml editor --editor --embargoed >/data/editor.token
          revenge account add /data/accounts.toml paper --read sport >/data/paper.token
        fi
        exec revenge gateway "$$@"
      - bash
    # Docker is its proxy, and publishes the port on the host's loopback alone.
    command: >-
      --http 0.0.0.0:8080 --origin http://localhost:${REVENGE_GATEWAY_PORT:-8081}
      --accounts /data/accounts.toml --data /data/archive --keep 30d
    environment: *north
    ports: ["127.0.0.1:${REVENGE_GATEWAY_PORT:-8081}:8080"]
    networks: [north, dashboard]
    volumes: ["gateway:/data"]
    depends_on: *replicas

  south-1:
    <<: *replica
    environment: { <<: *south, REVENGE_ID: "1" }
    networks: [south]
    volumes: ["south-1:/data"]
  south-2:
    <<: *replica
    environment: { <<: *south, REVENGE_ID: "2" }
    networks: [south]
    volumes: ["south-2:/data"]
  south-3:
    <<: *replica
    environment: { <<: *south, REVENGE_ID: "3" }
    networks: [south]
    volumes: ["south-3:/data"]
  south-source:
    <<: *source
    environment: { <<: *south, REVENGE_SOURCE: south }
    networks: [south]

  relay-1: *relay
  relay-2: *relay

  mobile-reporter:
    <<: *source
    command: --outbox /data/outbox --timeout 5s
    environment: { <<: *both, REVENGE_SOURCE: mobile }
    networks: [north]
    volumes: ["mobile-reporter:/data"]

  fixed-sink:
    <<: *sink
    environment: *south
    networks: [south]
    volumes: ["fixed-sink:/data"]
  mobile-sink:
    <<: *sink
    environment: *both
    networks: [north]
    volumes: ["mobile-sink:/data"]

networks:
  north:
    internal: true
    ipam:
      config:
        - subnet: ${REVENGE_NORTH:-10.201.1.0/24}
  south:
    internal: true
    ipam:
      config:
        - subnet: ${REVENGE_SOUTH:-10.201.2.0/24}
  # Docker publishes no port of an internal network. DDS is not given this one, and nothing on it
  # is translated to the host's address.
  dashboard:
    driver_opts:
      com.docker.network.bridge.enable_ip_masquerade: "false"

volumes:
  north-1:
  north-2:
  north-3:
  south-1:
  south-2:
  south-3:
  gateway:
  mobile-reporter:
  fixed-sink:
  mobile-sink:
