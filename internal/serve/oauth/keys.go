package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"
)

const (
	// keyLifetime is the longest that a withdrawn key still counts.
	keyLifetime = 10 * time.Minute
	// keyFetchPause keeps forged tokens from becoming a load on the issuer.
	keyFetchPause   = 5 * time.Second
	keyFetchTimeout = 8 * time.Second
	maxKeySetSize   = 256 << 10
)

// A keyCache holds an issuer's public keys.
type keyCache struct {
	issuer, url string
	http        *http.Client
	now         func() time.Time
	fetches     singleflight.Group
	latest      atomic.Pointer[keySet]
}

type keySet struct {
	keys    []jose.JSONWebKey
	fetched time.Time
	// tried and err are of the last fetch, which leaves the keys as they were if it failed.
	tried time.Time
	err   error
}

func newKeyCache(issuer, keysURL string) *keyCache {
	c := &keyCache{issuer: issuer, url: keysURL, http: &http.Client{CheckRedirect: refuseRedirect}, now: time.Now}
	c.latest.Store(new(keySet))
	return c
}

func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// hasKey reports whether one of the keys fits. If none does, the issuer may have a new one.
func (c *keyCache) hasKey(ctx context.Context, fits func(jose.JSONWebKey) bool) (bool, error) {
	set := c.latest.Load()
	fresh := c.now().Sub(set.fetched) < keyLifetime
	if fresh && slices.ContainsFunc(set.keys, fits) {
		return true, nil
	}
	refreshed := c.fetches.DoChan("", func() (any, error) {
		c.refresh(context.WithoutCancel(ctx))
		return nil, nil
	})
	select {
	case <-refreshed:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	set = c.latest.Load()
	if set.err != nil {
		return false, fmt.Errorf("fetching the keys of %s: %w", c.issuer, set.err)
	}
	return slices.ContainsFunc(set.keys, fits), nil
}

func (c *keyCache) refresh(ctx context.Context) {
	set := *c.latest.Load()
	if c.now().Sub(set.tried) < keyFetchPause {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, keyFetchTimeout)
	defer cancel()
	keys, err := c.fetch(ctx)
	set.tried = c.now()
	set.err = err
	if err == nil {
		set.keys = keys
		set.fetched = set.tried
	}
	c.latest.Store(&set)
}

func (c *keyCache) fetch(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	address := c.url
	if address == "" {
		address, err = c.discover(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w; check issuer, or set jwks_url", err)
		}
	}
	var published struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := getJSON(ctx, c.http, address, maxKeySetSize, &published); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	for _, text := range published.Keys {
		// A key of a kind that we do not know must not spoil the others (RFC 7517, section 5).
		var key jose.JSONWebKey
		err := key.UnmarshalJSON(text)
		if err == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s lists no public signing key", address)
	}
	return keys, nil
}

// discover tries the addresses of OpenID Connect and of RFC 8414.
func (c *keyCache) discover(ctx context.Context) (keysURL string, failures error) {
	issuer, err := url.Parse(strings.TrimSuffix(c.issuer, "/"))
	if err != nil {
		return "", err
	}
	addresses := []string{
		issuer.String() + "/.well-known/openid-configuration",
		originOf(issuer) + serverMetadataPath + issuer.EscapedPath(),
	}
	for _, address := range addresses {
		var metadata struct {
			Issuer  string `json:"issuer"`
			KeysURL string `json:"jwks_uri"`
		}
		err := getJSON(ctx, c.http, address, maxKeySetSize, &metadata)
		scheme, _, hasScheme := strings.Cut(metadata.KeysURL, "://")
		switch {
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", address, err))
		case metadata.Issuer != c.issuer:
			return "", fmt.Errorf("%s spells the issuer %q", address, metadata.Issuer)
		case !hasScheme || (scheme != "https" && scheme != issuer.Scheme):
			return "", fmt.Errorf("%s names no https jwks_uri", address)
		default:
			return metadata.KeysURL, nil
		}
	}
	return "", failures
}
