package hosts

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const libraryConfig = `
	rate_limit off
	max_result_tokens 1000
	protected_fields Memo * slug
	agent narrow {
		auth token narrow-token
		scope public
		classes Memo
	}
	agent stranger {
		auth token stranger-token
		scope public
		classes Plain
	}
	agent users {
		auth parse_session
	}
	class Guide {
		link https://app.example.com/guides/{slug}?id={objectId}
		fields title body slug pages
		embed title body {
			into embedding
			embedder words
			keep_fresh
		}
		searchable
	}
	class Memo {
		link https://app.example.com/memos/{slug}
		text_search text
		reads rest
	}
	class Plain {
		text_search text
	}
	class Vault {
		link https://app.example.com/vault/{objectId}
		text_search text
		hidden
	}
`

func seedLibrary(t *testing.T, app *harness.App) {
	private := stack.ReadableBy("another")
	app.Create(t, "Guide",
		stack.Object{"objectId": "g1", "title": "Reset a router", "body": "Hold it.", "slug": "a b/c", "pages": 3},
		stack.Object{"objectId": "g$2", "body": "Descale a kettle", "cost": "unlisted"},
		stack.Object{"objectId": "g3", "title": "Private router", "ACL": private},
	)
	app.CreateClass(t, stack.Class{Name: "Memo", Fields: stack.Fields{"text": stack.String, "slug": stack.String}})
	app.Create(t, "Memo",
		stack.Object{"objectId": "m1", "text": "The router is down", "slug": "unlisted"},
		stack.Object{"objectId": "m2", "text": strings.Repeat("long \"é\" ", 2000)},
	)
	app.Create(t, "Plain", stack.Object{"objectId": "p1", "text": "router"})
	app.Create(t, "Vault", stack.Object{"objectId": "v1", "text": "router"})
}

func TestSearchAndFetchStayInsideTheCallersViews(t *testing.T) {
	app := sharedApp(t)
	seedLibrary(t, app)
	provider := harness.NewProvider(t, "openai")
	url := harness.Serve(t, app, "mongo_uri "+app.DatabaseURI+"\n"+provider.Option("words", "any")+libraryConfig)
	c := harness.Caller{URL: url, Token: app.User(t, "reader").SessionToken}
	const router = `{"query":"router"}`
	harness.Eventually(t, "the guides have vectors", func() bool {
		return ask(t, c, "search", router).Get("results.#").Int() == 3
	})

	want(t, ask(t, c, "search", router), "@this", `{"results":[`+
		`{"id":"Memo$m1","title":"The router is down","url":""},`+
		`{"id":"Guide$g1","title":"Reset a router","url":"https://app.example.com/guides/a%20b%2Fc?id=g1"},`+
		`{"id":"Guide$g$2","title":"Descale a kettle","url":""}]}`)
	guide := ask(t, c, "fetch", `{"id":"Guide$g1"}`)
	want(t, guide, "[text,metadata.pages]", `["title: Reset a router\n\nbody: Hold it.","3"]`)
	want(t, ask(t, c, "get_object", `{"class_name":"Guide","object_id":"g1"}`), "url", guide.Get("url").Raw)
	want(t, ask(t, c, "get_schema", `{"class_name":"Guide"}`), "link",
		`"https://app.example.com/guides/{slug}?id={objectId}"`)
	want(t, ask(t, c, "get_schema", `{"class_name":"Memo"}`), "link", "")
	for _, id := range []string{"Guide$g$2", "Memo$m1"} {
		if got := ask(t, c, "fetch", fmt.Sprintf(`{"id":%q}`, id)).Raw; strings.Contains(got, "unlisted") {
			t.Errorf("a hidden field shows in %s", got)
		}
	}
	long := ask(t, c, "fetch", `{"id":"Memo$m2"}`)
	if len(long.Raw) > 4000 || long.Get("_cut").Exists() || !strings.Contains(long.Get("text").Str, "[Cut: ") {
		t.Errorf("a long document is %s", long.Raw)
	}

	for _, id := range []string{"Plain$p1", "Vault$v1", "_User$x", "None$x", "g1", "Guide$", "$g1"} {
		c.Call(t, "fetch", fmt.Sprintf(`{"id":%q}`, id)).WantError(t, "invalid_argument")
	}
	for _, id := range []string{"Guide$g3", "Guide$m1", "Memo$g1", "Memo$../Vault/v1"} {
		c.Call(t, "fetch", fmt.Sprintf(`{"id":%q}`, id)).WantError(t, "parse_error")
	}
	narrow := harness.Caller{URL: url, Token: "narrow-token"}
	want(t, ask(t, narrow, "search", router), "results.#.id", `["Memo$m1"]`)
	want(t, ask(t, narrow, "search", `{"query":"absent"}`), "@this", `{"results":[]}`)
	narrow.Call(t, "fetch", `{"id":"Guide$g1"}`).WantError(t, "invalid_argument")
	harness.Caller{URL: url, Token: "stranger-token"}.Call(t, "search", router).WantError(t, "access_denied")

	provider.Intercept(func(w http.ResponseWriter, _ harness.EmbedRequest) bool {
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	c.Call(t, "search", `{"query":"the router again"}`).WantError(t, "unavailable")
}

func TestTheNameSearchIsFreeUntilASearchedClassHasALink(t *testing.T) {
	url := harness.Serve(t, sharedApp(t), `
		profile search whoami
		agent anyone {
			auth token any-token
			scope public
		}
		class Guide {
			link https://app.example.com/guides/{objectId}
		}`)
	listed := harness.Caller{URL: url, Token: "any-token"}.Tools(t)
	if slices.Contains(listed, "search") || slices.Contains(listed, "fetch") {
		t.Errorf("got %v", listed)
	}
}
