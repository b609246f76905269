package caddymodule

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const storeRedis = "redis"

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

var storeOptions = options[Store]{
	"ca_file": text("<path>", func(s *Store) *string { return &s.CAFile }),
}

func parseStore(h *Handler, l *line) error {
	h.Store = &Store{Kind: l.args[0], URL: l.args[1]}
	return storeOptions.parseBlock(l, h.Store)
}

func (s *Store) check() error {
	switch {
	case s == nil:
		return nil
	case s.Kind != storeRedis:
		// It is not repeated, since it may be a URL in the wrong place.
		return errors.New("the only kind is redis, which serves for Valkey too")
	}
	if err := checkFixed(s.URL); err != nil || placeholderPattern.MatchString(s.URL) {
		return err
	}
	return store.RedisConfig{URL: s.URL}.Check()
}

// redisSettings is a Store with its placeholders and files read.
type redisSettings struct {
	config store.RedisConfig
	digest [sha256.Size]byte // of all that is in config
}

// load takes the handler with its own settings resolved. Addresses stay out of the namespace,
// since each node may have its own.
func (s *Store) load(h *Handler) (*redisSettings, error) {
	if s == nil {
		return nil, nil
	}
	url, err := loadFixed(s.URL)
	if err != nil {
		return nil, err
	}
	config := store.RedisConfig{URL: url, Namespace: []string{h.AppID, cmp.Or(h.Name, defaultName), h.Path}}
	var authorities []byte
	if s.CAFile != "" {
		if authorities, err = readAuthorities(s.CAFile, &config); err != nil {
			return nil, inOption("ca_file", err)
		}
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", url, config.Namespace, authorities))
	return &redisSettings{config, digest}, config.Check()
}

func readAuthorities(file string, into *store.RedisConfig) ([]byte, error) {
	path, err := loadFixed(file)
	if err != nil {
		return nil, err
	}
	pem, err := os.ReadFile(path) //nolint:gosec // the operator's own choice
	if err != nil {
		return nil, err
	}
	if into.RootCAs = x509.NewCertPool(); !into.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s has no certificate in PEM form, which starts with -----BEGIN CERTIFICATE-----", path)
	}
	return pem, nil
}
