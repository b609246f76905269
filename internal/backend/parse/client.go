// Package parse talks to Parse Server's REST API. It renders typed queries and never forwards
// text that a caller wrote; it decides no policy.
package parse

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	dialTimeout = 3 * time.Second
	// idleTimeout is under Node's five seconds, so that Parse never closes a connection as we use it.
	idleTimeout  = 4 * time.Second
	maxIdleConns = 256
	// maxQueryInURL is under the limit of common proxies. Longer queries go in a body.
	maxQueryInURL = 4 << 10
	// maxValueBytes bounds one row, or one whole reply that holds no rows.
	maxValueBytes = 32 << 20

	exampleURL = "http://127.0.0.1:1337/parse"
)

// Config names a Parse app and its keys.
type Config struct {
	ServerURL     string
	AppID         string
	MasterKey     string
	RESTAPIKey    string
	ClientKey     string
	JavaScriptKey string
	DotNetKey     string
	// StoredSession, if set, finds the user of a live session in the app's database, or returns "".
	// It is asked only if Parse Server cannot be.
	StoredSession func(ctx context.Context, token string) (userID string, err error)
	// TriggerTTL is the longest that a newly deployed find trigger can go unnoticed.
	// Zero is [DefaultTriggerTTL]. If it is negative, every call asks afresh.
	TriggerTTL time.Duration
	// Logger is told of triggers that cannot be ruled out. Default: [slog.Default].
	Logger *slog.Logger
}

// Credential is whose rights a request has. The zero Credential is an anonymous client's.
type Credential struct {
	Master       bool
	SessionToken string
}

var master = Credential{Master: true}

// Client is safe for concurrent use.
type Client struct {
	config Config
	// mountPath is that of ServerURL, with which each path inside a batch begins.
	mountPath string
	http      *http.Client
	probes    *probeCache
	// protections holds what the probes for protected fields have found.
	protections protectionCache
	// largestPage is the most rows that one reply has held: see [Client.mayBeClamped].
	largestPage atomic.Int64
	// database is the one behind Parse Server, once a reply has shown it: see [search.onPostgres].
	database atomic.Int32
}

// New returns a Client. It dials nothing.
func New(config Config) (*Client, error) {
	config.ServerURL = strings.TrimRight(config.ServerURL, "/")
	base, err := url.Parse(config.ServerURL)
	if err != nil || !isServerURL(base) {
		return nil, errors.New("server_url must be Parse Server's http or https address, such as " + exampleURL)
	}
	if config.AppID == "" {
		return nil, errors.New("app_id is required")
	}
	return &Client{
		config:    config,
		mountPath: base.Path,
		http:      newHTTPClient(),
		probes:    newProbeCache(config.TriggerTTL, config.Logger),
	}, nil
}

func isServerURL(base *url.URL) bool {
	isHTTP := base.Scheme == "http" || base.Scheme == "https"
	return isHTTP && base.Host != "" && base.RawQuery == "" && base.Fragment == ""
}

func newHTTPClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSHandshakeTimeout: dialTimeout,
			ForceAttemptHTTP2:   true,
			IdleConnTimeout:     idleTimeout,
			MaxIdleConnsPerHost: maxIdleConns,
		},
		// A redirect would carry the keys to wherever it points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Close releases idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// HasMasterKey reports whether the schema and roles can be read.
func (c *Client) HasMasterKey() bool { return c.config.MasterKey != "" }

// read sends a GET and hands the body of a successful reply to consume.
func (c *Client) read(
	ctx context.Context, as Credential, path string, params url.Values, consume func(io.Reader) error,
) error {
	request, err := c.newRead(ctx, path, params)
	if err != nil {
		return err
	}
	return c.send(request, as, consume)
}

func (c *Client) newRead(ctx context.Context, path string, params url.Values) (*http.Request, error) {
	if query := params.Encode(); len(query) <= maxQueryInURL && !namesJSONWord(params) {
		address := strings.TrimSuffix(c.config.ServerURL+path+"?"+query, "?")
		return http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	}
	return c.newReadByPost(ctx, path, params)
}

