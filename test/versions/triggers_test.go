package versions

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// answer is what is known of a class: "none", "before", "after" or "both", and "?" if part is assumed.
func answer(found parse.Triggers) string {
	text := "none"
	switch {
	case found.Before && found.After:
		text = "both"
	case found.Before:
		text = "before"
	case found.After:
		text = "after"
	}
	if found.Doubt != "" {
		text += "?"
	}
	return text
}

func newClient(t *testing.T, app *harness.App, masterKey string) *parse.Client {
	t.Helper()
	client, err := parse.New(parse.Config{
		ServerURL: app.URL, AppID: app.AppID, MasterKey: masterKey, Logger: slog.New(slog.DiscardHandler),
	})
	harness.Check(t, err)
	t.Cleanup(client.Close)
	return client
}

// answersOnMongoDB has the classes of testdata/triggers.js.
func answersOnMongoDB(version string) map[string]string {
	want := map[string]string{
		"Plain": "none", "Saves": "none", "_Session": "none", "_Installation": "none",
		"Idle": "before", "Narrows": "before", "Skips": "before", "Replaces": "before", "Copies": "before",
		"Raises": "before", "Answers": "before", "_User": "before",
		"Throws": "both?", "Mimics": "both?", "Validates": "both?",
		"AfterIdle": "after", "AfterKeeps": "after", "AfterDrops": "after", "AfterSkips": "after",
		"AfterThrows": "after", "AfterFlattens": "after", "_Role": "after",
		"AfterRebuilds": "after", "AfterUnnames": "after",
		"Both": "both", "Audited": "both",
	}
	if isRecent(version) {
		// These let a beforeFind answer in the database's place.
		want["Answers"] = "both?"
	}
	if isProbedByRow(version) {
		// These leave no row that is marked or as stored.
		for _, class := range []string{"AfterDrops", "AfterThrows", "AfterFlattens", "AfterRebuilds", "AfterUnnames"} {
			want[class] = "after?"
		}
	}
	return want
}

func isRecent(version string) bool { return version == "8" || version == "9" || version == "9.12" }

// isProbedByRow reports whether the release skips an afterFind on explain.
func isProbedByRow(version string) bool { return version == "9.12" }

func answersOnPostgres(version string) map[string]string {
	want := answersOnMongoDB(version)
	if isProbedByRow(version) {
		return want
	}
	// These leave no plan to look at.
	want["AfterThrows"] = "after?"
	if isRecent(version) {
		want["AfterDrops"], want["AfterFlattens"], want["AfterRebuilds"] = "after?", "after?", "after?"
		// It takes the only mark off the plan, a limit that docs/parse-server.md states.
		delete(want, "AfterUnnames")
		return want
	}
	for class, onMongoDB := range want {
		if onMongoDB == "before" || onMongoDB == "both" {
			want[class] = "both?"
		}
	}
	return want
}

func testProbes(t *testing.T, app *harness.App, answers map[string]string) {
	t.Helper()
	app.User(t, "probed")
	app.Create(t, "_Installation", stack.Object{"installationId": "probed", "deviceType": "ios"})
	app.Create(t, "_Role", stack.Object{"name": "probed", "ACL": stack.Object{}})
	for class := range answers {
		if !strings.HasPrefix(class, "_") {
			app.Create(t, class, stack.Object{"tenant": "theirs"})
		}
	}
	logged := len(app.Log())
	client := newClient(t, app, app.MasterKey)
	for class, want := range answers {
		if found := client.Triggers(t.Context(), class); answer(found) != want {
			t.Errorf("%s: got %+v, want %s", class, found, want)
		}
	}

	var audited struct{ Result struct{ Rows, Values int } }
	harness.Check(t, app.Master().Do(t.Context(), http.MethodPost, "/functions/audited", stack.Object{}, &audited))
	wantRows := 0
	if isProbedByRow(app.Version) {
		wantRows = 1
	}
	if audited.Result.Rows != wantRows || audited.Result.Values != 0 {
		t.Errorf("the probes gave an afterFind %+v, want %d rows and no values", audited.Result, wantRows)
	}
	if log := app.Log()[logged:]; strings.Contains(strings.ToLower(log), "error") {
		t.Errorf("the probes left errors in Parse Server's log:\n%s", log)
	}
	if err := app.Master().Do(t.Context(), http.MethodGet, "/schemas/ParseMcpTriggerProbe", nil, nil); err == nil {
		t.Error("the probes created a class")
	}
}

