package endpoint

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const storeRedis = "redis"

// Store is where the nodes of an endpoint keep what they share.
type Store struct {
	Kind string
	URL  string
	// CAFile is empty for the system's certificate authorities.
	CAFile string

	SentinelUsername, SentinelPassword string
	// WaitReplicas is nil to follow the server.
	WaitReplicas *int
}

func (s *Store) redis() store.RedisConfig {
	return store.RedisConfig{
		URL:              s.URL,
		SentinelUsername: s.SentinelUsername,
		SentinelPassword: s.SentinelPassword,
		WaitReplicas:     s.WaitReplicas,
	}
}

func (s *Spec) validateStore() error {
	switch {
	case s.Store == nil:
		return nil
	case s.Store.Kind != storeRedis:
		// It is not repeated, since it may be a URL in the wrong place.
		return option.In("store", errors.New("the only kind is redis, which serves for Valkey too"))
	case s.Store.URL == "":
		return option.In("store", errors.New("is empty"))
	case s.isUnread(s.Store.URL):
		return nil
	}
	return option.In("store", s.Store.redis().Check())
}

// loadStore reads the store's certificate authorities, and dials nothing. Addresses stay out of the
// namespace, since each node may have its own.
func (e *Endpoint) loadStore() error {
	s := &e.Spec
	if s.Store == nil {
		return nil
	}
	config := s.Store.redis()
	config.Namespace = []string{s.App.AppID, s.Label(), s.Path}
	var authorities []byte
	if s.Store.CAFile != "" {
		var err error
		authorities, config.RootCAs, err = readAuthorities(s.Store.CAFile)
		if err != nil {
			return option.In("ca_file", err)
		}
	}
	e.Redis = &config
	settings := fmt.Appendf(nil, "%q %q %q %q %q",
		config.URL, config.Namespace, authorities, config.SentinelUsername, config.SentinelPassword)
	if config.WaitReplicas != nil {
		settings = fmt.Append(settings, *config.WaitReplicas)
	}
	e.storeDigest = sha256.Sum256(settings)
	return config.Check()
}

func readAuthorities(path string) ([]byte, *x509.CertPool, error) {
	pem, err := os.ReadFile(path) //nolint:gosec // the operator's own choice
	if err != nil {
		return nil, nil, err
	}
	pool := x509.NewCertPool()
	found := pool.AppendCertsFromPEM(pem)
	if !found {
		const message = "has no certificate in PEM form, which starts with -----BEGIN CERTIFICATE-----"
		return nil, nil, fmt.Errorf("%s %s", path, message)
	}
	return pem, pool, nil
}
