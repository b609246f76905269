package backend

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
)

// sessionsBehind returns Sessions that can only show a token to this stand-in for Parse Server.
func sessionsBehind(t *testing.T, serve http.HandlerFunc) *Sessions {
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	b, err := Open(Config{ServerURL: server.URL, AppID: "app"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b.Sessions
}

func writeSession(w http.ResponseWriter, expiry string) {
	_, _ = fmt.Fprintf(w, `{"objectId": "ann", "user": {"objectId": "ann"}, "expiresAt": {"iso": %q}}`, expiry)
}

func TestWrongTokensHoldUpNoTokenThatHasBeenGood(t *testing.T) {
	const wrongTokens = 10 * queueWidth
	held := make(chan struct{}, wrongTokens)
	sessions := sessionsBehind(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("X-Parse-Session-Token"), "wrong") {
			held <- struct{}{}
			<-r.Context().Done()
		}
		writeSession(w, "")
	})
	ctx, cancel := context.WithTimeout(t.Context(), QueueTimeout)
	defer cancel()
	if _, err := sessions.Check(ctx, "good"); err != nil {
		t.Fatal(err)
	}
	var flood sync.WaitGroup
	for n := range wrongTokens {
		flood.Go(func() { _, _ = sessions.Check(ctx, "wrong"+strconv.Itoa(n)) })
	}
	for range queueWidth {
		<-held
	}
	session, err := sessions.Check(ctx, "good")
	if err != nil || session.UserID != "ann" || len(held) > 0 {
		t.Errorf("got %+v after %d more wrong tokens: %v", session, len(held), err)
	}
	cancel()
	flood.Wait()
}

func TestTheRowsExpiryOverrulesParseServersCache(t *testing.T) {
	for expiry, want := range map[string]error{
		"2001-01-01T00:00:00.000Z":    parse.ErrInvalidSession,
		"-000001-01-01T00:00:00.000Z": parse.ErrInvalidSession,
		"9999-01-01T00:00:00.000Z":    nil,
		"+010000-01-01T00:00:00.000Z": nil,
	} {
		sessions := sessionsBehind(t, func(w http.ResponseWriter, _ *http.Request) { writeSession(w, expiry) })
		isGenuine := false
		_, err := sessions.Check(OnGenuineToken(t.Context(), func() { isGenuine = true }), "token")
		if !errors.Is(err, want) || isGenuine != (want == nil) {
			t.Errorf("%s: got %v, and genuine is %t", expiry, err, isGenuine)
		}
	}
}
