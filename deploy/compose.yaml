# Two Relay processes behind nginx. docs/operating.md says what goes into .env and tls/.
name: relay

x-relay: &relay
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    DATABASE_URL: postgres://relay:${POSTGRES_PASSWORD:?}@postgres/relay
    REDIS_URL: redis://redis
    RELAY_SECRET_KEY: ${RELAY_SECRET_KEY:?}
    RELAY_PUBLIC_URL: ${RELAY_PUBLIC_URL:?}
    FORWARDED_ALLOW_IPS: "*" # only nginx can reach it, and nginx sets the client's address
  volumes: ["data:/data"]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }
  stop_grace_period: 40s # longer than RELAY_DRAIN_SECONDS
  init: true
  restart: unless-stopped

services:
  relay-1: *relay
  relay-2: *relay

  nginx:
    image: nginx:stable-alpine
    ports: ["80:80", "443:443"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ./tls:/etc/nginx/tls:ro
    depends_on:
      relay-1: { condition: service_healthy, restart: true }
      relay-2: { condition: service_healthy, restart: true }
    restart: unless-stopped

  postgres:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: relay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "relay"]
      interval: 3s
      retries: 20
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    command: ["redis-server", "--save", ""] # it holds nothing that must last
    restart: unless-stopped

volumes:
  data:
  postgres:
