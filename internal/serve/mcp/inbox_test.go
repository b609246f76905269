package mcp

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

// quietLiveQuery accepts everything, and has no events.
func quietLiveQuery(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	answers := map[string]string{"connect": "connected", "subscribe": "subscribed", "unsubscribe": "unsubscribed"}
	for {
		_, frame, err := conn.ReadMessage()
		if err != nil {
			return
		}
		op, id := gjson.GetBytes(frame, "op").Str, gjson.GetBytes(frame, "requestId").Int()
		answer := fmt.Appendf(nil, `{"op":%q,"requestId":%d}`, answers[op], id)
		if err := conn.WriteMessage(websocket.TextMessage, answer); err != nil {
			return
		}
	}
}

func TestAStreamThatWasLateToASubscriptionSendsAnUpdate(t *testing.T) {
	t.Parallel()
	liveQuery := httptest.NewServer(http.HandlerFunc(quietLiveQuery))
	defer liveQuery.Close()
	// With no master key to rule out triggers, a subscription starts by reading the caller's rows.
	emptyApp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"results":[],"count":0}`)
	}))
	defer emptyApp.Close()
	f := newFixture(t, func(f *fixture) {
		f.app.ServerURL = emptyApp.URL
		f.app.LiveQueryURL = "ws://" + liveQuery.Listener.Addr().String()
	})
	var stall sync.RWMutex
	authenticate := f.config.Authenticate
	f.reconfigure(func(c *Config) {
		c.Authenticate = func(r *http.Request) (*agent.Agent, error) {
			if r.Method == http.MethodGet {
				stall.RLock()
				defer stall.RUnlock()
			}
			return authenticate(r)
		}
	})
	site := httptest.NewServer(f.server)
	defer site.Close()
	c := f.client().initialize(latestSessionVersion)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, site.URL, nil)
	must(t, err)
	request.Header = c.request(ctx, http.MethodGet, nil).Header
	stream, err := site.Client().Do(request)
	must(t, err)
	defer stream.Body.Close()

	stall.Lock()
	answer := c.rpc("resources/subscribe", `{"uri":"parse://Team/count"}`)
	stall.Unlock()
	answer.want("result", "{}")
	for lines := bufio.NewScanner(stream.Body); !strings.Contains(lines.Text(), "parse://Team/count"); {
		if !lines.Scan() {
			t.Fatalf("no update came: %v", lines.Err())
		}
	}
}
