package wire

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// openStream returns a session's GET stream after its first line.
func openStream(t *testing.T, caller harness.Caller) io.Reader {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	got, err := http.DefaultClient.Do(caller.Request(ctx, t, http.MethodGet, ""))
	harness.Check(t, err)
	t.Cleanup(func() { _ = got.Body.Close() })
	stream := bufio.NewReader(got.Body)
	if line, err := stream.ReadString('\n'); !strings.HasPrefix(line, ":") {
		t.Fatalf("got HTTP %d, %q, %v", got.StatusCode, line, err)
	}
	return stream
}

// wantEnd fails if the stream stays open, or is cut rather than ended.
func wantEnd(t *testing.T, stream io.Reader) {
	t.Helper()
	_, err := io.Copy(io.Discard, stream)
	harness.Check(t, err)
}

func TestASessionBelongsToItsUser(t *testing.T) {
	w := sharedWorld(t)
	ann := startSession(t, sharedURL(t), w.ann)
	stream := openStream(t, ann)

	ben := ann
	ben.Token = w.ben.SessionToken
	for _, got := range []harness.Response{
		ben.RPC(t, "initialize", `{"protocolVersion":"`+sessionVersion+`"}`),
		ben.RPC(t, "tools/list", nil),
		ben.Send(t, http.MethodGet, ""),
		ben.Send(t, http.MethodDelete, ""),
	} {
		got.WantStatus(t, http.StatusForbidden)
	}

	ann.RPC(t, "ping", nil).Decode(t, &struct{}{})
	ann.Send(t, http.MethodDelete, "").WantStatus(t, http.StatusNoContent)
	wantEnd(t, stream)
	ann.WantStatus(t, http.StatusNotFound)
}

func TestCaddyStopsWithAStreamOpenAndSessionsSurviveIt(t *testing.T) {
	w := sharedWorld(t)
	site := harness.Site(harness.Handler(w.app, policy))
	caddy := harness.StartCaddy(t, site)
	ann := startSession(t, caddy.URL+"/mcp", w.ann)
	beforeReload := openStream(t, ann)
	harness.Check(t, caddy.Reload(t.Context(), site))
	http.DefaultClient.CloseIdleConnections()
	afterReload := openStream(t, ann)

	harness.Check(t, caddy.Stop())
	wantEnd(t, beforeReload)
	wantEnd(t, afterReload)

	harness.Check(t, caddy.Start(t.Context()))
	var got struct{ Count int }
	if ann.Call(t, "count_objects", `{"class_name":"Note"}`).Decode(t, &got); got.Count != 7 {
		t.Errorf("Ann counts %d notes, want 7", got.Count)
	}
	ben := ann
	ben.Token = w.ben.SessionToken
	ben.WantStatus(t, http.StatusForbidden)
}

// This waits for a real check of the stream, which comes every 15 seconds.
func TestAStreamEndsAfterLogout(t *testing.T) {
	app := sharedWorld(t).app
	user := app.User(t, "leaver")
	stream := openStream(t, startSession(t, sharedURL(t), user))
	harness.Check(t, app.As(user.SessionToken).LogOut(t.Context()))
	wantEnd(t, stream)
}

func TestOnlyTheSitesOwnPagesMayCall(t *testing.T) {
	caller := harness.Caller{URL: sharedURL(t), Token: sharedWorld(t).ann.SessionToken}
	caller.With("Origin", strings.TrimSuffix(caller.URL, "/mcp")).RPC(t, "ping", nil).Decode(t, &struct{}{})
	caller.With("Origin", "https://other.example").WantStatus(t, http.StatusForbidden)
}
