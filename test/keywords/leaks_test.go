package keywords

import (
	"math"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// toolArgs are what each tool needs to search a class with a body.
var toolArgs = map[string]string{
	textSearch: `"limit": 5`, autocomplete: `"field": "body"`,
	facetedSearch: `"facets": {"a": {"type": "string", "path": "objectId"}}`,
}

func TestBetterRowsOfOthersNeitherShowNorCrowdOut(t *testing.T) {
	probe := func(t *testing.T, b *backEnd) {
		for tool, args := range toolArgs {
			wantRows(t, call(t, b.asAnn(), tool, "Diary", "diary", args), "anns")
			want := "reset twin change"
			if tool == autocomplete {
				want = "reset"
			}
			wantRows(t, call(t, b.asAnn(), tool, "Ticket", "password", args), want)
		}
		// These words are only in a protected column, one outside the allowlist, and others' rows.
		wantRows(t, call(t, b.asAnn(), textSearch, "Ticket", "zebra yak secret"), "")
		wantRows(t, call(t, b.as("narrowed"), textSearch, "Ticket", "password",
			`"fields": "subject", "filter": {"total": 50}`), "change")
	}
	onBoth(t, probe)
	t.Run("a lagging Atlas index", func(t *testing.T) {
		atlas(t).atlas.SetLagging(true)
		defer atlas(t).atlas.SetLagging(false)
		probe(t, atlas(t))
	})
}

func TestClassesThatCannotBeSearched(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		stray := b.as(b.app.User(t, "stray").SessionToken)
		for tool, args := range toolArgs {
			for class, kind := range map[string]string{
				"Card": "hidden_class", "Vault": "clp_denied",
				"Notice": "missing_tenant_scope",
				// Their field is protected on the rows of others, and outside the allowlist.
				"Memo": "field_denied", "Draft": "field_denied",
			} {
				result := call(t, b.asAnn(), tool, class, "anything", args)
				wantError(t, result, "access_denied", "")
				if result.Details.Kind != kind {
					t.Errorf("%s on %s: the kind is %q, want %s", tool, class, result.Details.Kind, kind)
				}
			}
			wantError(t, call(t, stray, tool, "Ticket", "anything", args), "access_denied", "tenant")
		}
	})
}

func TestArgumentsAreNoOracle(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		for _, c := range []struct{ tool, args string }{
			{textSearch, `"fields": ["subject", "FIELD"]`}, {textSearch, `"highlight_field": "FIELD"`},
			{autocomplete, `"field": "FIELD"`},
			{textSearch, `"filter": {"$nor": [{"FIELD": {"$regex": "^S"}}]}`},
			{textSearch, `"filter": {"$expr": {"$eq": ["$FIELD", "x"]}}`},
			{facetedSearch, `"facets": {"a": {"type": "string", "path": "FIELD"}}`},
		} {
			ask := func(field string) harness.Result {
				return call(t, b.asAnn(), c.tool, "Ticket", "password", strings.Replace(c.args, "FIELD", field, 1))
			}
			hidden := ask("memo")
			wantError(t, hidden, "access_denied", "")
			if strings.ReplaceAll(hidden.Text, "memo", "zzzz") != ask("zzzz").Text {
				t.Errorf("%s: a hidden column gives %q, and one that does not exist %q", c.args, hidden.Text,
					ask("zzzz").Text)
			}
			if !ask("_rperm").IsError {
				t.Errorf("%s takes _rperm", c.args)
			}
		}
		for _, args := range []string{`"fields": ["notes"]`, `"highlight_field": "notes"`} {
			wantError(t, call(t, b.asAnn(), textSearch, "Ticket", "zebra", args), "access_denied", "protected")
		}
		wantRows(t, call(t, b.asAnn(), textSearch, "Ticket", "password",
			`"filter": {"$expr": {"$gt": ["$notes", "R"]}}`), "change")
		wantError(t, call(t, b.asAnn(), textSearch, "Ticket", "password", `"filter": {"org": "b"}`), "access_denied",
			"tenant")
		wantError(t, call(t, b.asAnn(), textSearch, "Ticket", "password", `"filter": {"$where": "true"}`),
			"security_blocked", "")
		// This expression fails on any row but her own, and would quote it.
		const fails = `"filter": {"$expr": {"$toInt": {"$cond": [{"$in": ["$status", ["open", "closed"]]}, "1", ` +
			`"$status"]}}}`
		wantRows(t, call(t, b.asAnn(), textSearch, "Ticket", "password reset", fails), "reset twin change")
	})
}

func TestScoresIgnoreWhatIsOutsideTheView(t *testing.T) {
	b := plain(t)
	replies := func(caller harness.Caller, class string) (text string) {
		for _, tool := range []string{textSearch, autocomplete, facetedSearch} {
			result := call(t, caller, tool, class, "diary rained password link", toolArgs[tool])
			text += result.Text
			if decode(t, result).Count == 0 {
				t.Fatalf("%s finds nothing", tool)
			}
		}
		return text
	}
	// ignores adds rows and waits until the operator finds them.
	ignores := func(caller harness.Caller, class string, rows ...stack.Object) {
		t.Helper()
		before := replies(caller, class)
		for _, id := range b.app.Create(t, class, rows...) {
			defer func() { harness.Check(t, b.app.Master().Delete(t.Context(), class, id)) }()
			harness.Eventually(t, "the index to have "+id, func() bool {
				return strings.Contains(call(t, b.as("operator"), textSearch, class, "marker").Text, id)
			})
		}
		if after := replies(caller, class); after != before {
			t.Errorf("%s: before %s\nafter %s", class, before, after)
		}
	}
	const body = "marker link rained rained"
	ignores(b.asAnn(), "Ticket", ticket("x1", "link", body, "org", "b"),
		ticket("x2", "link", body, "ACL", stack.ReadableBy(b.bob.ID)))
	ignores(b.as("narrowed"), "Ticket", ticket("x3", "link", body, "status", "closed", "ACL", stack.ACL{}))
	ignores(b.asAnn(), "Diary", b.entry("x4", body, b.bob))
}

func TestAtlasScoresAreRoundedBelowTheAdminTier(t *testing.T) {
	b := atlas(t)
	for caller, wantRounded := range map[string]bool{b.ann.SessionToken: true, "operator": false} {
		score := decode(t, call(t, b.as(caller), textSearch, "Ticket", "giraffe")).Results[0].Score
		if isRounded := math.Round(score*10)/10 == score; isRounded != wantRounded {
			t.Errorf("the score is %v", score)
		}
	}
}
