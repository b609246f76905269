# parse_mcp beside Parse Server and MongoDB. From the root of the checkout:
#
#   make image && docker load -i dist/caddy-parse-mcp-image.tar
#   export PARSE_MASTER_KEY=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up
#
# MCP is then at http://127.0.0.1:8080/mcp, and Parse Server at http://127.0.0.1:1337/parse.
name: parse-mcp

services:
  mcp:
    image: localhost/caddy-parse-mcp:latest
    pull_policy: never
    restart: unless-stopped
    depends_on: [parse]
    environment:
      PARSE_SERVER_URL: http://parse:1337/parse
      PARSE_APP_ID: ${PARSE_APP_ID:-app}
      PARSE_MASTER_KEY: ${PARSE_MASTER_KEY:?set PARSE_MASTER_KEY to a long random text}
      MONGO_URI: mongodb://mongo:27017/app
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      # The signing key, sign-ins and the journal.
      - caddy_data:/data
      - caddy_config:/config
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  parse:
    image: parseplatform/parse-server:9.10.0
    restart: unless-stopped
    depends_on:
      mongo:
        condition: service_healthy
    environment:
      PARSE_SERVER_APPLICATION_ID: ${PARSE_APP_ID:-app}
      PARSE_SERVER_MASTER_KEY: ${PARSE_MASTER_KEY:?set PARSE_MASTER_KEY to a long random text}
      # By default only Parse Server's own container may use the master key.
      PARSE_SERVER_MASTER_KEY_IPS: 127.0.0.1,::1,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
      PARSE_SERVER_DATABASE_URI: mongodb://mongo:27017/app
      PARSE_SERVER_URL: http://127.0.0.1:1337/parse
    ports: ["127.0.0.1:1337:1337"]

  # It has no password, so it publishes no port.
  mongo:
    # MongoDB 8 does not start on Linux 6.19 to 7.0.13. There, export MONGO_VERSION=7.0.
    image: mongo:${MONGO_VERSION:-8.0}
    restart: unless-stopped
    healthcheck:
      test: [CMD, mongosh, --quiet, --eval, "db.runCommand({ping: 1})"]
      interval: 5s
      retries: 12
    volumes:
      - mongo_data:/data/db

volumes:
  caddy_data:
  caddy_config:
  mongo_data:
