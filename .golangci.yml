version: "2"

run:
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - gocyclo
    - gosec
    - lll
    - misspell
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam

  settings:
    lll:
      line-length: 120
      tab-width: 4
    gocritic:
      enabled-checks: [ruleguard]
      settings:
        ruleguard:
          rules: ${config-path}/dev/lint/rules/plain.go
          failOn: all
    gocyclo:
      min-complexity: 20
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      forbid:
        - pattern: ^(t|tb|b|f)\.Skip(f|Now)?$
          msg: a missing server fails a test
    gosec:
      excludes:
        - G104 # errcheck's job

    # Imports point one way:
    # caddymodule → internal/serve → agent → retrieval and internal/search → internal/backend → security → leaves.
    depguard:
      rules:
        caddy:
          files:
            - $all
            - "!${config-path}/parsemcp*.go"
            - "!${config-path}/caddymodule/**"
            - "!${config-path}/cmd/**"
            - "!${config-path}/examples/**"
            - "!${config-path}/dev/**"
            - "!${config-path}/test/**"
          deny:
            - pkg: github.com/caddyserver/caddy
              desc: only caddymodule adapts Caddy
            - pkg: github.com/parse-mcp/caddy-parse-mcp/caddymodule
              desc: only caddymodule adapts Caddy
        product:
          files:
            - $all
            - "!$test"
            - "!${config-path}/dev/**"
            - "!${config-path}/test/**"
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp/dev
              desc: the product does not link its development tools
            - pkg: github.com/parse-mcp/caddy-parse-mcp/test
              desc: the product does not link its test harness
        examples:
          files: ["${config-path}/examples/**"]
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp/internal
              desc: an example must build in a module of its own
        below-serve:
          files:
            - "${config-path}/agent/**"
            - "${config-path}/retrieval/**"
            - "${config-path}/security/**"
            - "${config-path}/internal/**"
            - "!${config-path}/internal/serve/**"
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp/internal/serve
              desc: internal/serve imports this package, not the reverse
            - pkg: github.com/modelcontextprotocol
              desc: this package works without MCP
        agent:
          files: ["${config-path}/agent/*.go", "!$test"]
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp/agent/tools
              desc: an agent is handed its tools
        below-agent:
          files:
            - "${config-path}/retrieval/**"
            - "${config-path}/internal/**"
            - "!${config-path}/internal/serve/**"
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp/agent
              desc: agent imports this package, not the reverse
        retrieval:
          files: ["${config-path}/retrieval/**", "!$test"]
          deny:
            - pkg: go.mongodb.org
              desc: BSON belongs in internal/search and internal/backend
        backend:
          files: ["${config-path}/internal/backend/**"]
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp/retrieval
              desc: search is built on the backend, not the reverse
            - pkg: github.com/parse-mcp/caddy-parse-mcp/internal/search
              desc: search is built on the backend, not the reverse
        security:
          files: ["${config-path}/security/**"]
          list-mode: lax
          allow:
            - github.com/parse-mcp/caddy-parse-mcp/security
            - github.com/parse-mcp/caddy-parse-mcp/internal/calendar
            - github.com/parse-mcp/caddy-parse-mcp/internal/compactjson
            - github.com/parse-mcp/caddy-parse-mcp/internal/extjson
            - github.com/parse-mcp/caddy-parse-mcp/internal/fault
            - github.com/parse-mcp/caddy-parse-mcp/internal/names
            - github.com/parse-mcp/caddy-parse-mcp/internal/numbers
            - github.com/parse-mcp/caddy-parse-mcp/internal/operation
            - github.com/parse-mcp/caddy-parse-mcp/internal/regexcost
            - github.com/parse-mcp/caddy-parse-mcp/internal/tokens
            - github.com/parse-mcp/caddy-parse-mcp/internal/tuning
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp
              desc: security decides, and depends on no other layer
        # The rules for options use security's types, and nothing above them.
        option:
          files: ["${config-path}/internal/option/**"]
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp/retrieval
              desc: every layer above security imports option
            - pkg: github.com/parse-mcp/caddy-parse-mcp/internal/search
              desc: every layer above security imports option
            - pkg: github.com/parse-mcp/caddy-parse-mcp/internal/backend
              desc: every layer above security imports option
        # Any other folder of internal that is in no layer is a leaf.
        leaves:
          files:
            - "${config-path}/internal/**"
            - "!${config-path}/internal/serve/**"
            - "!${config-path}/internal/search/**"
            - "!${config-path}/internal/backend/**"
            - "!${config-path}/internal/option/**"
          deny:
            - pkg: github.com/parse-mcp/caddy-parse-mcp/retrieval
              desc: a leaf imports no layer
            - pkg: github.com/parse-mcp/caddy-parse-mcp/security
              desc: a leaf imports no layer
            - pkg: github.com/parse-mcp/caddy-parse-mcp/internal/option
              desc: a leaf imports no layer
            - pkg: github.com/parse-mcp/caddy-parse-mcp/internal/search
              desc: a leaf imports no layer
            - pkg: github.com/parse-mcp/caddy-parse-mcp/internal/backend
              desc: a leaf imports no layer

  exclusions:
    presets: [std-error-handling]
    rules:
      # Tools and tests run programs, read files, call servers and draw numbers of their own choosing.
      - path: ^(dev|test)/|_test\.go$
        linters: [gosec]
        text: ^G(101|107|117|204|304|404|70\d)\b
      - path: _test\.go$
        linters: [unparam]
      # A struct tag cannot be split, and Caddy's module fields have long ones.
      - source: 'caddy:"namespace='
        linters: [lll]
