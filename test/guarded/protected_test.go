package guarded

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	staff    = `{"class_name": "Staff", "order": "name"}`
	payroll  = `{"class_name": "Staff", "pipeline": [{"$group": {"_id": null, "sum": {"$sum": "$salary"}}}]}`
	salaries = `{"class_name": "Staff", "field": "salary"}`
	joined   = `{"class_name": "Desk", "pipeline": [
		{"$lookup": {"from": "Staff", "localField": "staff", "foreignField": "objectId", "as": "who"}}]}`
	included = `{"class_name": "Desk", "include": ["staff"]}`
	reviews  = `{"class_name": "Staff", "query": "superb"}`
)

const searchedStaff = `
	class Staff {
		text_search name review {
			index embedded
		}
	}
`

// sharedStaff has salary and review protected from all but the role hr and a row's owner.
var sharedStaff = harness.Shared(func(tb testing.TB) *world {
	w := sharedWorld(tb)
	w.app.Create(tb, "Staff",
		stack.Object{"objectId": "ann", "name": "ann", "salary": 100, "review": "superb", "owner": w.ann.Pointer()})
	w.app.Create(tb, "Staff",
		stack.Object{"objectId": "bob", "name": "bob", "salary": 7310, "review": "superb " + secret})
	w.app.Create(tb, "Desk", stack.Object{"staff": stack.Pointer("Staff", "bob")})
	return w
})

func TestTheServersProtectedFieldsHoldOnEveryRoute(t *testing.T) {
	w := sharedStaff(t)
	for _, reads := range []string{"auto", "direct"} {
		t.Run(reads, func(t *testing.T) {
			url := harness.Serve(t, w.app, w.mongoURI()+"reads "+reads+agents+searchedStaff)
			ann := harness.Caller{URL: url, Token: w.ann.SessionToken}
			want(t, ask(t, ann, "query_class", staff), "results.#.salary", "[100]")
			want(t, ask(t, ann, "aggregate", payroll), "results.0.sum", "100")
			want(t, ask(t, ann, "distinct", salaries), "values", "[null,100]")
			want(t, ask(t, ann, "atlas_text_search", reviews), "results.#.name", `["ann"]`)

			hana := harness.Caller{URL: url, Token: w.hana.SessionToken}
			want(t, ask(t, hana, "aggregate", payroll), "results.0.sum", "7410")
			want(t, ask(t, hana, "atlas_text_search", reviews), "count", "2")

			// Nothing can show that the option exempts the role of a caller with no session.
			clerk := harness.Caller{URL: url, Token: "clerk"}
			want(t, ask(t, clerk, "query_class", staff), "results.#.[name,salary]", `[["ann"],["bob"]]`)
			want(t, ask(t, clerk, "atlas_text_search", reviews), "count", "0")
			wantDenial(t, clerk.Call(t, "distinct", salaries), "field_denied")
			wantDenial(t, clerk.Call(t, "count_objects", `{"class_name": "Staff", "where": {"salary": 100}}`),
				"field_denied")

			for _, caller := range []harness.Caller{ann, clerk} {
				want(t, ask(t, caller, "aggregate", joined), "results.0.who.0.[name,salary,review]", `["bob"]`)
				want(t, ask(t, caller, "query_class", included), "results.0.staff.[name,salary,review]", `["bob"]`)
			}
		})
	}
}

func TestProbesAreRareAndMayFail(t *testing.T) {
	w := sharedStaff(t)
	var probes atomic.Int64
	var down atomic.Bool
	app := w.app.Behind(t, func(r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/batch") || r.Header.Get("X-Parse-Master-Key") != "" {
			return true
		}
		probes.Add(1)
		return !down.Load()
	})
	url := harness.Serve(t, app, w.mongoURI()+agents+`
		protected_fields Staff * salary review
		protected_fields Staff role:hr
		class Desk {
			reads direct
		}`)
	clerk := harness.Caller{URL: url, Token: "clerk"}
	hana := harness.Caller{URL: url, Token: w.hana.SessionToken}
	for range 3 {
		want(t, ask(t, clerk, "aggregate", payroll), "results.0.sum", "7410")
		want(t, ask(t, hana, "aggregate", payroll), "results.0.sum", "7410")
	}
	if got := probes.Load(); got != 2 {
		t.Errorf("two callers took %d probes", got)
	}

	down.Store(true)
	want(t, ask(t, clerk, "count_objects", `{"class_name": "Desk"}`), "count", "1")
	wantDenial(t, clerk.Call(t, "count_objects", `{"class_name": "_User"}`), "unenforceable_scope")
	ann := harness.Caller{URL: url, Token: w.ann.SessionToken}
	want(t, ask(t, ann, "distinct", `{"class_name": "Staff", "field": "name"}`), "values", `["ann","bob"]`)
}

func TestProtectedFieldsAreNamed(t *testing.T) {
	w := sharedStaff(t)
	client, err := parse.New(parse.Config{ServerURL: w.app.URL, AppID: w.app.AppID})
	harness.Check(t, err)
	defer client.Close()
	fields := strings.Fields("name salary a b c d e f g h i review")
	for token, protected := range map[string]string{
		"": "salary review", w.ann.SessionToken: "salary review", w.hana.SessionToken: "",
	} {
		found, err := client.ProtectedAmong(t.Context(), "Staff", token, fields)
		if got := strings.Join(found, " "); err != nil || got != protected {
			t.Errorf("got %q and %v, want %q", got, err, protected)
		}
	}
	if _, err := client.ProtectedAmong(t.Context(), "_Installation", "", fields); err == nil {
		t.Error("a class that refuses every query passed for one with protected fields")
	}
}
