package mcp

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestWithoutLiveQueryThereAreNoSubscriptions(t *testing.T) {
	c := newFixture(t).client().initialize(latestSessionVersion)
	c.rpc("resources/subscribe", `{"uri":"parse://Team/count"}`).wantStatus(200, codeUnknownMethod)
}

func TestSubscriptionsExpireOnlyWithoutAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.client().initialize(latestSessionVersion)
		key := subscribedKeyPrefix + c.header[headerSession]
		stored := func() bool {
			synctest.Wait()
			_, found, err := f.store.Get(t.Context(), key)
			return err == nil && found
		}
		must(t, f.store.Set(t.Context(), key, []byte("parse://Team/count"), time.Second))
		stream := c.start(http.MethodGet, "")
		time.Sleep(3 * abandonedAfter)
		if !stored() {
			t.Fatal("they expired under an open stream")
		}
		_, err := f.store.Swap(t.Context(), key, []byte("parse://Team/count"), nil, 0)
		must(t, err)
		time.Sleep(streamInterval)
		if !stored() {
			t.Fatal("the stream did not put back what the store lost")
		}
		stream.drop()
		time.Sleep(abandonedAfter)
		if stored() || f.server.subscriptions.Load() != 0 {
			t.Error("they outlived their stream for good")
		}
	})
}

func TestMessagesCrossNodesAndWaitForACredentialCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(f *fixture) { f.config.Notifications = true })
		other, authenticate := f.newNode(), f.config.Authenticate
		c := f.client().initialize(latestSessionVersion)
		stream := c.start(http.MethodGet, "")
		notifyThen := func(method string, then Authenticator) {
			f.reconfigure(func(c *Config) {
				c.Authenticate = func(*http.Request) (*agent.Agent, error) { return nil, fault.ParseServer.Outage(nil) }
			})
			synctest.Wait()
			if delivered, err := other.Notify(t.Context(), c.header[headerSession], method, nil); !delivered {
				t.Fatalf("not delivered: %v", err)
			}
			time.Sleep(time.Minute)
			f.reconfigure(func(c *Config) { c.Authenticate = then })
			synctest.Wait()
		}
		notifyThen("kept", authenticate)
		notifyThen("withheld", func(*http.Request) (*agent.Agent, error) { return nil, agent.ErrUnauthenticated })
		if got := strings.Join(stream.ended().messages(), "\n"); got != `{"jsonrpc":"2.0","method":"kept"}` {
			t.Errorf("got %s", got)
		}
	})
}
