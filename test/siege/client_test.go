package siege

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/tidwall/gjson"
)

// background outlasts a test's own context, as its clean-up must.
var background = context.Background()

// maxResultBytes is the default max_result_tokens.
const maxResultBytes = 20_000 * 4

// A protocol is a version of HTTP.
type protocol string

const (
	overHTTP1 protocol = "http1"
	overHTTP2 protocol = "http2"
	overHTTP3 protocol = "http3"
)

// newTransport returns one whose streams take only window bytes that are not read. Zero is the usual.
func newTransport(p protocol, roots *x509.CertPool, window int) http.RoundTripper {
	config := &tls.Config{RootCAs: roots, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	if p == overHTTP3 {
		bytes := uint64(max(window, 0))
		windows := &quic.Config{InitialStreamReceiveWindow: bytes, MaxStreamReceiveWindow: bytes}
		return &http3.Transport{TLSClientConfig: config, QUICConfig: windows}
	}
	transport := &http.Transport{
		TLSClientConfig: config,
		Protocols:       new(http.Protocols),
		HTTP2:           &http.HTTP2Config{MaxReceiveBufferPerStream: window},
	}
	if p == overHTTP2 {
		// Otherwise each request that is sent before the first connection is open dials its own.
		transport.MaxConnsPerHost = 1
	}
	transport.Protocols.SetHTTP1(p == overHTTP1)
	transport.Protocols.SetHTTP2(p == overHTTP2)
	return transport
}

// A client is one user's. It ends no test, so any goroutine or process may use it.
type client struct {
	endpoint  string
	header    http.Header
	transport http.RoundTripper
}

func newClient(endpoint, token string, transport http.RoundTripper) client {
	return client{endpoint: endpoint, transport: transport, header: http.Header{
		"Authorization": {"Bearer " + token},
		"Content-Type":  {"application/json"},
		"Accept":        {"application/json, text/event-stream"},
	}}
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

// start sends a request, and returns once the reply has begun. A negative length is not declared.
func (c client) start(ctx context.Context, method string, body io.Reader, length int) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.endpoint, body)
	if err != nil {
		return nil, err
	}
	request.Header = c.header
	request.ContentLength = int64(length)
	return c.transport.RoundTrip(request)
}

// An answer is a whole reply, or the error that came in its place.
type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

func readAnswer(response *http.Response, err error) answer {
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{status: response.StatusCode, header: response.Header, body: string(body), err: err}
}

func (c client) send(ctx context.Context, method, body string) answer {
	if body == "" {
		return readAnswer(c.start(ctx, method, http.NoBody, 0))
	}
	return readAnswer(c.start(ctx, method, strings.NewReader(body), len(body)))
}

var lastID atomic.Int64

func rpcBody(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, lastID.Add(1), method, params)
}

func callBody(tool, arguments string) string {
	return rpcBody("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

func (c client) rpc(ctx context.Context, method, params string) answer {
	return c.send(ctx, http.MethodPost, rpcBody(method, params))
}

func (c client) call(ctx context.Context, tool, arguments string) answer {
	return c.send(ctx, http.MethodPost, callBody(tool, arguments))
}

// inSession returns a client that sends a new session's id.
func (c client) inSession(ctx context.Context) (client, answer) {
	got := c.rpc(ctx, "initialize", `{"protocolVersion":"2025-11-25","capabilities":{}}`)
	return c.with("Mcp-Session-Id", got.header.Get("Mcp-Session-Id")), got
}

// listen opens the session's stream, which lasts as long as ctx.
func (c client) listen(ctx context.Context) answer {
	response, err := c.start(ctx, http.MethodGet, http.NoBody, 0)
	if err != nil || response.StatusCode != http.StatusOK {
		return readAnswer(response, err)
	}
	return answer{status: response.StatusCode}
}

// An outcome is how a request ended: one of these, an HTTP status or a tool's error code.
type outcome string

const (
	served outcome = "served"
	// refused means a refusal that says when to try again.
	refused outcome = "refused"
	// dropped means that the connection or the stream was closed.
	dropped   outcome = "dropped"
	oversized outcome = "oversized"
	// tooCostly is the code of a query that is refused for what it would make or spend.
	tooCostly outcome = "invalid_query"
)

func (a answer) text() string { return gjson.Get(a.body, "result.content.0.text").Str }

func (a answer) outcome() outcome {
	failure := gjson.Get(a.body, "result._meta").Map()
	switch {
	case a.err != nil:
		return dropped
	case a.header.Get("Retry-After") != "":
		return refused
	case a.status >= http.StatusMultipleChoices || gjson.Get(a.body, "error").Exists():
		return outcome(fmt.Sprintf("HTTP %d %s", a.status, gjson.Get(a.body, "error.code").Raw))
	case failure["parse.error_code"].Str == "rate_limited" && failure["parse.retry_after"].Num > 0:
		return refused
	case failure["parse.error_code"].Exists():
		return outcome(failure["parse.error_code"].Str)
	case len(a.text()) > maxResultBytes:
		return oversized
	}
	return served
}

// problem returns nil if the request was served, and the result holds the text.
func (a answer) problem(want string) error {
	if a.outcome() == served && strings.Contains(a.text(), want) {
		return nil
	}
	if a.err != nil {
		return a.err
	}
	return fmt.Errorf("got HTTP %d and %.400s, want a result with %q", a.status, a.body, want)
}
