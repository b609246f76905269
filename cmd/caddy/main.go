// Command caddy is Caddy with its standard modules and parse_mcp, for builds without xcaddy.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/parse-mcp/caddy-parse-mcp"
)

func main() {
	caddycmd.Main()
}
