# One server and two orbs. docs/docker.md has the steps.
name: amp-profile

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-orb: &orb
  <<: *confined
  build: { context: .., dockerfile: docker/Dockerfile, target: orb }
  depends_on:
    server: { condition: service_healthy }
  shm_size: 1gb
  # Time for the last save.
  stop_grace_period: 2m
  environment:
    AMP_PROFILE_URL: http://server:4780
    AMP_PROFILE_TOKEN: ${ENROL_TOKEN:-}
    # That address is on this project's own network.
    AMP_PROFILE_ALLOW_HTTP: "1"
    # Docker's default seccomp profile leaves Chrome no sandbox, so the container is the only wall around a page.
    AMP_PROFILE_CHROME_ARGS: '["--no-sandbox"]'

services:
  server:
    <<: *confined
    build: { context: .., dockerfile: docker/Dockerfile, target: server }
    ports: ["127.0.0.1:4780:4780"]
    environment:
      PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:4780}
    volumes: ["data:/data", "key:/key"]
  orb-a:
    <<: *orb
    volumes: ["orb-a:/home/node/orb"]
  orb-b:
    <<: *orb
    volumes: ["orb-b:/home/node/orb"]

volumes:
  data:
  key:
  orb-a:
  orb-b:
