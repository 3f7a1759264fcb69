name: sessionwire

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  # Other settings, and your app's own variables, such as a model's key.
  env_file:
    - path: .env
      required: false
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
    # The app mounts sessionwire at /sync, so sed has nginx keep that prefix.
    command:
      - sh
      - -ec
      - |
        sed 's|//sessionwire/;|//sessionwire;|' /sessionwire.conf > /etc/nginx/conf.d/default.conf
        exec nginx -g 'daemon off; worker_shutdown_timeout 20s;'
    ports:
      - 127.0.0.1:8080:80
    volumes:
      - ./nginx.conf:/sessionwire.conf:ro
    # nginx looks up the nodes' addresses only when it starts, so it restarts with them.
    depends_on:
      node1: { condition: service_healthy, restart: true }
      node2: { condition: service_healthy, restart: true }
    restart: unless-stopped
    # nginx stops first. Open connections get its worker_shutdown_timeout to see their answers end.
    stop_signal: SIGQUIT
    stop_grace_period: 30s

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
    stop_grace_period: 60s

volumes:
  data:
