# The same on PostgreSQL. Put POSTGRES_PASSWORD (letters and digits) in .env, then:
#   docker compose -f compose.yaml -f compose.postgres.yaml up -d --build server
services:
  server:
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      DATABASE_URL: postgres://profiles:${POSTGRES_PASSWORD:?set it in .env}@postgres/profiles
    networks: [default, database]
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: profiles
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      POSTGRES_INITDB_ARGS: --data-checksums
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=profiles]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]
    # The orbs are not on this network.
    networks: [database]

networks:
  database: { internal: true }

volumes:
  postgres:
