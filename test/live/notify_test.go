package live

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const chosenID = "an-id-that-the-app-chose"

func postNotify(tb testing.TB, caddy *harness.Caddy, handler, body string) harness.Response {
	tb.Helper()
	return harness.Caller{URL: caddy.AdminURL + "/parse_mcp/" + handler + "/notify"}.Send(tb, http.MethodPost, body)
}

func notify(tb testing.TB, caddy *harness.Caddy, session, params string) bool {
	tb.Helper()
	got := postNotify(tb, caddy, "default",
		fmt.Sprintf(`{"session_id": %q, "method": "notifications/job", "params": %s}`, session, params))
	if got.Status != http.StatusOK {
		tb.Fatalf("HTTP %d: %s", got.Status, got.Body)
	}
	return strings.TrimSpace(got.Body) == `{"delivered":true}`
}

func TestAChosenIDBelongsToItsFirstListener(t *testing.T) {
	app := sharedApp(t)
	caddy := harness.StartCaddy(t, site(app, "notifications\nmax_sessions 2", ""))
	owner := as(caddy, adminToken).With("Mcp-Session-Id", chosenID)
	other := as(caddy, app.User(t, "latecomer").SessionToken).With("Mcp-Session-Id", chosenID)
	if notify(t, caddy, chosenID, "{}") {
		t.Error("delivered to nobody")
	}
	stream := owner.Listen(t)
	if !notify(t, caddy, chosenID, "{\r\n\"text\": \"a\\nb\"\n}") {
		t.Fatal("not delivered")
	}
	if got := stream.Next(t); got.Method != "notifications/job" || string(got.Params) != `{"text":"a\nb"}` {
		t.Errorf("got %s %s", got.Method, got.Params)
	}
	stream.Drop()
	harness.Eventually(t, "the stream to be gone", func() bool { return !notify(t, caddy, chosenID, "null") })

	other.Send(t, http.MethodGet, "").WantStatus(t, http.StatusForbidden)
	other.RPC(t, "ping", nil).WantStatus(t, http.StatusForbidden)
	other.Send(t, http.MethodDelete, "").WantStatus(t, http.StatusForbidden)
	owner.With("Mcp-Session-Id", "short").Send(t, http.MethodGet, "").WantStatus(t, http.StatusBadRequest)
	owner.With("Mcp-Session-Id", chosenID+"-2").Send(t, http.MethodGet, "").WantStatus(t, http.StatusServiceUnavailable)
	owner.Send(t, http.MethodDelete, "").WantStatus(t, http.StatusNoContent)
	other.Listen(t)

	for body, want := range map[string]int{
		`{"session_id": "x"}`:                               400,
		`{"session_id": "x", "method": "m", "params": [1]}`: 400,
		`{"session": "x"}`:                                  400,
		`{`:                                                 400,
	} {
		postNotify(t, caddy, "default", body).WantStatus(t, want)
	}
	const sound = `{"session_id": "x", "method": "m"}`
	postNotify(t, caddy, "other", sound).WantStatus(t, http.StatusNotFound)
	harness.Check(t, caddy.Reload(t.Context(), site(app, "", "")))
	postNotify(t, caddy, "default", sound).WantStatus(t, http.StatusNotFound)
	other.Send(t, http.MethodGet, "").WantStatus(t, http.StatusNotFound)
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	caddy := harness.StartCaddy(t, site(sharedApp(t), "notifications\nmax_streams 3", ""))
	reader := as(caddy, adminToken).InSession(t)
	stream := reader.Listen(t)
	request := reader.With("Mcp-Session-Id", chosenID).Request(t.Context(), t, http.MethodGet, "")
	stalled, err := http.DefaultClient.Do(request)
	harness.Check(t, err)
	defer stalled.Body.Close()

	large := `{"text": "` + strings.Repeat("x", 200_000) + `"}`
	for sent := 0; notify(t, caddy, chosenID, large); sent++ {
		if sent > 500 || !notify(t, caddy, reader.Header.Get("Mcp-Session-Id"), "{}") {
			t.Fatalf("after %d messages the stalled client is still served, or the other is not", sent)
		}
		stream.Next(t)
	}
	stateless, body := listenRequest(as(caddy, adminToken), "{}")
	harness.Eventually(t, "its slot to be free", func() bool {
		return stateless.Send(t, http.MethodPost, body).Status == http.StatusOK
	})
}
