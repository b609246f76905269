package mcp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const pingBody = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func nested(depth int) string {
	return rpcBody("1", "ping", strings.Repeat(`{"a":`, depth-1)+`"{[\"{["`+strings.Repeat("}", depth-1))
}

var envelopes = []struct {
	name, body   string
	status, code int
}{
	{"plain", pingBody, 200, 0},
	{"as an editor saves it", "\uFEFF " + pingBody + "\r\n", 200, 0},
	{"escaped key", `{"jsonrpc":"2.0","id":"a","m\u0065thod":"ping","params":null}`, 200, 0},
	{"at the depth limit", nested(maxDepth), 200, 0},
	{"notification", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, 202, 0},
	{"unknown notification", `{"jsonrpc":"2.0","method":"notifications/new"}`, 202, 0},
	{"reply", `{"jsonrpc":"2.0","id":1,"result":{}}`, 202, 0},
	{"error reply", `{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":""}}`, 202, 0},
	{"unknown method", rpcBody("1", "tools/run", "{}"), 200, codeUnknownMethod},
	{"method of the other era", rpcBody("1", "server/discover", "{}"), 200, codeUnknownMethod},
	{"subscribe", rpcBody("1", "resources/subscribe", `{"uri":"parse://Ticket/count"}`), 200, codeUnknownMethod},
	{"params by position", rpcBody("1", "ping", "[]"), 200, codeInvalidParams},
	{"repeated name", rpcBody("1", "tools/call", `{"name":"echo","name":"create"}`), 200, codeInvalidRequest},
	{"name in another case", rpcBody("1", "tools/call", `{"Name":"echo"}`), 200, codeInvalidParams},
	{"empty", "", 400, codeParse},
	{"cut short", pingBody[:20], 400, codeParse},
	{"two messages", pingBody + pingBody, 400, codeParse},
	{"not UTF-8", rpcBody("\"\xff\"", "ping", "{}"), 400, codeParse},
	{"too deep", nested(maxDepth + 1), 400, codeInvalidRequest},
	{"only brackets", strings.Repeat("[", 500_000), 400, codeInvalidRequest},
	{"not an object", `"ping"`, 400, codeInvalidRequest},
	{"no version", `{"id":1,"method":"ping"}`, 400, codeInvalidRequest},
	{"method in another case", `{"jsonrpc":"2.0","id":1,"Method":"ping"}`, 400, codeInvalidRequest},
	{"repeated method", `{"jsonrpc":"2.0","id":1,"method":"ping","m\u0065thod":"tools/list"}`, 400, codeInvalidRequest},
	{"null id", rpcBody("null", "ping", "{}"), 400, codeInvalidRequest},
	{"object id", rpcBody("{}", "ping", "{}"), 400, codeInvalidRequest},
	{"long id", rpcBody(strings.Repeat("1", maxIDLength+1), "ping", "{}"), 400, codeInvalidRequest},
	{"call without id", `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"create"}}`, 400, codeInvalidRequest},
	{"notification with id", rpcBody("1", "notifications/initialized", "{}"), 400, codeInvalidRequest},
	{"request and reply", `{"jsonrpc":"2.0","id":1,"method":"ping","result":{}}`, 400, codeInvalidRequest},
	{"empty batch", "[]", 400, codeInvalidRequest},
	{"batch in a batch", "[[" + pingBody + "]]", 400, codeInvalidRequest},
	{"long batch", "[" + strings.Repeat(pingBody+",", maxBatchSize) + pingBody + "]", 400, codeInvalidRequest},
	{
		"initialize in a batch", "[" + rpcBody("1", methodInitialize, `{"protocolVersion":""}`) + "]",
		400, codeInvalidRequest,
	},
	{"batch of notifications", "[" + cancelBody("1") + "]", 202, 0},
}

func TestEnvelopes(t *testing.T) {
	for _, test := range envelopes {
		t.Run(test.name, func(t *testing.T) {
			newFixture(t).client().post(test.body).wantStatus(test.status, test.code)
		})
	}
}

func TestIDsComeBackAsSent(t *testing.T) {
	c := newFixture(t).client()
	for _, id := range []string{`0`, `-1`, `""`, `"a\"\n"`, `9007199254740993`} {
		c.post(rpcBody(id, "ping", "{}")).want("id", id)
	}
}

func TestHeadersChooseTheForm(t *testing.T) {
	for _, test := range []struct {
		header, value string
		status, code  int
		contentType   string
	}{
		{"Content-Type", "Application/JSON; charset=utf-8", 200, 0, typeJSON},
		{"Content-Type", "text/plain", 415, codeInvalidRequest, typeJSON},
		{"Content-Type", "", 415, codeInvalidRequest, typeJSON},
		{"Accept", "", 200, 0, typeJSON},
		{"Accept", "*/*;q=0.1", 200, 0, typeJSON},
		{"Accept", typeStream, 200, 0, typeStream},
		{"Accept", "application/json; q=0.0, text/*", 200, 0, typeStream},
		{"Accept", "text/html", 406, codeInvalidRequest, typeJSON},
		{headerVersion, "2024-11-05", 200, 0, typeJSON},
		{headerVersion, "2025-01-01", 400, codeUnsupportedVersion, typeJSON},
	} {
		t.Run(test.header+" "+test.value, func(t *testing.T) {
			got := newFixture(t).client().with(test.header, test.value).post(pingBody)
			got.wantStatus(test.status, test.code)
			got.wantHeader("Content-Type", test.contentType)
		})
	}
}

