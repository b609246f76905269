// Package parsemcp registers the parse_mcp handler with Caddy, so that
// "xcaddy build --with github.com/parse-mcp/caddy-parse-mcp" is enough. It holds no code.
package parsemcp

import _ "github.com/parse-mcp/caddy-parse-mcp/caddymodule" // registers the modules
