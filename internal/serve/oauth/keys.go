package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// any reports whether one of the keys fits. If none does, the issuer may have a new one.
func (c *keyCache) any(ctx context.Context, fits func(jose.JSONWebKey) bool) (bool, error) {
	if set := c.latest.Load(); c.now().Sub(set.fetched) < keyLifetime && slices.ContainsFunc(set.keys, fits) {
		return true, nil
	}
	select {
	case <-c.fetches.DoChan("", func() (any, error) { c.refresh(context.WithoutCancel(ctx)); return nil, nil }):
	case <-ctx.Done():
		return false, ctx.Err()
	}
	set := c.latest.Load()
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
	if set.tried, set.err = c.now(), err; err == nil {
		set.keys, set.fetched = keys, set.tried
	}
	c.latest.Store(&set)
}

func (c *keyCache) fetch(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	address := c.url
	if address == "" {
		if address, err = c.discover(ctx); err != nil {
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
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s lists no public signing key", address)
	}
	return keys, nil
}

// discover tries the places of OpenID Connect and of RFC 8414.
func (c *keyCache) discover(ctx context.Context) (keysURL string, failures error) {
	issuer, err := url.Parse(strings.TrimSuffix(c.issuer, "/"))
	if err != nil {
		return "", err
	}
	for _, address := range []string{issuer.String() + "/.well-known/openid-configuration", originOf(issuer) + serverMetadataPath + issuer.EscapedPath()} {
		var metadata struct {
			Issuer  string `json:"issuer"`
			KeysURL string `json:"jwks_uri"`
		}
		switch err := getJSON(ctx, c.http, address, maxKeySetSize, &metadata); {
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", address, err))
		case metadata.Issuer != c.issuer:
			return "", fmt.Errorf("%s spells the issuer %q", address, metadata.Issuer)
		case !strings.HasPrefix(metadata.KeysURL, "https://") && !strings.HasPrefix(metadata.KeysURL, issuer.Scheme+"://"):
			return "", fmt.Errorf("%s names no https jwks_uri", address)
		default:
			return metadata.KeysURL, nil
		}
	}
	return "", failures
}

func getJSON(ctx context.Context, client *http.Client, address string, limit int64, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("HTTP %d", response.StatusCode)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
