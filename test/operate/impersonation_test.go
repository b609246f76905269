package operate

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const borrowToken, mintToken = "borrows-a-session-0123456789", "mints-a-session-0123456789"

func impersonating(options string) string {
	block := "agent %s {\nauth token %s\nscope impersonate {header.X-User} %s\n" +
		"label {header.X-Label}\npermissions write\n}\n"
	return "allow write_tools raw_crud\nrate_limit off\n" + options + "\n" +
		fmt.Sprintf(block, "borrows", borrowToken, "") + fmt.Sprintf(block, "mints", mintToken, "mint")
}

func sessionsOf(t *testing.T, app *harness.App, user stack.User) []stack.Object {
	t.Helper()
	rows, err := app.Master().Find(t.Context(), "_Session", stack.Query{Where: stack.Object{"user": user.Pointer()}})
	harness.Check(t, err)
	return rows
}

func expire(t *testing.T, app *harness.App, session stack.Object) {
	t.Helper()
	harness.Check(t,
		app.Master().Update(t.Context(), "_Session", session.ID(),
			stack.Object{"expiresAt": stack.Date(time.Now().Add(-time.Minute))}))
}

func TestImpersonationBorrowsALiveSession(t *testing.T) {
	app := sharedApp(t)
	ann, ben, gone := app.User(t, "borrowed"), app.User(t, "other"), app.User(t, "gone")
	app.Role(t, stack.Role{Name: "diarists", Users: []string{ann.ID}})
	app.Create(t, "Diary", stack.Object{"text": "ann's", "ACL": stack.ReadableBy(ann.ID)},
		stack.Object{"text": "ben's", "ACL": stack.ReadableBy(ben.ID)})
	caddy := start(t, harness.Site(harness.Handler(app, impersonating("cache_ttl 0"))))
	c := as(caddy, borrowToken).With("X-User", ann.ID).With("X-Label", strings.Repeat("é", 129))

	wantIn(t, c.Call(t, "whoami", nil).Text, `"auth_type":"session_token","user_id":"`+ann.ID+`","roles":["diarists"]`)
	c.Call(t, "create_object", `{"class_name":"Diary","data":{"text":"written"}}`).Decode(t, new(struct{}))
	rows := c.Call(t, "query_class", `{"class_name":"Diary"}`).Text
	wantIn(t, rows, "ann's", "written", `"result_count":2`)
	wantIn(t, c.With("X-User", ben.ID).Call(t, "query_class", `{"class_name":"Diary"}`).Text, "ben's",
		`"result_count":1`)
	logged(t, caddy, `"tool":"create_object"`, `"impersonated_user_id":"`+ann.ID,
		`"impersonation_label":"`+strings.Repeat("é", 128)+`"`, `"using_master_key":false`)

	expire(t, app, sessionsOf(t, app, ann)[0])
	harness.Check(t, app.Master().Delete(t.Context(), "_User", gone.ID))
	for _, id := range []string{ann.ID, gone.ID, "nobody", "", "../x", "*"} {
		c.With("X-User", id).RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
	}
	if got := sessionsOf(t, app, ann); len(got) != 1 {
		t.Errorf("without mint, the user has %d sessions", len(got))
	}
	logged(t, caddy, "no live session and the scope has no mint")
	wantNotIn(t, caddy.Log(), ann.SessionToken, ben.SessionToken)
}

func TestMintingMakesOneShortSessionAtATime(t *testing.T) {
	for name, app := range map[string]func() *harness.App{
		"MongoDB": func() *harness.App { return sharedApp(t) },
		"PostgreSQL": func() *harness.App {
			return harness.NewApp(t, stack.ParseOptions{DatabaseURI: harness.NewPostgres(t).URI})
		},
	} {
		app := app()
		t.Run(name, func(t *testing.T) {
			user := app.User(t, "minted")
			own := sessionsOf(t, app, user)[0]
			expire(t, app, own)
			caddy := start(t, harness.Site(harness.Handler(app, impersonating("cache_ttl 0"))))
			c := as(caddy, mintToken).With("X-User", user.ID)

			var previous string
			for range 2 {
				var calls sync.WaitGroup
				for range 8 {
					calls.Go(func() { wantIn(t, c.Call(t, "whoami", nil).Text, user.ID) })
				}
				calls.Wait()
				minted := slices.DeleteFunc(sessionsOf(t, app, user), func(session stack.Object) bool {
					return session.ID() == own.ID()
				})
				if len(minted) != 1 || minted[0].ID() == previous || len(sessionsOf(t, app, user)) != 2 {
					t.Fatalf("want the user's own session and one new one, got %v", sessionsOf(t, app, user))
				}
				expiry, err := time.Parse(time.RFC3339, minted[0]["expiresAt"].(map[string]any)["iso"].(string))
				if left := time.Until(expiry); err != nil || left > time.Hour || left < 50*time.Minute {
					t.Errorf("the session lasts %s: %v", left, err)
				}
				wantNotIn(t, caddy.Log(), minted[0]["sessionToken"].(string))
				expire(t, app, minted[0])
				previous = minted[0].ID()
			}
			c.With("X-User", "nobody").RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
			if got := sessionsOf(t, app, stack.User{ID: "nobody"}); len(got) > 0 {
				t.Errorf("minted %v for nobody", got)
			}
		})
	}
}

func TestImpersonationWithAWrongMasterKeyIsAnOutage(t *testing.T) {
	app := sharedApp(t)
	caddy := start(t, strings.Replace(harness.Site(harness.Handler(app, impersonating(""))), app.MasterKey, "wrong", 1))
	refused := as(caddy, mintToken).With("X-User", app.User(t, "unreached").ID)
	refused.RPC(t, "tools/list", nil).WantStatus(t, http.StatusServiceUnavailable)
	logged(t, caddy, "masterKeyIps")
	wantIn(t, scrape(t, caddy), `upstream_errors_total{handler="default",service="parse_server"} 1`)
}