func TestOtherHTTPMethods(t *testing.T) {
	c := newFixture(t).client()
	for _, method := range []string{http.MethodPut, http.MethodGet, http.MethodDelete} {
		got := c.send(method, "")
		got.wantStatus(405, codeInvalidRequest)
		if !strings.Contains(got.Header().Get("Allow"), "POST") {
			t.Errorf("%s: Allow is %q", method, got.Header().Get("Allow"))
		}
	}
}

func TestBodySizeLimit(t *testing.T) {
	c := newFixture(t, func(f *fixture) { f.config.MaxBodySize = int64(len(pingBody)) }).client()
	c.post(pingBody).wantStatus(200, 0)
	c.post(pingBody+" ").wantStatus(413, codeInvalidRequest)
	unknownLength := io.MultiReader(strings.NewReader(pingBody + " "))
	c.do(c.request(t.Context(), http.MethodPost, unknownLength)).wantStatus(413, codeInvalidRequest)
}

// pipeListener accepts one connection in memory, whose deadlines follow a test's fake clock.
type pipeListener struct {
	conns chan net.Conn
	once  sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *pipeListener) Close() error   { l.once.Do(func() { close(l.conns) }); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// sendRaw writes text to a real HTTP server in front of f, and returns the connection.
func sendRaw(f *fixture, text string) net.Conn {
	near, far := net.Pipe()
	listener := &pipeListener{conns: make(chan net.Conn, 1)}
	listener.conns <- far
	server := &http.Server{Handler: f.server, ReadHeaderTimeout: time.Hour}
	go func() { _ = server.Serve(listener) }()
	f.Cleanup(func() {
		must(f, errors.Join(near.Close(), server.Close()))
		time.Sleep(time.Minute) // net/http lingers over a connection that it closes
	})
	_, err := io.WriteString(near, text)
	must(f, err)
	return near
}

func rawPost(token string, length int, body string) string {
	return fmt.Sprintf("POST /mcp HTTP/1.1\r\nHost: x\r\nAuthorization: %s\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		token, length, body)
}

func TestAStalledBodyIsCutOff(t *testing.T) {
	for token, status := range map[string]int{"Bearer alice": 408, "none": 401} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			got, err := http.ReadResponse(bufio.NewReader(sendRaw(newFixture(t), rawPost(token, 100, "{"))), nil)
			must(t, err)
			defer got.Body.Close()
			if got.StatusCode != status || time.Since(start) > bodyTimeout {
				t.Errorf("got %d after %v, want %d", got.StatusCode, time.Since(start), status)
			}
		})
	}
}

func TestAuthenticationFailures(t *testing.T) {
	const private = "private cause"
	for _, test := range []struct {
		err           error
		status, code  int
		header, value string
	}{
		{
			fmt.Errorf("%s: %w", private, agent.ErrUnauthenticated), 401, codeUnauthorized,
			"WWW-Authenticate", `Bearer realm="parse_mcp"`,
		},
		{
			&fault.Error{Code: fault.RateLimited, RetryAfter: 2100 * time.Millisecond},
			429, codeTryLater, "Retry-After", "3",
		},
		{fault.ParseServer.Outage(errors.New(private)), 503, codeTryLater, "Retry-After", "2"},
		{&fault.Error{Code: fault.Timeout}, 503, codeTryLater, "Retry-After", "2"},
		{fault.Errorf(fault.InvalidArgument, private), 500, codeInternal, "Retry-After", ""},
		{errors.New(private), 500, codeInternal, "WWW-Authenticate", ""},
	} {
		f := newFixture(t)
		f.reconfigure(func(c *Config) {
			c.Authenticate = func(*http.Request) (*agent.Agent, error) { return nil, test.err }
		})
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
			got := f.client().send(method, pingBody)
			got.wantStatus(test.status, test.code)
			got.wantHeader(test.header, test.value)
			told, logged := strings.Contains(got.Body.String(), private), strings.Contains(f.log.String(), private)
			if told || logged != (test.status == 500) {
				t.Errorf("%v: the caller got %s and the log %q", test.err, got.Body, &f.log)
			}
		}
	}
}

func TestServesOnlyBetweenConfigureAndClose(t *testing.T) {
	f := newFixture(t)
	server := NewServer(store.NewMemory())
	c := f.client().on(server)
	c.post(pingBody).wantStatus(503, codeTryLater)
	server.Configure(Config{Authenticate: f.config.Authenticate, Logger: f.config.Logger})
	c.post(pingBody).wantStatus(503, codeTryLater)
	server.Configure(f.config)
	c.post(pingBody).wantStatus(200, 0)
	server.Close()
	server.Close()
	c.post(pingBody).wantStatus(503, codeTryLater)
}

func TestBatches(t *testing.T) {
	c := newFixture(t).client()
	batch := "[" + pingBody + "," + cancelBody("9") + "," + rpcBody(`"b"`, "nope", "{}") + "]"
	for _, c := range []client{c, c.initialize(batchVersion)} {
		got := c.post(batch)
		got.want("#.id", `[1,"b"]`)
		got.want("1.error.code", "-32601")
	}
	c.initialize("2025-06-18").with(headerVersion, "").post(batch).wantStatus(400, codeInvalidRequest)
	for _, version := range []string{"2024-11-05", latestSessionVersion, statelessVersion} {
		c.with(headerVersion, version).post(batch).wantStatus(400, codeInvalidRequest)
	}
	withToken := c.post("[" + pingBody + "," + rpcBody("2", "ping", `{"_meta":{"progressToken":1}}`) + "]")
	if got := withToken.messages(); len(got) != 2 {
		t.Errorf("a batch with a progress token gave %q, want two events", got)
	}
}
