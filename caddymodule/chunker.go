package caddymodule

import (
	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

// chunkerNamespace holds modules that implement [retrieval.Chunker].
const chunkerNamespace = "http.handlers.parse_mcp.chunkers"

func init() {
	caddy.RegisterModule(fixedChunker{})
	caddy.RegisterModule(sentenceChunker{})
}

// fixedChunker cuts windows of equal size.
type fixedChunker struct {
	retrieval.FixedChunker
	noArguments
}

// CaddyModule returns the Caddy module information.
func (fixedChunker) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: chunkerNamespace + ".fixed", New: func() caddy.Module { return new(fixedChunker) }}
}

// sentenceChunker cuts between sentences.
type sentenceChunker struct {
	retrieval.SentenceChunker
	noArguments
}

// CaddyModule returns the Caddy module information.
func (sentenceChunker) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  chunkerNamespace + ".sentences",
		New: func() caddy.Module { return new(sentenceChunker) },
	}
}
