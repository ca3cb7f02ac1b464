# The lab deployment. Only the API is published. It speaks plain HTTP, so it stays on loopback for a TLS proxy.
name: steadyfit

x-steadyfit: &steadyfit
  build: .
  init: true
  restart: unless-stopped
  environment:
    STEADYFIT_DATABASE_URL: postgresql://steadyfit:${POSTGRES_PASSWORD:?set it to a new password of letters and digits}@postgres:5432/steadyfit
    STEADYFIT_BROKER_URL: redis://redis:6379/0
    # Taken from .env if they are there, and otherwise left unset.
    STEADYFIT_ARTIFACTS_URL:
    STEADYFIT_JOB_MEMORY:
    AWS_ENDPOINT_URL:
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_DEFAULT_REGION:
    OMP_NUM_THREADS:
    OMP_WAIT_POLICY:
  volumes:
    - home:/var/lib/steadyfit
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *steadyfit
  command: [steadyfit, worker]
  shm_size: 1gb
  stop_grace_period: 30s

services:
  api:
    <<: *steadyfit
    command: [steadyfit, serve, --host, 0.0.0.0, --port, "8000"]
    ports:
      - "127.0.0.1:8000:8000"
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 30s

  migrate:
    <<: *steadyfit
    command: [steadyfit, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: steadyfit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a new password of letters and digits}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that first sets up the database listens on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, steadyfit]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # It carries only wake-ups, so it need keep nothing.
    command: [redis-server, --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

volumes:
  home:
  database:
