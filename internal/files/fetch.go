package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// DefaultMaxSize is Parse Server's own default limit on uploads.
	DefaultMaxSize = 20 << 20

	fetchTimeout = 15 * time.Second
	dialTimeout  = 3 * time.Second
	// idleTimeout is under Node's five seconds, so that Parse never closes a connection as we use it.
	idleTimeout    = 4 * time.Second
	maxHeaderBytes = 64 << 10
	maxRedirects   = 5
	// firstBuffer is for a file whose length is not announced.
	firstBuffer = 64 << 10
)

// Config says what a Fetcher may request.
type Config struct {
	ServerURL, AppID string
	Origins          []string
	// MaxSize is in bytes. Default: [DefaultMaxSize].
	MaxSize int64
}

// A Fetcher gets files as a stranger would, with no key, token or cookie. It is safe for concurrent use.
type Fetcher struct {
	// route is the app's files route, with its final slash.
	route   *url.URL
	appID   string
	origins []string
	maxSize int64
	// An http.Client would put the URL in its errors, and in the Referer of a redirect.
	transport *http.Transport
}

// NewFetcher checks a Config. It dials nothing.
func NewFetcher(config Config) (*Fetcher, error) {
	route, err := url.Parse(strings.TrimRight(config.ServerURL, "/") + "/files/" + url.PathEscape(config.AppID) + "/")
	if err != nil {
		return nil, errors.New("server_url is not a URL")
	}
	f := &Fetcher{route: route, appID: config.AppID, maxSize: cmp.Or(config.MaxSize, DefaultMaxSize)}
	for _, origin := range config.Origins {
		if err := CheckOrigin(origin); err != nil {
			return nil, err
		}
		u, _ := parseWebURL(origin)
		f.origins = append(f.origins, originOf(u))
	}
	f.transport = &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout:    dialTimeout,
		ForceAttemptHTTP2:      true,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
	return f, nil
}

// MaxSize returns the size of the largest file, in bytes.
func (f *Fetcher) MaxSize() int64 { return f.maxSize }

// Close releases idle connections.
func (f *Fetcher) Close() { f.transport.CloseIdleConnections() }

// Fetch returns a file's content, which counts towards the memory of the call.
func (f *Fetcher) Fetch(ctx context.Context, from Address) ([]byte, error) {
	limited, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	data, err := f.fetch(limited, from)
	switch {
	case err == nil:
		return data, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case limited.Err() != nil:
		return nil, fault.Errorf(fault.Timeout, "The file did not arrive within %s. Try again later.", fetchTimeout)
	}
	if known, isKnown := errors.AsType[*fault.Error](err); isKnown {
		return nil, known
	}
	return nil, fault.FileHost.Outage(fmt.Errorf("fetching a file from %s: %s", originOf(from.url), causeOf(err)))
}

// causeOf leaves out the errors that quote a reply, which may repeat the signed URL.
func causeOf(err error) string {
	if text := err.Error(); !strings.Contains(text, `"`) {
		return text
	}
	return "its reply is not valid HTTP"
}

func (f *Fetcher) fetch(ctx context.Context, from Address) ([]byte, error) {
	response, err := f.follow(ctx, from)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := checkResponse(response); err != nil {
		return nil, err
	}
	if response.ContentLength > f.maxSize {
		return nil, f.errTooLarge("is " + Size(response.ContentLength) + ", which is more")
	}
	return f.readBody(ctx, response)
}

// follow holds each redirect to the same rules as the first address.
func (f *Fetcher) follow(ctx context.Context, from Address) (*http.Response, error) {
	for range maxRedirects + 1 {
		request := &http.Request{Method: http.MethodGet, URL: from.url, Header: http.Header{}}
		response, err := f.transport.RoundTrip(request.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		location := response.Header.Get("Location")
		if response.StatusCode/100 != 3 || location == "" {
			return response, nil
		}
		_ = response.Body.Close()
		from, err = f.redirected(from, location)
		if err != nil {
			return nil, err
		}
	}
	return nil, fault.Errorf(fault.InvalidArgument,
		"The file was not fetched: its address redirects more than %d times.", maxRedirects)
}

// redirected does not say where a refused redirect leads, since the row does not show that.
func (f *Fetcher) redirected(from Address, location string) (Address, error) {
	refusal := fault.Errorf(fault.SecurityBlocked, "The file was not fetched: its address redirects to one "+
		"that is neither a file of this app nor at an origin that the operator has listed under files origins.")
	next, err := from.url.Parse(location)
	if err != nil {
		return Address{}, refusal
	}
	to, err := f.Resolve(next.String(), "")
	if err != nil {
		return Address{}, refusal
	}
	return to, nil
}

func checkResponse(response *http.Response) error {
	status := response.StatusCode
	encoding := response.Header.Get("Content-Encoding")
	switch {
	case status == http.StatusOK && (encoding == "" || strings.EqualFold(encoding, "identity")):
		return nil
	case status == http.StatusOK:
		return fault.Errorf(fault.InvalidArgument, "The file's server sent it compressed, and not with gzip.")
	case status == http.StatusNotFound, status == http.StatusGone:
		return fault.Errorf(fault.InvalidArgument,
			"The file was not found (HTTP %d): the row names one that is not stored.", status)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fault.Errorf(fault.PermissionDenied, "The file's server refused to give it (HTTP %d). "+
			"No credential is sent, so the row must give a URL that is public or signed.", status)
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return fmt.Errorf("HTTP %d", status)
	}
	return fault.Errorf(fault.InvalidArgument, "The file's server answered HTTP %d, and not with the file.", status)
}

// readBody counts memory before it takes it. The limit is on what gzip has expanded.
func (f *Fetcher) readBody(ctx context.Context, response *http.Response) ([]byte, error) {
	held := load.NewHold(ctx, load.File)
	// One spare byte shows where the file ends.
	room := int(min(firstBuffer, f.maxSize)) + 1
	if response.ContentLength >= 0 {
		room = int(response.ContentLength) + 1
	}
	var data []byte
	for {
		if len(data) == cap(data) {
			if err := held.Resize(len(data) + room); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, room), data...)
			// To shrink never fails.
			_ = held.Resize(room)
			room = min(2*room, int(f.maxSize)+1)
		}
		n, err := response.Body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case int64(len(data)) > f.maxSize:
			return nil, f.errTooLarge("is larger")
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return nil, err
		}
	}
}

func (f *Fetcher) errTooLarge(howLarge string) error {
	return fault.LimitFileSize.Errorf(fault.InvalidArgument,
		"The file is too large to read: it %s than the max_size of files, %s.", howLarge, Size(f.maxSize))
}

// Size words a number of bytes.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
