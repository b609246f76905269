package caddymodule

import (
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
)

// Store is where nodes keep what they share. Handlers that have the same store, app id, name and
// path are one server.
type Store struct {
	// Kind is redis, which serves for Valkey too.
	Kind string `json:"kind"`

	// URL is redis://[[user]:password@]host[:port][/database], or rediss:// for TLS.
	URL string `json:"url"`

	// CAFile is a PEM file of the authorities that may sign the server's certificate.
	// Default: the system's.
	CAFile string `json:"ca_file,omitempty"`
}

var storeOptions = grammar[Store]{
	"ca_file": text("<path>", func(s *Store) *string { return &s.CAFile }),
}

func parseStore(h *Handler, l *line) error {
	h.Store = &Store{Kind: l.args[0], URL: l.args[1]}
	return storeOptions.parseBlock(l, h.Store)
}

func (r *reader) store(s *Store) *endpoint.Store {
	if s == nil {
		return nil
	}
	inner := r.block()
	read := &endpoint.Store{Kind: s.Kind, URL: inner.fixed("store", s.URL), CAFile: inner.fixed("ca_file", s.CAFile)}
	r.fail(option.In("store", inner.err))
	return read
}