// newReadByPost returns a GET whose parameters are in a body, which no proxy cuts or logs.
func (c *Client) newReadByPost(ctx context.Context, path string, params url.Values) (*http.Request, error) {
	fields := map[string]string{"_method": http.MethodGet}
	for name := range params {
		fields[name] = params.Get(name)
	}
	request, err := c.newWithBody(ctx, http.MethodPost, path, fields)
	if err != nil {
		return nil, err
	}
	// Parse Server drops the connection after some refusals. This header is not sent, and lets Go
	// try another connection, as it would for a GET.
	request.Header["Idempotency-Key"] = nil
	return request, nil
}

// newWithBody returns a request with a JSON body, or with none if body is nil.
func (c *Client) newWithBody(ctx context.Context, method, path string, body any) (*http.Request, error) {
	if body == nil {
		return http.NewRequestWithContext(ctx, method, c.config.ServerURL+path, http.NoBody)
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.config.ServerURL+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	return request, nil
}

func (c *Client) send(request *http.Request, as Credential, consume func(io.Reader) error) error {
	_, err := c.exchange(request, as, consume)
	return err
}

// exchange also returns the answer behind an error, if one came that is not a success.
func (c *Client) exchange(request *http.Request, as Credential, consume func(io.Reader) error) (*errorReply, error) {
	addFunctionHeaders(request)
	c.authorize(request, as)
	response, err := c.do(request)
	if err != nil {
		return nil, broken(request.Context(), err)
	}
	defer func() { _ = response.Body.Close() }()
	load.From(request.Context()).CountReply(response.ContentLength)
	if response.StatusCode/100 != 2 {
		reply := readErrorReply(response)
		c.warnOfLostParams(request.Context(), reply)
		reply.text = redactRefusal(request, reply.text)
		return &reply, reply.failure(as)
	}
	if err := consume(response.Body); err != nil {
		return nil, broken(request.Context(), err)
	}
	return nil, nil
}

func (c *Client) authorize(request *http.Request, as Credential) {
	set := func(name, value string) {
		if value != "" {
			request.Header[name] = []string{value}
		}
	}
	set("X-Parse-Application-Id", c.config.AppID)
	set("X-Parse-Rest-Api-Key", c.config.RESTAPIKey)
	set("X-Parse-Client-Key", c.config.ClientKey)
	set("X-Parse-Javascript-Key", c.config.JavaScriptKey)
	set("X-Parse-Windows-Key", c.config.DotNetKey)
	// Never both: Parse would take the master key and ignore the token.
	if as.Master && as.SessionToken == "" {
		set("X-Parse-Master-Key", c.config.MasterKey)
		return
	}
	set("X-Parse-Session-Token", as.SessionToken)
	set("X-Forwarded-For", callerAddress(request.Context()))
}

// into decodes a whole reply.
func into(reply any) func(io.Reader) error {
	return func(body io.Reader) error {
		data, err := io.ReadAll(&boundedReader{body, maxValueBytes})
		if err != nil {
			return err
		}
		return json.Unmarshal(data, reply)
	}
}

// boundedReader fails, where io.LimitReader would pass for the end of the input.
type boundedReader struct {
	reader io.Reader
	left   int
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.left <= 0 {
		return 0, fault.Errorf(fault.InvalidQuery,
			"Parse Server sent a row or reply of more than %d MiB. Ask for fewer fields with keys.", maxValueBytes>>20)
	}
	n, err := b.reader.Read(p[:min(len(p), b.left)])
	b.left -= n
	return n, err
}

// broken describes a request that got no complete answer.
func broken(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	// The URL holds the caller's filter, which must stay out of the log.
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return fault.ParseServer.Outage(fmt.Errorf("parse server: %w", err))
}
