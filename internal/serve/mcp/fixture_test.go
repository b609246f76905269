package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const statelessMeta = `"_meta":{"` + metaVersion + `":"` + statelessVersion + `","` + metaCapabilities + `":{}}`

// A fixture is a Server over a real agent.App whose tools need no Parse Server. Any bearer
// token is a principal.
type fixture struct {
	testing.TB
	server *Server
	store  *store.Memory
	config Config
	log    strings.Builder

	app     agent.Config
	limits  agent.Definition
	release chan struct{} // lets one call of the tool "wait" finish
}

// newFixture lets each of adjust change the configuration before it is used.
func newFixture(tb testing.TB, adjust ...func(*fixture)) *fixture {
	tb.Helper()
	f := &fixture{TB: tb, store: store.NewMemory(), release: make(chan struct{})}
	logger := slog.New(slog.NewTextHandler(&f.log, nil))
	f.config = Config{Secret: []byte("test secret"), Version: "1.2.3", Logger: logger}
	f.limits = agent.Definition{Name: "test", Permissions: agent.Admin}
	f.app = agent.Config{
		ServerURL: "http://127.0.0.1:1/parse", AppID: "never-dialled",
		Tools: f.tools(), Prompts: testPrompts, RateLimit: agent.RateLimit{Off: true}, Logger: logger,
	}
	f.setClasses("Ticket", "Team", "Order")
	for _, change := range adjust {
		change(f)
	}
	app, err := agent.NewApp(f.app)
	must(tb, err)
	factory, err := app.Define(f.limits)
	must(tb, err)
	f.config.Authenticate = func(r *http.Request) (*agent.Agent, error) {
		token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if !ok {
			return nil, agent.ErrUnauthenticated
		}
		return factory.Admit(r.Context(), agent.Caller{Scope: agent.PublicScope(), Identity: token})
	}
	f.server = f.newNode()
	return f
}

// newNode returns another Server on the same store.
func (f *fixture) newNode() *Server {
	server := NewServer(f.store)
	server.Configure(f.config)
	f.Cleanup(server.Close)
	return server
}

func (f *fixture) reconfigure(change func(*Config)) {
	change(&f.config)
	f.server.Configure(f.config)
}

func (f *fixture) setClasses(classes ...string) {
	f.app.Policy.Classes = map[string]security.ClassPolicy{}
	for _, class := range classes {
		f.app.Policy.Classes[class] = security.ClassPolicy{}
	}
}

func (f *fixture) tools() []*agent.Tool {
	echo := func(_ context.Context, call *agent.Call) (any, error) { return call.Arguments(), nil }
	class := []agent.Arg{{Name: "class_name", Required: true}}
	return []*agent.Tool{
		{Name: "echo", Category: "Query", Description: "a < b", Args: []agent.Arg{{Name: "text"}}, Run: echo},
		{Name: "wait", Category: "query", Timeout: time.Minute, Run: f.wait},
		{Name: "steps", Run: func(ctx context.Context, call *agent.Call) (any, error) {
			call.Progress(1, 3)
			call.Progress(1, 3)
			call.Progress(2, 3)
			return f.wait(ctx, call)
		}},
		{Name: "crash", Run: func(context.Context, *agent.Call) (any, error) { panic("private cause") }},
		{Name: "get_schema", Args: class, Run: echo},
		{Name: "count_objects", Args: class, Run: func(context.Context, *agent.Call) (any, error) {
			return nil, fault.Denied(fault.HiddenClass, "Not for you.")
		}},
		{Name: "create", Category: "mutation", Tier: agent.Write, Effect: agent.Creates, Run: echo},
		{Name: "update", Category: "mutation", Tier: agent.Write, Effect: agent.Overwrites, Run: echo},
		{Name: "method", Category: "mutation", Effect: agent.Unknown, Run: echo},
	}
}

