package search

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// boundedClass is searched both ways in memory, with further lines for the class and for each search.
func boundedClass(class, options, searchOptions string) string {
	both := fmt.Sprintf("{\n%s\ntext_search body {\nindex embedded\n%s\n}", options, searchOptions)
	return strings.Replace(searchable(class, "index embedded", searchOptions), "{", both, 1)
}

// awaitBoth waits until a search by meaning and one by words each satisfy a test.
func awaitBoth(t *testing.T, caller harness.Caller, class, query, what string, holds func(harness.Result) bool) {
	t.Helper()
	for _, tool := range []string{"semantic_search", "atlas_text_search"} {
		harness.Eventually(t, what+" in "+tool, func() bool {
			return holds(caller.Call(t, tool, fmt.Sprintf(`{"class_name": %q, "query": %q}`, class, query)))
		})
	}
}

func findsInFull(id string) func(harness.Result) bool {
	return func(r harness.Result) bool {
		return !r.IsError && strings.Contains(r.Text, id) && !strings.Contains(r.Text, "incomplete")
	}
}

func isToldOfGaps(r harness.Result) bool { return !r.IsError && strings.Contains(r.Text, "max_rows") }

func manyRows(prefix, body string, n int, more ...any) []stack.Object {
	rows := make([]stack.Object, n)
	for i := range rows {
		rows[i] = with(row(fmt.Sprint(prefix, i), body), more...)
	}
	return rows
}

func (b *backEnd) deleteRows(t *testing.T, class, body string) {
	_, err := b.db.Collection(class).DeleteMany(t.Context(), bson.M{"body": body})
	harness.Check(t, err)
}

// One back end polls, and the other follows a change stream.
func TestAnIndexRecoversOnceItIsUnderItsBound(t *testing.T) {
	onBoth(t, func(t *testing.T, b *backEnd) {
		b.app.Create(t, "Churn", manyRows("old", "apple", 60)...)
		s := b.serve(t, boundedClass("Churn", "", "max_rows 100"))
		awaitBoth(t, s.ann, "Churn", "apple", "the first rows", findsInFull("old"))

		b.deleteRows(t, "Churn", "apple")
		b.app.Create(t, "Churn", append(manyRows("new", "pear", 59), row("last", "plum"))...)
		awaitBoth(t, s.ann, "Churn", "plum", "the rows that replace them", findsInFull("last"))

		b.app.Create(t, "Churn", append(manyRows("more", "fig", 59), row("final", "lime"))...)
		awaitBoth(t, s.ann, "Churn", "lime", "the refusal", func(r harness.Result) bool {
			return r.Code == "unavailable" && strings.Contains(r.Text, "raise max_rows")
		})
		b.deleteRows(t, "Churn", "pear")
		awaitBoth(t, s.ann, "Churn", "lime", "the recovery", findsInFull("final"))
	})
}

func TestOneUsersRowsLeaveSearchOnForTheOthers(t *testing.T) {
	b := plain(t)
	for class, options := range map[string]string{"Flooded": "", "FloodedRest": "reads rest"} {
		b.app.Create(t, class, manyRows("flood", "apple", 30, "ACL", stack.ReadableBy(b.bob.ID))...)
		b.app.Create(t, class, with(row("anns", "apple"), "ACL", stack.ReadableBy(b.ann.ID)))
		s := b.serve(t, boundedClass(class, options, "max_rows 10"))
		bob := harness.Caller{URL: s.ann.URL, Token: b.bob.SessionToken}
		awaitBoth(t, bob, class, "apple", "bob's notice", isToldOfGaps)
		awaitBoth(t, s.ann, class, "apple", "ann's row", findsInFull("anns"))
	}
}

// The index knows no pointer permission, so it is MongoDB that keeps the notice from ann.
func TestOnlyTheReaderOfACutRowIsTold(t *testing.T) {
	b := plain(t)
	b.app.CreateClass(t, stack.Class{
		Name:   "Tome",
		Fields: stack.Fields{"owner": stack.PointerTo("_User"), "body": stack.String},
		CLP:    &stack.CLP{ReadUserFields: []string{"owner"}, Find: stack.Grant{}, Get: stack.Grant{}},
	})
	var long strings.Builder
	for i := range 100_000 {
		fmt.Fprint(&long, i, " ")
	}
	b.app.Create(t, "Tome",
		stack.Object{"objectId": "long", "body": "apple " + long.String(), "owner": b.bob.Pointer()},
		stack.Object{"objectId": "anns", "body": "apple", "owner": b.ann.Pointer()})
	s := b.serve(t, "class Tome {\ntext_search body\n}\n")
	bob := harness.Caller{URL: s.ann.URL, Token: b.bob.SessionToken}
	for tool, more := range map[string]string{
		"atlas_text_search":    `"limit": 5`,
		"atlas_autocomplete":   `"field": "body"`,
		"atlas_faceted_search": `"facets": {"f": {"type": "string", "path": "objectId"}}`,
	} {
		args := `{"class_name": "Tome", "query": "%s", ` + more + `}`
		harness.Eventually(t, "bob's notice in "+tool, func() bool {
			return isToldOfGaps(bob.Call(t, tool, fmt.Sprintf(args, "99999")))
		})
		if found := s.ann.Call(t, tool, fmt.Sprintf(args, "apple")); !findsInFull("anns")(found) {
			t.Errorf("ann gets %s", found.Text)
		}
	}
}