func TestProbesOnMongoDB(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		app := p.app(t)
		testProbes(t, app, answersOnMongoDB(p.parse))
		client := newClient(t, app, app.MasterKey)
		if got := client.PageLimit(t.Context()); got != maxLimit {
			t.Errorf("the page limit is %d, want %d", got, maxLimit)
		}
		want := "none"
		if isProbedByRow(p.parse) {
			want = "after?"
		}
		if found := client.Triggers(t.Context(), "NotCreatedYet"); answer(found) != want {
			t.Errorf("a class that does not exist: got %+v", found)
		}
	})
}

func TestProbesOnPostgres(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		app := newApp(t, p.parse, harness.NewPostgres(t).URI)
		testProbes(t, app, answersOnPostgres(p.parse))
		if got := newClient(t, app, app.MasterKey).PageLimit(t.Context()); got != 0 {
			t.Errorf("the page limit is %d, want unknown", got)
		}
	})
}

func TestWebhookTriggersAreFound(t *testing.T) {
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"success": {}}`)
	}))
	defer hook.Close()
	eachPair(t, func(t *testing.T, p pair) {
		app := p.app(t)
		client := newClient(t, app, app.MasterKey)
		answers := map[string]string{"beforeFind": "before", "afterFind": "after"}
		if isProbedByRow(p.parse) {
			// The hook runs, and gives no rows back.
			answers["afterFind"] = "after?"
		}
		for trigger, want := range answers {
			class := "Hooked_" + trigger
			app.Create(t, class, stack.Object{"tenant": "theirs"})
			body := stack.Object{"className": class, "triggerName": trigger, "url": hook.URL}
			harness.Check(t, app.Master().Do(t.Context(), http.MethodPost, "/hooks/triggers", body, nil))
			if found := client.Triggers(t.Context(), class); answer(found) != want {
				t.Errorf("%s: got %+v, want %s", class, found, want)
			}
		}
	})
}

func TestWithoutTheMasterKeyEveryClassHasTriggers(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		for _, key := range []string{"", "wrong"} {
			client := newClient(t, p.app(t), key)
			found := client.Triggers(t.Context(), "Plain")
			if answer(found) != "both?" || !strings.Contains(found.Doubt, "master_key") {
				t.Errorf("with the key %q: got %+v", key, found)
			}
			if got := client.PageLimit(t.Context()); got != 0 {
				t.Errorf("with the key %q: the page limit is %d", key, got)
			}
		}
	})
}

func TestATriggerDeployedWhileCaddyRunsIsHonoured(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		app := p.app(t)
		app.Create(t, "Ledger", stack.Object{"tenant": "mine"}, stack.Object{"tenant": "theirs"})
		options := "cache_ttl 1s\nmongo_uri " + app.DatabaseURI + "\nagent users {\nauth parse_session\n}"
		user := harness.Caller{URL: harness.Serve(t, app, options), Token: app.User(t, "clerk").SessionToken}
		const tenants = `{"class_name": "Ledger", "field": "tenant", "sort": "asc"}`
		want(t, user, "distinct", tenants, "values", `["mine","theirs"]`)

		body := stack.Object{"className": "Ledger"}
		harness.Check(t, app.Master().Do(t.Context(), http.MethodPost, "/functions/deploy", body, nil))
		time.Sleep(time.Second)
		want(t, user, "distinct", tenants, "values", `["mine"]`)
	})
}
