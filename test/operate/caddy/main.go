// Command caddy is Caddy with parse_mcp, the example plugin, and modules that misbehave on purpose.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/parse-mcp/caddy-parse-mcp/examples/plugin"
)

func main() { caddycmd.Main() }
