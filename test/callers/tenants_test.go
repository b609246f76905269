package callers

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// sources all give Ann acme and Bob bolt.
var sources = []string{
	"Profile user company", "Profile user_id company_id Deal", "Profile userIds companies",
	"_User objectId company", "User objectId company", "Company members objectId",
	"Overwritten user company",
}

func serveSources(t *testing.T, hasMongo bool) *harness.Caddy {
	w := sharedWorld(t)
	body := common + "class Deal {\ntenant_scope company\n}\nclass Profile {\nhidden\n}\n"
	if hasMongo {
		body += w.mongo()
	}
	for i, source := range sources {
		body += agents(fmt.Sprint("source", i), "tenant_from "+source, hasMongo)
	}
	body += agents("throwing", "tenant_from Throwing user company", hasMongo) +
		agents("replaced", "tenant_from Replaced user company", hasMongo) +
		agents("misnamed", "tenant_from Profile user rank", hasMongo) +
		agents("wider", "tenant_from Profile user company\ntenant bolt", hasMongo) +
		agents("specific", "tenant_from Profile user company Deal\ntenant_bypass", hasMongo)
	return harness.StartCaddy(t, harness.Site(harness.Handler(w.App, body)))
}

func TestTenantsComeFromRows(t *testing.T) {
	w := sharedWorld(t)
	const deals = `{"class_name": "Deal"}`
	for _, hasMongo := range []bool{false, true} {
		caddy := serveSources(t, hasMongo)
		url := caddy.URL + "/mcp"
		for i := range sources {
			name := fmt.Sprint("source", i)
			wantRows(t, as(url, name, w.ann.SessionToken), "Deal", `{"objectId": {"$in": ["a", "b"]}}`, "a")
			wantRows(t, as(url, name, w.bob.SessionToken), "Deal", `{}`, "b")
			wantDenied(t, as(url, name, w.cat.SessionToken).Call(t, "query_class", deals), "tenant", "no profile row")
			wantDenied(t, as(url, name, masterToken).Call(t, "query_class", deals), "tenant", "not signed in")
			if hasMongo {
				wantRows(t, actingAs(url, name, w.bob.ID), "Deal", `{}`, "b")
			}
			if dan := as(url, name, w.dan.SessionToken).Call(t, "whoami", nil); strings.Contains(dan.Text, `"acme"`) {
				t.Errorf("%s took acme$x for acme: %s", sources[i], dan.Text)
			}
		}
		wantRows(t, as(url, "wider", w.ann.SessionToken), "Deal", `{"objectId": {"$in": ["a", "b"]}}`, "a", "b")
		wantDenied(t, as(url, "specific", w.cat.SessionToken).Call(t, "query_class", deals), "tenant", "no profile")

		ann := as(url, "source0", w.ann.SessionToken)
		id := call(t, ann, "create_object", creating("Deal", `{"title": "x"}`)).Get("object_id").Str
		wantTexts(t, "the stamp", w.stored(t, "Deal", id).Get("company.objectId"), "acme")
		wantDenied(t, ann.Call(t, "create_object", creating("Deal", `{"company": "bolt"}`)), "tenant", "acme")

		wantOutage(t, caddy, as(url, "misnamed", w.ann.SessionToken), "tenant_from Profile user rank: Profile.rank")
		throwing := as(url, "throwing", w.bob.SessionToken)
		replaced := as(url, "replaced", w.bob.SessionToken)
		if hasMongo {
			wantRows(t, throwing, "Deal", `{}`, "b")
			wantRows(t, replaced, "Deal", `{}`, "b")
		} else {
			wantOutage(t, caddy, replaced, "a beforeFind on Replaced replaces the queries")
			wantOutage(t, caddy, throwing, "tenant_from Throwing user company")
		}
	}
}

func wantOutage(t *testing.T, caddy *harness.Caddy, c harness.Caller, logged string) {
	t.Helper()
	if got := c.RPC(t, "ping", nil); got.Status != http.StatusServiceUnavailable {
		t.Errorf("got HTTP %d: %s", got.Status, got.Body)
	}
	if !strings.Contains(caddy.Log(), logged) {
		t.Errorf("the log does not say %q", logged)
	}
}

