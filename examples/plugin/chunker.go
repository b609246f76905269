package plugin

import (
	"iter"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

func init() { caddy.RegisterModule(Lines{}) }

// Lines makes a chunk of each line, and cuts those that are longer than the window.
type Lines struct{}

// CaddyModule returns the Caddy module information.
func (Lines) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "http.handlers.parse_mcp.chunkers.lines",
		New: func() caddy.Module { return new(Lines) },
	}
}

// UnmarshalCaddyfile reads:
//
//	lines
func (*Lines) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if d.NextArg() {
		return d.ArgErr()
	}
	return nil
}

// Chunks implements [retrieval.Chunker].
func (*Lines) Chunks(text string, window retrieval.Window) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			if line == "" {
				continue
			}
			for chunk := range (retrieval.FixedChunker{}).Chunks(line, window) {
				if !yield(chunk) {
					return
				}
			}
		}
	}
}

var (
	_ retrieval.Chunker     = (*Lines)(nil)
	_ caddyfile.Unmarshaler = (*Lines)(nil)
)