func (f *fixture) wait(ctx context.Context, _ *agent.Call) (any, error) {
	select {
	case <-f.release:
		return struct{}{}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

var testPrompts = []*agent.Prompt{{
	Name: "overview", Description: "Look at a class",
	Args: []agent.PromptArg{
		{Name: "class_name", Required: true, Kind: agent.ClassName},
		{Name: "classes", Kind: agent.ClassList},
		{Name: "limit"},
	},
	Render: func(_ context.Context, _ *security.Access, args map[string]string) (string, error) {
		return "Show " + args["limit"] + " of " + args["class_name"], nil
	},
}}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A client holds request headers. An empty value is not sent.
type client struct {
	testing.TB
	handler http.Handler
	header  map[string]string
}

func (f *fixture) client() client {
	return client{f.TB, f.server, map[string]string{
		"Authorization": "Bearer alice", "Content-Type": typeJSON, "Accept": typeJSON + ", " + typeStream,
	}}
}

func (c client) with(name, value string) client {
	c.header = maps.Clone(c.header)
	c.header[name] = value
	return c
}

func (c client) on(handler http.Handler) client {
	c.handler = handler
	return c
}

func (c client) stateless(method, name string) client {
	return c.with(headerVersion, statelessVersion).with(headerMethod, method).with(headerName, name)
}

func (c client) initialize(version string) client {
	c.Helper()
	got := c.rpc(methodInitialize, `{"protocolVersion":"`+version+`","capabilities":{}}`)
	got.want("result.protocolVersion", `"`+version+`"`)
	return c.with(headerSession, got.Header().Get(headerSession)).with(headerVersion, version)
}

func (c client) request(ctx context.Context, method string, body io.Reader) *http.Request {
	r := httptest.NewRequestWithContext(ctx, method, "http://mcp.example.com/mcp", body)
	for name, value := range c.header {
		if value != "" {
			r.Header.Set(name, value)
		}
	}
	return r
}

func (c client) do(r *http.Request) response {
	recorder := httptest.NewRecorder()
	c.handler.ServeHTTP(recorder, r)
	return response{c.TB, recorder}
}

func (c client) send(method, body string) response {
	return c.do(c.request(c.Context(), method, strings.NewReader(body)))
}

func (c client) post(body string) response { return c.send(http.MethodPost, body) }

func (c client) rpc(method, params string) response { return c.post(rpcBody("1", method, params)) }

func rpcBody(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

func cancelBody(id string) string {
	return `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`
}

type response struct {
	tb testing.TB
	*httptest.ResponseRecorder
}

// messages returns the events of a stream, or else the body.
func (r response) messages() []string {
	if r.Header().Get("Content-Type") != typeStream {
		return []string{r.Body.String()}
	}
	var messages []string
	for frame := range strings.SplitSeq(r.Body.String(), "\n\n") {
		if data, ok := strings.CutPrefix(frame, "event: message\ndata: "); ok {
			messages = append(messages, data)
		}
	}
	return messages
}

// get returns a part of the last message.
func (r response) get(path string) gjson.Result {
	messages := r.messages()
	if len(messages) == 0 {
		return gjson.Result{}
	}
	return gjson.Get(messages[len(messages)-1], path)
}

// want compares a part of the last message with JSON text; "" means absent.
func (r response) want(path, want string) {
	r.tb.Helper()
	for _, message := range r.messages() {
		if !json.Valid([]byte(message)) {
			r.tb.Errorf("not JSON: %s", message)
		}
	}
	if got := r.get(path).Raw; got != want {
		r.tb.Errorf("%s\n got: %s\nwant: %s\n  in: %.2000s", path, got, want, r.Body)
	}
}

// wantStatus takes a code of 0 for no error.
func (r response) wantStatus(status, code int) {
	r.tb.Helper()
	if r.Code != status || r.get("error.code").Int() != int64(code) {
		r.tb.Errorf("want HTTP %d and code %d, got HTTP %d: %.2000s", status, code, r.Code, r.Body)
	}
}

func (r response) wantHeader(name, want string) {
	r.tb.Helper()
	if got := r.Header().Get(name); got != want {
		r.tb.Errorf("header %s is %q, want %q", name, got, want)
	}
}
