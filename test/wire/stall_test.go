package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A stall is a proxy in front of Parse Server that holds reads of Note until it is released.
type stall struct {
	url             string // of an MCP endpoint that reads through it
	caddy           *harness.Caddy
	release         chan struct{}
	held, abandoned atomic.Int32
}

func newStall(t *testing.T) *stall {
	t.Helper()
	s := &stall{release: make(chan struct{})}
	app := sharedWorld(t).app
	target, err := url.Parse(strings.TrimSuffix(app.URL, "/parse"))
	harness.Check(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/classes/Note") || s.hold(r) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	// Compression is on, to show that it does not hold back events.
	handler := strings.Replace(harness.Handler(app, policy), app.URL, proxy.URL+"/parse", 1)
	s.caddy = harness.StartCaddy(t, harness.Site("encode gzip", handler))
	s.url = s.caddy.URL + "/mcp"
	return s
}

// hold reports whether the request was released rather than abandoned.
func (s *stall) hold(r *http.Request) bool {
	// net/http notices a closed connection only once the body has been read.
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.held.Add(1)
	select {
	case <-s.release:
		return true
	case <-r.Context().Done():
		s.abandoned.Add(1)
		return false
	}
}

func countNotes() *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: "count_objects", Arguments: json.RawMessage(`{"class_name":"Note"}`)}
}

func TestASlowCallReportsProgress(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		s := newStall(t)
		var heard atomic.Int32
		releaseOnSecond := func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			if r.Params.ProgressToken != "slow" {
				return
			}
			count := heard.Add(1)
			if count == 2 {
				close(s.release)
			}
		}
		session := harness.Connect(t, s.url, harness.SDKOptions{
			Version: version, Token: sharedWorld(t).ann.SessionToken,
			Client: &mcp.ClientOptions{ProgressNotificationHandler: releaseOnSecond},
		})
		params := countNotes()
		params.SetProgressToken("slow")
		got, err := session.CallTool(t.Context(), params)
		harness.Check(t, err)
		content, _ := got.Content[0].(*mcp.TextContent)
		if got.IsError || !strings.Contains(content.Text, `"count":7`) {
			t.Errorf("after %d notifications, got %s", heard.Load(), content.Text)
		}
	})
}

func TestCancellationReachesParseServer(t *testing.T) {
	inBothEras(t, func(t *testing.T, version string) {
		s := newStall(t)
		session := harness.Connect(t, s.url, harness.SDKOptions{
			Version: version, Token: sharedWorld(t).ann.SessionToken,
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _, _ = session.CallTool(ctx, countNotes()) }()
		harness.Eventually(t, "the request to Parse Server", func() bool { return s.held.Load() == 1 })
		cancel()
		harness.Eventually(t, "that request's end", func() bool { return s.abandoned.Load() == 1 })

		// A timeout would end the request too, so the event must name the cause.
		harness.Eventually(t, "the call's event", func() bool { return strings.Contains(s.caddy.Log(), "error_code") })
		if log := s.caddy.Log(); !strings.Contains(log, `"cancelled"`) {
			t.Errorf("the call was not cancelled:\n%s", log)
		}
	})
}
