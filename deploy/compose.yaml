name: sessionwire

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    SESSIONWIRE_STORE: postgresql://sessionwire:${POSTGRES_PASSWORD:?}@postgres/sessionwire
    SESSIONWIRE_SECRET: ${SESSIONWIRE_SECRET:?}
    # The nodes publish no port, so their requests come through nginx.
    FORWARDED_ALLOW_IPS: "*"
  depends_on:
    postgres:
      condition: service_healthy
  init: true
  restart: unless-stopped
  # 10 s more than SESSIONWIRE_SHUTDOWN_GRACE.
  stop_grace_period: 30s

services:
  node1: *node
  node2: *node

  nginx:
    image: nginx:stable
    ports:
      - 127.0.0.1:8080:80
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      node1:
        condition: service_healthy
      node2:
        condition: service_healthy
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sessionwire
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=sessionwire"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
