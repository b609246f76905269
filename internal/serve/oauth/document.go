package oauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
)

const (
	maxDocumentURL     = 512
	maxDocumentSize    = 16 << 10
	maxCachedDocuments = 1000
	documentLifetime   = 10 * time.Minute
	documentTimeout    = 5 * time.Second

	// Strangers choose what is fetched, so each may cause only so many fetches in a minute.
	maxFetchesBySender = 20
)

var errPrivateAddress = errors.New("the address is not a public one")

// documents fetches client ID metadata documents: a client's id is the URL of its registration.
type documents struct {
	http    *http.Client
	clients *cache.Cache[client]
}

func newDocuments(transport http.RoundTripper) *documents {
	return &documents{
		http:    &http.Client{Transport: transport, CheckRedirect: refuseRedirect},
		clients: cache.New[client](maxCachedDocuments, documentLifetime, documentTimeout),
	}
}

// publicOnly judges the address that is about to be dialled, so a name cannot resolve to one
// address for the check and another for the request. A proxy would hide it, so none is used.
func publicOnly() *http.Transport {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(address)
		if err != nil || !isPublic(to.Addr()) {
			return errPrivateAddress
		}
		return nil
	}}
	return &http.Transport{
		DialContext:            dialer.DialContext,
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: maxDocumentSize,
	}
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// reserved holds the special-purpose ranges that package netip has no test for, and those that
	// wrap an IPv4 address.
	reserved = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("192.0.2.0/24"),
		netip.MustParsePrefix("192.88.99.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("198.51.100.0/24"),
		netip.MustParsePrefix("203.0.113.0/24"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/23"),
		netip.MustParsePrefix("2001:db8::/32"),
		netip.MustParsePrefix("2002::/16"),
		netip.MustParsePrefix("3fff::/20"),
	}
)

func isPublic(address netip.Addr) bool {
	address = address.Unmap()
	if !address.IsGlobalUnicast() || address.IsPrivate() {
		return false
	}
	if !address.Is4() && !globalIPv6.Contains(address) {
		return false
	}
	return !slices.ContainsFunc(reserved, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// isPlainPath refuses the root, and a path with dot segments or doubled slashes.
func isPlainPath(p string) bool {
	return len(p) > 1 && path.Clean(p) == strings.TrimSuffix(p, "/")
}

func (s *Server) readDocument(r Request, id string) (client, error) {
	u, err := parseRedirect(id)
	if err != nil || len(id) > maxDocumentURL || !isPlainPath(u.Path) {
		return client{}, refuse(invalidClient,
			"The application's client_id must be an https URL with a plain path, of at most %d characters.",
			maxDocumentURL)
	}
	return s.documents.clients.Get(r.Context(), id, func(ctx context.Context) (client, error) {
		wait, err := s.state.Store.Spend(ctx, "oauth:v1:fetches:"+r.Sender, 1, maxFetchesBySender, time.Minute)
		switch {
		case err != nil:
			return client{}, err
		case wait > 0:
			return client{}, tooManyAttempts(wait)
		}
		return s.fetchDocument(ctx, id, u)
	})
}

func (s *Server) fetchDocument(ctx context.Context, id string, u *url.URL) (client, error) {
	var document clientMetadata
	if err := getJSON(ctx, s.documents.http, id, maxDocumentSize, &document); err != nil {
		// One answer for every cause, or the page would map the network for a stranger.
		s.config.Logger.WarnContext(ctx, "a client's metadata document could not be read",
			"host", u.Host, "cause", err.Error())
		return client{}, refuse(invalidClient, "The application's description could not be read from %s. "+
			"It must be JSON of at most %d KiB, at a public address, with no redirect.", u.Host, maxDocumentSize>>10)
	}
	c, err := document.client()
	switch {
	case document.ID != id:
		err = errors.New("its client_id is not its own address")
	case !document.allowsPublicClient():
		err = fmt.Errorf("it does not allow the token endpoint auth method %q, the only one here", noClientAuth)
	}
	if err != nil {
		return client{}, refuse(invalidClient, "The application's description at %s cannot be used: %s", u.Host, err)
	}
	c.Publisher = u.Host
	return c, nil
}

func (m clientMetadata) allowsPublicClient() bool {
	return m.AuthMethod == "" || m.AuthMethod == noClientAuth || slices.Contains(m.AuthMethods, noClientAuth)
}
