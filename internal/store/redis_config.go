package store

import (
	"crypto/x509"
	"errors"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// redisConnections is enough for tens of thousands of operations a second at a millisecond each.
const redisConnections = 64

// RedisConfig says where a [Redis] keeps its state.
type RedisConfig struct {
	// URL is redis://[[user]:password@]host[:port][/database], or rediss:// for TLS.
	URL string
	// RootCAs replaces the system's authorities for TLS.
	RootCAs *x509.CertPool
	// Namespace is the same for stores that share their state, and differs for those that must not.
	Namespace []string
}

// The parser's own errors repeat the URL, password and all.
var errRedisURL = errors.New("must be redis://[[<user>]:<password>@]<host>[:<port>][/<database number>], " +
	"or rediss:// for TLS, with no query; percent-encode any / ? # % or space in the password")

// Check reports a mistake in the URL, without repeating it.
func (c RedisConfig) Check() error {
	_, err := c.options()
	return err
}

func (c RedisConfig) options() (*redis.Options, error) {
	u, err := url.Parse(c.URL)
	if err != nil || u.Hostname() == "" || u.Scheme == "unix" || strings.ContainsAny(c.URL, "?#") {
		return nil, errRedisURL
	}
	options, err := redis.ParseURL(c.URL)
	if err != nil || options.DB < 0 {
		return nil, errRedisURL
	}
	if options.Username != "" && options.Password == "" {
		return nil, errors.New("has a user but no password: a password alone is written redis://:<password>@<host>")
	}
	if c.RootCAs != nil {
		if options.TLSConfig == nil {
			return nil, errors.New("must start with rediss:// for a certificate authority to count")
		}
		options.TLSConfig.RootCAs = c.RootCAs
	}
	options.MaxRetries = -1 // none: a failed operation may have taken effect
	options.DialerRetries = 1
	options.DialTimeout = redisTimeout
	options.ReadTimeout = redisTimeout
	options.ContextTimeoutEnabled = true
	options.PoolSize = redisConnections
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return options, nil
}

func (c RedisConfig) prefix() namespace {
	prefix := "parse_mcp:v1:"
	for _, part := range c.Namespace {
		prefix += url.QueryEscape(part) + ":"
	}
	return namespace(prefix)
}
