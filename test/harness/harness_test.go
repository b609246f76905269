package harness_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestSeededRolesAndSessionsDecideWhatParseShows(t *testing.T) {
	app, ctx := harness.SharedApp(t), t.Context()
	member := app.User(t, "member")
	_, err := app.Anonymous().SignUp(ctx, "outsider", "password", nil)
	harness.Check(t, err)
	outsider, err := app.Anonymous().LogIn(ctx, "outsider", "password")
	harness.Check(t, err)
	child := app.Role(t, stack.Role{Name: "child", Users: []string{member.ID}})
	app.Role(t, stack.Role{Name: "parent", Roles: []string{child}})
	app.CreateClass(t, stack.Class{Name: "Note", Fields: stack.Fields{"n": stack.Number}, CLP: stack.ReadOnly("*")})
	app.Create(t, "Note", stack.Object{"ACL": stack.ReadableBy("role:parent")}, stack.Object{"n": 1})

	for token, want := range map[string]int{member.SessionToken: 2, outsider.SessionToken: 1, "": 1} {
		if got, err := app.As(token).Count(ctx, "Note", nil); err != nil || got != want {
			t.Errorf("token %q counts %d (%v), want %d", token, got, err, want)
		}
	}
	harness.Check(t, app.As(member.SessionToken).LogOut(ctx))
	_, err = app.As(member.SessionToken).Find(ctx, "Note", stack.Query{})
	if refusal, ok := errors.AsType[*stack.APIError](err); !ok || refusal.Code != 209 {
		t.Errorf("after logging out: got %v, want code 209", err)
	}
}

func TestServersRestartWithTheirPortAndData(t *testing.T) {
	mongo, ctx := harness.NewMongo(t, stack.MongoOptions{ReplicaSet: true}), t.Context()
	app := harness.NewApp(t, stack.ParseOptions{DatabaseURI: mongo.URI("app"), LiveQueryClasses: []string{"Note"}})
	created := stack.Date(time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC))
	ids, err := app.Maintenance().Create(ctx, "Note", stack.Object{"createdAt": created})
	harness.Check(t, err)

	app.Kill()
	harness.Check(t, mongo.Stop())
	if _, err := app.Master().Get(ctx, "Note", ids[0]); err == nil {
		t.Fatal("a killed Parse Server answered")
	}
	harness.Check(t, mongo.Start(ctx))
	harness.Check(t, app.Start(ctx))
	if row, err := app.Master().Get(ctx, "Note", ids[0]); err != nil || row["createdAt"] != created["iso"] {
		t.Errorf("got %v (%v), want the row created at %v", row, err, created["iso"])
	}
}

func TestCaddyReloadsAndKeepsTheOldConfigWhenRefusing(t *testing.T) {
	caddy := harness.StartCaddy(t, harness.Site("respond {env.WORD}"), "WORD=one")
	wantBody := func(want string) {
		t.Helper()
		if got := (harness.Caller{URL: caddy.URL}).Send(t, http.MethodGet, "").Body; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	wantBody("one")
	harness.Check(t, caddy.Reload(t.Context(), "# Own global options\n{\n\tdebug\n}\n"+harness.Site("respond two")))
	wantBody("two")
	err := caddy.Reload(t.Context(), harness.Site("nonsense"))
	if err == nil || !strings.Contains(err.Error(), "nonsense") {
		t.Errorf("got %v, want an error that names the directive", err)
	}
	harness.Check(t, caddy.Stop())
	harness.Check(t, caddy.Start(t.Context()))
	wantBody("two")
}

func TestAStreamOutlastsALongMessage(t *testing.T) {
	long := strings.Repeat("x", 1<<17)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, "data: {\"method\": %q}\n\ndata: {\"method\": \"last\"}\n\n", long)
	}))
	defer server.Close()
	messages := harness.Caller{URL: server.URL}.Listen(t).AwaitEnd(t)
	if len(messages) != 2 || messages[0].Method != long {
		t.Errorf("%d messages came", len(messages))
	}
}
