package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// redisConnections is enough for tens of thousands of operations a second at a millisecond each.
	redisConnections = 64
	sentinelPort     = "26379"
)

// RedisConfig says where a [Redis] keeps its state.
type RedisConfig struct {
	// URL has one of these forms, with rediss in place of redis for TLS:
	//
	//	redis://[[user]:password@]host[:port][/database]
	//	redis+sentinel://[[user]:password@]host[:port][,host[:port]...]/name[/database]
	//	redis+cluster://[[user]:password@]host[:port][,host[:port]...]
	URL string
	// RootCAs replaces the system's authorities for TLS.
	RootCAs *x509.CertPool
	// SentinelUsername and SentinelPassword are for the sentinels. The password defaults to the URL's.
	SentinelUsername, SentinelPassword string
	// WaitReplicas is how many replicas must have a value before its write succeeds. Nil means all
	// that are attached, and for a server at one address only a short wait for them.
	WaitReplicas *int
	// Namespace is the same for stores that share their state, and differs for those that must not.
	Namespace []string
}

// A topology is how the primary is found. Its value is the end of the URL's scheme.
type topology string

const (
	oneAddress topology = ""
	sentinel   topology = "sentinel"
	cluster    topology = "cluster"
)

// A deployment is a RedisConfig that has been read.
type deployment struct {
	topology topology
	// seeds are the URL's addresses: the server, or else those that know where it is.
	seeds []string
	// primaryName is what the sentinels call the primary.
	primaryName string
	// options are for a server that holds data. Their address is the first seed.
	options redis.Options

	sentinelUsername, sentinelPassword string
	waitReplicas                       *int
}

const urlAdvice = "with no query; percent-encode any / ? # % or space in the password"

// The parser's own errors repeat the URL, password and all.
var urlErrors = map[topology]error{
	oneAddress: errors.New("must be redis://[[<user>]:<password>@]<host>[:<port>][/<database number>], " +
		"or rediss:// for TLS, " + urlAdvice + "; for several hosts, start with redis+sentinel:// or redis+cluster://"),
	sentinel: errors.New("must be redis+sentinel://[[<user>]:<password>@]<host>[:<port>],<host>[:<port>]" +
		"/<the primary's name>[/<database number>], or rediss+sentinel:// for TLS, " + urlAdvice),
	cluster: errors.New("must be redis+cluster://[[<user>]:<password>@]<host>[:<port>],<host>[:<port>], " +
		"or rediss+cluster:// for TLS, with no database and " + urlAdvice),
}

// Check reports a mistake in the configuration, without repeating the URL.
func (c RedisConfig) Check() error {
	_, err := c.read()
	return err
}

func (c RedisConfig) read() (*deployment, error) {
	d, err := parseRedisURL(c.URL)
	if err != nil {
		return nil, err
	}
	options := &d.options
	switch {
	case options.Username != "" && options.Password == "":
		return nil, errors.New("has a user but no password: a password alone is written redis://:<password>@<host>")
	case c.RootCAs != nil && options.TLSConfig == nil:
		return nil, errors.New("must start with rediss:// for a certificate authority to count")
	case d.topology != sentinel && c.SentinelUsername+c.SentinelPassword != "":
		return nil, errors.New("must start with redis+sentinel:// for sentinel_username or sentinel_password to count")
	case c.WaitReplicas != nil && *c.WaitReplicas < 0:
		return nil, errors.New("wait_replicas cannot be negative: 0 waits for none")
	}
	d.sentinelUsername = c.SentinelUsername
	d.sentinelPassword = cmp.Or(c.SentinelPassword, options.Password)
	d.waitReplicas = c.WaitReplicas
	if options.TLSConfig != nil {
		options.TLSConfig.RootCAs = c.RootCAs
	}
	options.MaxRetries = -1 // none: a failed operation may have taken effect
	options.DialerRetries = 1
	options.DialTimeout = redisTimeout
	options.ReadTimeout = redisTimeout
	options.ContextTimeoutEnabled = true
	options.PoolSize = redisConnections
	options.PipelinePoolSize = -1 // no second pool, which could outlast a failover
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return d, nil
}

// parseRedisURL makes a plain URL of each host, so that one parser judges every form.
func parseRedisURL(text string) (*deployment, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	scheme, kind, _ := strings.Cut(strings.ToLower(scheme), "+")
	d := &deployment{topology: topology(kind)}
	mistake, isKnown := urlErrors[d.topology]
	if !isKnown {
		return nil, urlErrors[oneAddress]
	}
	authority, database, _ := strings.Cut(rest, "/")
	if d.topology == sentinel {
		d.primaryName, database, _ = strings.Cut(database, "/")
	}
	hostsAt := strings.LastIndex(authority, "@") + 1
	hosts := strings.Split(authority[hostsAt:], ",")
	if scheme == "unix" || strings.ContainsAny(text, "?#") || !d.accepts(hosts, database) {
		return nil, mistake
	}
	for _, host := range hosts {
		options := d.parseHost(scheme + "://" + authority[:hostsAt] + host + "/" + database)
		if options == nil {
			return nil, mistake
		}
		if d.seeds == nil {
			d.options = *options
		}
		d.seeds = append(d.seeds, options.Addr)
	}
	return d, nil
}

func (d *deployment) accepts(hosts []string, database string) bool {
	switch d.topology {
	case sentinel:
		// An @ here is the end of a password that has a slash in it.
		return d.primaryName != "" && !strings.Contains(d.primaryName, "@")
	case cluster:
		return database == "" || database == "0"
	}
	return len(hosts) == 1
}

// parseHost returns nil for a bad URL.
func (d *deployment) parseHost(plainURL string) *redis.Options {
	u, err := url.Parse(plainURL)
	if err != nil || u.Hostname() == "" {
		return nil
	}
	options, err := redis.ParseURL(plainURL)
	if err != nil || options.DB < 0 {
		return nil
	}
	if d.topology == sentinel && u.Port() == "" {
		options.Addr = net.JoinHostPort(u.Hostname(), sentinelPort)
	}
	return options
}

// tlsFor returns the TLS settings for one server of several. Sentinels and clusters give addresses that a
// certificate seldom lists, so it may instead be valid for a host of the URL.
func (d *deployment) tlsFor(address string) *tls.Config {
	var names []string
	for _, known := range append([]string{address}, d.seeds...) {
		host, _, _ := net.SplitHostPort(known)
		names = append(names, host)
	}
	config := d.options.TLSConfig.Clone()
	config.ServerName = names[0]
	config.InsecureSkipVerify = true // VerifyConnection does it.
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		if !slices.ContainsFunc(names, func(name string) bool { return leaf.VerifyHostname(name) == nil }) {
			return x509.HostnameError{Certificate: leaf, Host: names[0]}
		}
		intermediates := x509.NewCertPool()
		for _, certificate := range state.PeerCertificates[1:] {
			intermediates.AddCert(certificate)
		}
		_, err := leaf.Verify(x509.VerifyOptions{Roots: config.RootCAs, Intermediates: intermediates})
		return err
	}
	return config
}

// prefix starts every key and channel. In a cluster its hash tag keeps them all on one primary: a
// publisher is told only of the subscribers on its own server.
func (c RedisConfig) prefix(layout topology) namespace {
	prefix := "parse_mcp:v1:"
	for _, part := range c.Namespace {
		prefix += url.QueryEscape(part) + ":"
	}
	if layout == cluster {
		prefix += "{" + hashed(prefix)[:8] + "}:"
	}
	return namespace(prefix)
}
