# PostgreSQL, the server, its trainer, and one-off jobs. docs/operations.md shows how to write .env.
name: recsys-meta

x-environment: &environment
  RECSYS_DATABASE_URL: postgresql://recsys@database/recsys
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env}
  RECSYS_STORE: ${RECSYS_STORE:-}
  # Those without a value are passed on if they are set.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_ENDPOINT_URL:
  AWS_EC2_METADATA_DISABLED:

x-depends-on: &database-is-ready
  database:
    condition: service_healthy

x-training: &training
  image: recsys-meta-train
  build: { context: ., target: train }
  init: true
  environment: *environment
  env_file: [{ path: sources.env, required: false }] # the variables that `env:NAME` reads
  depends_on: *database-is-ready
  volumes:
    - home:/data
    - ${RECSYS_INPUT:-./input}:/input:ro

x-job: &job
  <<: *training
  profiles: [jobs]

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: recsys
      POSTGRES_PASSWORD: *password
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=recsys]
      interval: 2s
      retries: 30

  server:
    image: recsys-meta-serve
    build: { context: ., target: serve }
    command: [serve, --host, 0.0.0.0, --workers, "${RECSYS_WORKERS:-2}"]
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    ports: ["${RECSYS_ADDRESS:-127.0.0.1:8000}:8000"]
    environment:
      <<: *environment
      RECSYS_API_KEY: ${RECSYS_API_KEY:?set it in .env}
      RECSYS_ADMIN_KEY: ${RECSYS_ADMIN_KEY:?set it in .env}
      RECSYS_PUBLIC_KEY: ${RECSYS_PUBLIC_KEY:-}
      RECSYS_TOKEN_SECRET: ${RECSYS_TOKEN_SECRET:-}
      RECSYS_ALLOWED_ORIGINS: ${RECSYS_ALLOWED_ORIGINS:-}
      RECSYS_PUBLIC_RATE: ${RECSYS_PUBLIC_RATE:-}
      RECSYS_ACCESS_LOG: ${RECSYS_ACCESS_LOG:-}
      FORWARDED_ALLOW_IPS:
    depends_on: *database-is-ready
    volumes: [home:/data]

  trainer: # renews the models, which the server's image cannot
    <<: *training
    command: [trainer]
    restart: unless-stopped
    environment:
      <<: *environment
      RECSYS_RENEWAL_THREADS: ${RECSYS_RENEWAL_THREADS:-}
      RECSYS_RENEWAL_HOURS: ${RECSYS_RENEWAL_HOURS:-}
    cpu_shares: 128 # an eighth of the server's, when both want the same cores

  etl:
    <<: *job
    entrypoint: [recsys-meta, etl]

  train:
    <<: *job
    entrypoint: [recsys-meta, train]

  nightly:
    <<: *job
    entrypoint: [recsys-meta, nightly]

  train-gpu:
    <<: *job
    entrypoint: [recsys-meta, train]
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  database:
  home:
