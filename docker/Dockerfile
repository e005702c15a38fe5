# From the repository's root:  docker build -f docker/Dockerfile --target server -t amp-profile-server .
# The targets are server, orb and workspace. BASE is any Debian image with Node 26 or later and a user named node.
ARG BASE=node:26-bookworm-slim

FROM ${BASE} AS build
WORKDIR /opt/amp-profile
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund && npm rebuild esbuild
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
  && rm -rf node_modules/better-sqlite3/deps

FROM ${BASE} AS installed
COPY --from=build /opt/amp-profile/package.json /opt/amp-profile/
COPY --from=build /opt/amp-profile/node_modules /opt/amp-profile/node_modules
COPY --from=build /opt/amp-profile/dist /opt/amp-profile/dist
RUN for command in amp-profile amp-profile-server; do \
    chmod +x /opt/amp-profile/dist/$command.js && ln -s /opt/amp-profile/dist/$command.js /usr/local/bin/$command; \
  done

FROM installed AS server
RUN install -d -o node -g node -m 700 /data /key
ENV HOST=0.0.0.0 PORT=4780 AMP_PROFILE_DATA_DIR=/data AMP_PROFILE_KEY_FILE=/key/master.key
# Apart, so that a copy of the data does not carry its key.
VOLUME ["/data", "/key"]
EXPOSE 4780
USER node
HEALTHCHECK --interval=10s --start-period=20s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/healthz`).then((r) => process.exit(r.ok ? 0 : 1))"]
CMD ["amp-profile-server", "serve"]

FROM installed AS browser
RUN apt-get update && apt-get install -y --no-install-recommends bash ca-certificates chromium fonts-liberation git tini \
  && rm -rf /var/lib/apt/lists/* && amp-profile shim /usr/local/bin
RUN install -d -o node -g node -m 700 /home/node /home/node/orb
WORKDIR /home/node
USER node

FROM browser AS orb
ENV AMP_PROFILE_HOME=/home/node/orb
VOLUME ["/home/node/orb"]
HEALTHCHECK --interval=10s --start-period=60s CMD amp-profile status --json | grep -q '"ready":true'
# Chrome's helpers need an init process to reap them.
ENTRYPOINT ["tini", "--"]
CMD ["amp-profile", "agent"]

# For working on this repository in a container (.ampm/environment.json). It starts nothing by itself.
FROM browser AS workspace
USER root
RUN apt-get update && apt-get install -y --no-install-recommends openssl python3 python3-django zstd \
  && rm -rf /var/lib/apt/lists/*
# Only test sites are opened here, and Docker's default seccomp profile leaves Chrome no sandbox.
ENV AMP_PROFILE_CHROME_ARGS='["--no-sandbox"]'
USER node
CMD ["bash"]
