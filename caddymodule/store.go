package caddymodule

import (
	"fmt"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
)

// Store is where nodes keep what they share. Handlers that have the same store, app id, name and
// path are one server.
type Store struct {
	// Kind is redis, which serves for Valkey too.
	Kind string `json:"kind"`

	// URL is redis://[[user]:password@]host[:port][/database], or rediss:// for TLS. Sentinel takes
	// redis+sentinel://[[user]:password@]host[:port],host[:port]/name[/database], and Cluster
	// redis+cluster://[[user]:password@]host[:port],host[:port].
	URL string `json:"url"`

	// CAFile is a PEM file of the authorities that may sign the server's certificate.
	// Default: the system's.
	CAFile string `json:"ca_file,omitempty"`

	// SentinelUsername is the user on the sentinels. Default: their default user.
	SentinelUsername string `json:"sentinel_username,omitempty"`

	// SentinelPassword is the password on the sentinels. Default: the URL's.
	SentinelPassword string `json:"sentinel_password,omitempty"`

	// WaitReplicas is how many replicas must have an approval, a sign-in or a journal record before it
	// counts. Lower it if a distant replica is never promoted; 0 waits for none. Default: under Sentinel
	// or Cluster all that are attached, and at least one once the primary has had one; at one address, a
	// brief wait that refuses nothing.
	WaitReplicas *int `json:"wait_replicas,omitempty"`
}

var storeOptions = grammar[Store]{
	"ca_file":           text("<path>", func(s *Store) *string { return &s.CAFile }),
	"sentinel_username": text("<name>", func(s *Store) *string { return &s.SentinelUsername }),
	"sentinel_password": text("<password>", func(s *Store) *string { return &s.SentinelPassword }),
	"wait_replicas":     {"<number>", once, parseWaitReplicas},
}

func parseWaitReplicas(s *Store, l *line) error {
	count, err := strconv.Atoi(l.args[0])
	if err != nil || count < 0 {
		return fmt.Errorf("%s is not a number of replicas, such as 1, or 0 for none", names.Quote(l.args[0]))
	}
	s.WaitReplicas = &count
	return nil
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
	read := &endpoint.Store{
		Kind:             s.Kind,
		URL:              inner.fixed("store", s.URL),
		CAFile:           inner.fixed("ca_file", s.CAFile),
		SentinelUsername: inner.fixed("sentinel_username", s.SentinelUsername),
		SentinelPassword: inner.fixed("sentinel_password", s.SentinelPassword),
		WaitReplicas:     s.WaitReplicas,
	}
	r.fail(option.In("store", inner.err))
	return read
}
