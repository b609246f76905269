package cluster

import (
	"fmt"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// Staging and production often differ in nothing but their server_url.
func TestTwoSitesWithOneAppIDKeepTheirJournalsApart(t *testing.T) {
	const options = `
		allow write_tools raw_crud
		undo_window 1h
		agent operator {
			auth token one-token-for-both-of-the-sites
			scope master
			permissions write
		}
	`
	production := sharedCrashApp(t).App
	staging := harness.NewApp(t, stack.ParseOptions{AppID: production.AppID})
	staging.CreateClass(t, stack.Class{Name: "Counter", Fields: stack.Fields{"n": stack.Number}})
	second := &harness.Caddy{URL: fmt.Sprintf("http://127.0.0.1:%d", harness.Port(t))}
	first := harness.StartCaddy(t, harness.Site(harness.Handler(production, options))+
		second.URL+" {\n"+harness.Handler(staging, options)+"}\n")
	r := &rig{
		crashApp: &crashApp{user: stack.User{SessionToken: "one-token-for-both-of-the-sites"}},
		nodes:    []*harness.Caddy{first, second},
	}
	for site := range r.nodes {
		listed, err := r.call(t.Context(), site, "list_changes", `{}`)
		if err != nil || listed.Get("changes").Raw != "[]" {
			t.Errorf("site %d lists %s, %v", site, listed.Raw, err)
		}
		made, err := r.call(t.Context(), site, "create_object",
			`{"class_name":"Counter","data":{"n":1},"idempotency_key":"k"}`)
		if err != nil || made.Get("replayed").Bool() {
			t.Errorf("site %d gave %s, %v", site, made.Raw, err)
		}
	}
}
