package endpoint

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const aDatabase = "mongodb://127.0.0.1:1/app"

// validSpec is for a Parse Server that fails the test if it is called.
func validSpec(t *testing.T) Spec {
	t.Helper()
	parse := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("Parse Server was sent %s", r.URL)
	}))
	t.Cleanup(parse.Close)
	return Spec{
		App: agent.Config{ServerURL: parse.URL, AppID: "a", Logger: slog.New(slog.DiscardHandler)},
		Rules: []admit.Rule{{
			Definition: agent.Definition{Name: "a"},
			Scope:      admit.Scope{Given: true, Kind: admit.ScopePublic},
		}},
	}
}

func build(t *testing.T, spec Spec) *Endpoint {
	t.Helper()
	e, err := Build(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return e
}

func TestAMistakeCarriesThePathOfItsOption(t *testing.T) {
	spec := validSpec(t)
	spec.Rules[0].Tools.Except = []string{"nothing"}
	got := option.Path(spec.Validate())
	if want := []string{"agent a", "except_tools"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADraftPassesOverUnreadValuesAndCannotBeBuilt(t *testing.T) {
	spec := validSpec(t)
	spec.App.ServerURL = "later"
	if err := spec.Validate(); err == nil {
		t.Error("a malformed address passed")
	}
	spec.Draft = &Draft{Unread: func(value string) bool { return value == "later" }}
	if err := spec.Validate(); err != nil {
		t.Errorf("an unread address was checked: %v", err)
	}
	if _, err := Build(spec); !strings.Contains(fmt.Sprint(err), "draft") {
		t.Errorf("building a draft: got %v", err)
	}
}

func TestATenantNamesAScopedClassWithOrWithoutItsUnderscore(t *testing.T) {
	for _, c := range []struct {
		scoped, granted string
		valid           bool
	}{
		{"_User", "User", true},
		{"User", "_User", true},
		{"Note", "Note", true},
		{"Note", "_Note", true},
		{"Note", "Notes", false},
	} {
		spec := validSpec(t)
		spec.App.Policy.Classes = map[string]security.ClassPolicy{c.scoped: {TenantScope: "org"}}
		spec.Rules[0].Tenants = []admit.Tenant{{Value: admit.Value{Written: "acme"}, Classes: []string{c.granted}}}
		if err := spec.Validate(); (err == nil) != c.valid {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAnEndpointHasOnePoolForEachURI(t *testing.T) {
	for writeURI, wantShared := range map[string]bool{
		"":                                   true,
		aDatabase:                            true,
		"mongodb://writer:w@127.0.0.1:1/app": false,
	} {
		spec := validSpec(t)
		spec.App.MongoURI = aDatabase
		spec.MongoWriteURI = writeURI
		clients := build(t, spec).Backend
		if shared := clients.Mongo == clients.MongoWriter; shared != wantShared {
			t.Errorf("%q: the pool is shared: %t", writeURI, shared)
		}
	}

	spec := validSpec(t)
	spec.App.MongoURI = aDatabase
	spec.MongoWriteURI = "mongodb://127.0.0.1:1/other"
	_, err := Build(spec)
	if got, want := fmt.Sprint(err), "mongo_write_uri: must name the same database as mongo_uri"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnEndpointThatHasNotStartedServesNobody(t *testing.T) {
	e := build(t, validSpec(t))
	for _, path := range []string{"/mcp", "/mcp/ready"} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
		w := httptest.NewRecorder()
		e.ServeHTTP(w, r)
		if !e.Serves(r) || w.Code != http.StatusServiceUnavailable {
			t.Errorf("%s: got %d", path, w.Code)
		}
	}
}

func TestSilenceReachesLoggersThatWereAlreadyDerived(t *testing.T) {
	var log bytes.Buffer
	spec := validSpec(t)
	spec.App.Logger = slog.New(slog.NewTextHandler(&log, nil))
	e := build(t, spec)
	derived := e.Spec.App.Logger.With("class", "Note")
	derived.Warn("before")
	e.Silence()
	derived.Warn("after")
	if got := log.String(); !strings.Contains(got, "before") || strings.Contains(got, "after") {
		t.Errorf("the log has %q", got)
	}
}
