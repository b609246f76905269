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

	lru "github.com/hashicorp/golang-lru/v2"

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
	// copies holds the last good one of each, by the client's name.
	copies *lru.Cache[string, documentCopy]
}

func newDocuments(transport http.RoundTripper) *documents {
	copies, _ := lru.New[string, documentCopy](maxCachedDocuments) // the size is positive
	return &documents{
		copies:  copies,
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
	name := s.sealer.name("client", id)
	var document clientMetadata
	err := getJSON(ctx, s.documents.http, id, maxDocumentSize, &document)
	// The fetch may have used up its time.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), documentTimeout)
	defer cancel()
	if err != nil {
		return s.doWithoutDocument(ctx, name, u.Host, err)
	}
	c, err := document.client()
	switch {
	case document.ID != id:
		err = errors.New("its client_id is not its own address")
	case !document.allowsPublicClient():
		err = fmt.Errorf("it does not allow the token endpoint auth method %q, the only one here", noClientAuth)
	}
	if err != nil {
		s.forgetDocument(ctx, name)
		return client{}, refuse(invalidClient, "The application's description at %s cannot be used: %s", u.Host, err)
	}
	s.rememberDocument(ctx, name, c)
	c.Publisher = u.Host
	return c, nil
}

// doWithoutDocument returns the last good copy of a document that could not be read, if there is one.
func (s *Server) doWithoutDocument(ctx context.Context, name, host string, cause error) (client, error) {
	var kept documentCopy
	found := false
	if isWithdrawn(cause) {
		s.forgetDocument(ctx, name)
	} else {
		kept, found = s.lastGoodCopy(ctx, name)
	}
	s.config.Logger.WarnContext(ctx, "a client's metadata document could not be read",
		"host", host, "cause", cause.Error(), "last_good_copy_serves", found, "if_it_lasts", documentsAdvice)
	if !found {
		// One answer for every cause, or the page would map the network for a stranger.
		return client{}, refuse(invalidClient, "The application's description could not be read from %s. "+
			"It must be JSON of at most %d KiB, at a public address, with no redirect. "+
			"If it is, the operator can set client_documents off.", host, maxDocumentSize>>10)
	}
	kept.Client.Publisher = host
	return kept.Client, nil
}

func (m clientMetadata) allowsPublicClient() bool {
	return m.AuthMethod == "" || m.AuthMethod == noClientAuth || slices.Contains(m.AuthMethods, noClientAuth)
}
