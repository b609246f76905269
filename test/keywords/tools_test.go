package keywords

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestTextSearch(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		for _, c := range []struct{ query, more, want string }{
			{"password reset", `"limit": 0`, "reset twin change"},
			{"password reset", `"limit": -1`, "reset twin change"},
			{"password reset", `"limit": 1`, "reset"},
			{"ord-20931", `"limit": 5`, "refund"},
			{"E4012 unheardof", `"limit": 5`, "refund"},
			{"email", `"fields": ["tags"]`, "reset"},
			{"expired", `"fields": "subject, tags"`, ""},
			{"password reset", `"filter": {"status": "closed"}`, "twin"},
			{"password reset", `"filter": {"due": {"$gte": "2025-08-10"}}`, "change"},
			{"password reset", `"filter": {"$expr": {"$gt": [{"$strLenCP": "$subject"}, 20]}}`, "change"},
			// A query is text.
			{`-giraffe`, `"limit": 5`, "long"},
			{`subject:"gira*" .* \ {"$ne": 1} $subject`, `"limit": 5`, ""},
			{"?!", `"limit": 5`, ""},
		} {
			wantRows(t, call(t, b.asAnn(), textSearch, "Ticket", c.query, c.more), c.want)
		}
		found := decode(t,
			call(t, b.asAnn(), textSearch, "Ticket", "password", `"limit": 99, "apply_canonical_filter": false`))
		if found.Count != 20 {
			t.Errorf("without the canonical filter, got %s", found.ids())
		}
		game := call(t, b.asAnn(), textSearch, "Game", "game").Text
		if !strings.Contains(game, `"score":1200`) || !strings.Contains(game, `"_score":`) {
			t.Errorf("a column named score gives %s", game)
		}
		schema := b.asAnn().Call(t, "get_schema", `{"class_name": "Ticket"}`).Text
		if !strings.Contains(schema, `"text_search_fields":["subject","body","tags"]`) {
			t.Errorf("the schema is %s", schema)
		}
	})
	wantRows(t, call(t, plain(t).asAnn(), textSearch, "Ticket", "REFUNDED"), "refund")
	wantRows(t, call(t, plain(t).asAnn(), textSearch, "Ticket", "zoe"), "refund")
}

func TestHighlights(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		for query, want := range map[string]string{
			"giraffe":       "body: to see in this part. The [giraffe] is here. Nor in this one",
			"Zoë e4012":     "body: [Zoë] was charged twice, with error [E4012]",
			"Refund":        "",
			"email expired": "body: my password, and the link has [expired]",
		} {
			got := ""
			for _, passage := range decode(t,
				call(t, b.asAnn(), textSearch, "Ticket", query, `"highlight_field": "body"`)).Results[0].Highlights {
				got += passage.Path + ": "
				for _, text := range passage.Texts {
					got += fmt.Sprintf(map[string]string{"hit": "[%s]", "text": "%s"}[text.Type], text.Value)
				}
			}
			if got != want {
				t.Errorf("%s: got %q", query, got)
			}
		}
		passages := call(t, b.asAnn(), textSearch, "Ticket", "nothing giraffe nor", `"highlight_field": "body"`)
		n := len(decode(t, passages).Results[0].Highlights)
		if n != 3 || !strings.Contains(passages.Text, `{"value":"giraffe","type":"hit"}`) {
			t.Errorf("%d passages, which must include the rare word: %s", n, passages.Text)
		}
	})
}

func TestAutocomplete(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		const change = "Changing a password on the settings page"
		for _, c := range []struct {
			query, more, rows string
			suggestions       []string
		}{
			{"passw", `"field": "subject"`, "reset twin change", []string{"Password reset", change}},
			{"pass sett", `"field": "subject", "limit": 1`, "change", []string{change}},
			{"pasw", `"field": "subject"`, "", nil},
			{"reufnd", `"field": "subject", "fuzzy": true`, "refund", []string{"Refund for ORD-20931"}},
			{"em", `"field": "tags"`, "reset", []string{"email"}},
			{"secr", `"field": "subject", "fuzzy": true`, "", nil},
			// On Atlas, no index completes this field, so the embedded one does.
			{"gir", `"field": "body"`, "long", nil},
		} {
			found := wantRows(t, call(t, b.asAnn(), autocomplete, "Ticket", c.query, c.more), c.rows)
			if found.Suggestions == nil || c.rows != "long" && !slices.Equal(found.Suggestions, c.suggestions) {
				t.Errorf("%s: got %q", c.query, found.Suggestions)
			}
		}
	})
}

