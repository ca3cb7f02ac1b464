# The lab deployment. Only the API is published. It speaks plain HTTP, so it stays on loopback for a TLS proxy.
name: steadyfit

x-steadyfit: &steadyfit
  # One image for all, so that an upgrade leaves none behind. `migrate` builds it, and no registry is asked for it.
  image: steadyfit
  pull_policy: never
  init: true
  restart: unless-stopped
  env_file:
    - {path: .env, required: false}
  environment: &environment
    # These win over .env.
    STEADYFIT_HOME: /var/lib/steadyfit
    STEADYFIT_DATA_DIR: ${STEADYFIT_DATA_DIR:+/data}
    STEADYFIT_DATABASE_URL: postgresql://steadyfit:${POSTGRES_PASSWORD:?set it to a new password of letters and digits}@postgres:5432/steadyfit
    STEADYFIT_BROKER_URL: redis://redis:6379/0
    # These may also come from the shell.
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
    - ${STEADYFIT_DATA_DIR:-empty}:/data:ro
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
    build: .
    command: [steadyfit, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    environment:
      <<: *environment
      STEADYFIT_REQUIRE_GPU: "true"
    deploy:
      resources:
        reservations:
          devices:
            # Each sees every card, and locks a free one in the volume that they share.
            - {driver: nvidia, count: all, capabilities: [gpu]}

  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 1gb # parallel queries keep their hash tables there, and outgrow the default 64 MB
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
  empty: # is mounted at /data while STEADYFIT_DATA_DIR is not set
