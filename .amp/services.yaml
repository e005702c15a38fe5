services:
  server:
    # It listens on $PORT. The sign-in link is in its log.
    command: >-
      AMP_PROFILE_DATA_DIR=.local/service/data AMP_PROFILE_KEY_FILE=.local/service/master.key
      node dist/amp-profile-server.js serve
    health: /healthz
    env:
      PUBLIC_URL: ${services.server.publicURL}
    portal:
      title: amp-profile
      description: The web app, built from this checkout.