func TestFacets(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		for _, c := range []struct{ query, facet, want string }{
			{"password", `"type": "string", "path": "status"`, `"open" 2, "closed" 1`},
			{"", `"type": "string", "path": "status", "num_buckets": 1`, `"open" 3`},
			{"", `"type": "string", "path": "tags"`, `"login" 2, "email" 1, "settings" 1`},
			{"", `"type": "number", "path": "total", "boundaries": [0, 1e1, 20, 100]`, `0 1, 1e1 0, 20 1`},
			{"", `"type": "number", "path": "total", "boundaries": [0, 10], "default": "$rest"`, `0 1, "$rest" 2`},
			{"", `"type": "number", "path": "details.size", "boundaries": [0, 10]`, `0 1`},
			{"password", `"type": "date", "path": "due", "boundaries": ["2025-08-01", "Aug 15, 2025", {"__type": ` +
				`"Date", "iso": "2025-08-20T00:00:00.000Z"}], "default": "later"`,
				`"2025-08-01T00:00:00.000Z" 1, "2025-08-15T00:00:00.000Z" 0, "later" 1`},
			{"unheardof", `"type": "string", "path": "status"`, ``},
			// Only her own row shows its notes, and no bucket tells two hidden cards apart.
			{"", `"type": "string", "path": "notes"`, `"mine" 1`},
			{"", `"type": "string", "path": "card"`, `{"className":"Card","__redacted":true} 2`},
		} {
			rows := map[string]string{"password": "reset twin change"}[c.query]
			total := map[string]int{"password": 3, "": 5}[c.query]
			found := wantRows(t,
				call(t, b.asAnn(), facetedSearch, "Ticket", c.query, `"facets": {"$a.b": {`+c.facet+`}}`), rows)
			if got := printBuckets(found); got != c.want || found.TotalCount != total {
				t.Errorf("%s: got %s of %d", c.facet, got, found.TotalCount)
			}
		}
	})
}

func printBuckets(found answer) string {
	return strings.NewReplacer(`{"$a.b":{"buckets":[`, "", `}]}}`, "", `]}}`, "", `},{"value":`, ", ", `{"value":`, "",
		`,"count":`, " ").Replace(string(found.Facets))
}

func TestMistakes(t *testing.T) {
	ann := plain(t).asAnn()
	for _, c := range []struct{ tool, class, query, more, code, want string }{
		{textSearch, "Ticket", " \n", `"limit": 1`, "invalid_argument", "query is required"},
		{textSearch, "Ticket", strings.Repeat("a ", 501), `"limit": 1`, "invalid_argument", "1 to 1000 characters"},
		{textSearch, "_User", "a", `"limit": 1`, "invalid_argument", "These are: "},
		{textSearch, "Ticket", "a", `"fields": ["status"]`, "invalid_argument", "These are: subject, body, tags."},
		{textSearch, "Game", "a", `"fields": ["bdy"]`, "invalid_argument", "Did you mean: body"},
		{textSearch, "Game", "unheardof", `"filter": {"scor": 1}`, "invalid_argument", "Did you mean: score"},
		{
			autocomplete,
			"Ticket",
			"a b c d e f g h i j k l m n o p q",
			`"field": "subject"`,
			"invalid_argument",
			"at most 16 words",
		},
		{
			facetedSearch,
			"_User",
			"",
			`"facets": {"a": {"type": "string", "path": "username"}}`,
			"invalid_argument",
			"not set up",
		},
	} {
		wantError(t, call(t, ann, c.tool, c.class, c.query, c.more), c.code, c.want)
	}
	for facet, want := range map[string]string{
		`"status"`:                                                              "it takes only",
		`{"type": "string", "field": "tags"}`:                                   "it takes only",
		`{"type": "text", "path": "status"}`:                                    "string, number or date",
		`{"type": "date", "path": "status"}`:                                    "has the type String",
		`{"type": "string", "path": "org.id"}`:                                  "has the type String",
		`{"type": "number", "path": "total"}`:                                   "boundaries must be",
		`{"type": "number", "path": "total", "boundaries": [5, 5]}`:             "rising order",
		`{"type": "date", "path": "due", "boundaries": ["2025-01-01", "soon"]}`: "rising order",
		`{"type": "string", "path": "status", "boundaries": [1, 2]}`:            "no boundaries",
	} {
		wantError(t, call(t, ann, facetedSearch, "Ticket", "", `"facets": {"a": `+facet+`}`), "invalid_argument", want)
	}
}

func TestToolsAreListedOnlyWhereAClassHasTextSearch(t *testing.T) {
	b := plain(t)
	listed := func(url string) string {
		return string(harness.Caller{URL: url, Token: "operator"}.RPC(t, "tools/list", nil).Result)
	}
	tools := listed(b.url)
	if strings.Count(tools, `"name":"atlas_`) != 3 || strings.Contains(tools, "semantic_search") {
		t.Errorf("got %s", tools)
	}
	tools = listed(harness.Serve(t, b.app, b.config("class Ticket {\ntenant_scope org\n}")))
	if strings.Contains(tools, "atlas_") {
		t.Errorf("got %s", tools)
	}
}
