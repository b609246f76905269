package callers

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestWhatATriggerWithholdsFromParseServerIsWithheldHere(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{Cloud: "testdata/bans.js"})
	ann := app.User(t, "ann")
	app.Role(t, stack.Role{Name: "staff", ID: "staff"})
	ctx := t.Context()
	harness.Check(t, app.Master().Update(ctx, "_Role", "staff", object{"users": stack.AddRelation("_User", ann.ID)}))
	caller := agent.Caller{Scope: bySession(ann)}
	withKey := factoryOf(t, app, agent.Config{MasterKey: app.MasterKey, CacheTTL: crowdTTL})
	withoutKey := factoryOf(t, app, agent.Config{MongoURI: app.DatabaseURI, CacheTTL: crowdTTL})
	wantRoles := func(want string) {
		t.Helper()
		admitted, err := withKey.Admit(ctx, caller)
		harness.Check(t, err)
		if got := strings.Join(admitted.Identity().Roles, " "); got != want {
			t.Errorf("got the roles %q, want %q", got, want)
		}
	}
	wantRoles("staff")
	_, err := withoutKey.Admit(ctx, caller)
	harness.Check(t, err)

	harness.Check(t, app.Master().Update(ctx, "_Role", "staff", object{"suspended": true}))
	time.Sleep(crowdTTL)
	wantRoles("")

	harness.Check(t, app.Master().Update(ctx, "_User", ann.ID, object{"banned": true}))
	// Parse Server's own cache lasts five seconds.
	time.Sleep(5 * time.Second)
	for name, factory := range map[string]*agent.Factory{"master_key": withKey, "mongo_uri": withoutKey} {
		if _, err := factory.Admit(ctx, caller); !errors.Is(err, agent.ErrUnauthenticated) {
			t.Errorf("with %s, a banned user got %v", name, err)
		}
	}
}