// admitter returns a function that admits the user afresh, with tenants from Profile.
func admitter(t *testing.T, app *harness.App, ttl time.Duration, token string) func() (*agent.Agent, error) {
	served, err := agent.NewApp(agent.Config{
		ServerURL: app.URL, AppID: app.AppID, MasterKey: app.MasterKey,
		LiveQueryURL: app.LiveQueryURL, ClientKey: app.ClientKey, CacheTTL: ttl,
		Tools:           tools.Builtin(),
		Logger:          slog.New(slog.DiscardHandler),
		Allow:           []agent.Switch{agent.WriteTools, agent.RawCRUD},
		RequireApproval: []agent.Tier{agent.Write},
		Policy:          security.Policy{Classes: map[string]security.ClassPolicy{"Deal": {TenantScope: "company"}}},
	})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, served.Close()) })
	factory, err := served.Define(agent.Definition{
		Name:          "user",
		Permissions:   agent.Write,
		TenantSources: []agent.TenantSource{{Class: "Profile", UserField: "user", TenantField: "company"}},
	})
	harness.Check(t, err)
	return func() (*agent.Agent, error) {
		return factory.Admit(t.Context(), agent.Caller{Scope: agent.SessionScope(token)})
	}
}

func TestTheLookUpIsCachedAndItsFailureIsNot(t *testing.T) {
	w := sharedWorld(t)
	var down atomic.Bool
	behind := w.Behind(t, func(r *http.Request) bool {
		return !down.Load() || !strings.Contains(r.URL.Path, "Profile")
	})
	admit := admitter(t, behind, time.Minute, w.ann.SessionToken)
	for _, step := range []struct{ down, admitted bool }{{true, false}, {false, true}, {true, true}} {
		down.Store(step.down)
		if _, err := admit(); (err == nil) != step.admitted {
			t.Errorf("%+v: got %v", step, err)
		}
	}
}

func TestTooManyTenantsAreAnError(t *testing.T) {
	w := sharedWorld(t)
	many := make([]string, 1001)
	for i := range many {
		many[i] = fmt.Sprint(i)
	}
	user := w.userWithID(t, "many", nil)
	w.Create(t, "Crowd", object{"user": user.Pointer(), "teams": many})
	body := agents("a", "tenant_from Crowd user teams", false)
	caddy := harness.StartCaddy(t, harness.Site(harness.Handler(w.App, body)))
	wantOutage(t, caddy, as(caddy.URL+"/mcp", "a", user.SessionToken), "more than 1000")
}

func TestApprovalsAndWatchesFollowTheProfile(t *testing.T) {
	w := sharedWorld(t)
	eve := w.userWithID(t, "eve", nil)
	profile := w.Create(t, "Profile", object{"user": eve.Pointer(), "company": company("one")})[0]
	deal := w.Create(t, "Deal", object{"company": company("one"), "title": "before"})[0]
	admit := admitter(t, w.App, -1, eve.SessionToken)
	first, err := admit()
	harness.Check(t, err)

	changed := make(chan struct{}, 16)
	watch, err := first.Watch(t.Context(), agent.WatchRequest{
		Tool: "count_objects", Operation: security.Count, Class: "Deal", Changed: func() { changed <- struct{}{} },
	})
	harness.Check(t, err)
	defer watch.Stop()
	w.Create(t, "Deal", object{"objectId": "a/b ü?", "company": company("one")})
	select {
	case <-changed:
	case <-time.After(harness.Patience):
		t.Fatal("a new row of the user's tenant was not reported")
	}

	args, err := json.Marshal(updating("Deal", deal, `{"title": "after"}`))
	harness.Check(t, err)
	leaveThenApprove := func(ctx context.Context, _ agent.Proposal) agent.Verdict {
		harness.Check(t, w.Master().Delete(ctx, "Profile", profile))
		return agent.Verdict{Outcome: agent.Approved}
	}
	request := agent.Request{Tool: "update_object", Arguments: args, Approver: leaveThenApprove}
	_, err = first.Execute(t.Context(), request)
	wantNoProfile(t, err)
	wantTexts(t, "the title", w.stored(t, "Deal", deal).Get("title"), "before")

	second, err := admit()
	harness.Check(t, err)
	wantNoProfile(t, watch.Renew(t.Context(), second))
}

func wantNoProfile(t *testing.T, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "no profile row") {
		t.Errorf("got %v, want a refusal for want of a profile", err)
	}
}
