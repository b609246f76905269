package search

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// searchedBy returns a class whose one field is searched both ways, with further lines for searchable.
func searchedBy(class, field string, lines ...string) string {
	return fmt.Sprintf(`
		class %[1]s {
			text_search %[2]s
			embed %[2]s {
				into %[2]sVector
				embedder words
			}
			searchable {
				%[3]s
			}
		}
	`, class, field, strings.Join(lines, "\n"))
}

// person has two texts, each with a vector that the app wrote itself.
func person(bio, motto string) stack.Object {
	return stack.Object{"bio": bio, "bioVector": vectorOf(bio), "motto": motto, "mottoVector": vectorOf(motto)}
}

func searchWords(t *testing.T, caller harness.Caller, class, query string) (result harness.Result) {
	t.Helper()
	harness.Eventually(t, "the index to load", func() bool {
		result = caller.Call(t, "atlas_text_search", fmt.Sprintf(`{"class_name": %q, "query": %q}`, class, query))
		return !result.IsError || !strings.Contains(result.Text, "still loading")
	})
	return result
}

func wantByWords(t *testing.T, caller harness.Caller, class, query string, want ...string) {
	t.Helper()
	var found struct{ Results []struct{ ObjectID string } }
	searchWords(t, caller, class, query).Decode(t, &found)
	var got []string
	for _, row := range found.Results {
		got = append(got, row.ObjectID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q in %s: got rows %q, want %q", query, class, got, want)
	}
}

func wantByMeaning(t *testing.T, caller harness.Caller, class, id string, chunks ...string) {
	t.Helper()
	found := search(t, caller, class, "apple", `"chunk_size": 14`, `"chunk_overlap": 0`)
	wantIDs(t, found, id)
	var got []string
	for _, chunk := range found.Chunks {
		got = append(got, chunk.Content)
	}
	if !slices.Equal(got, chunks) {
		t.Errorf("%s: got chunks %q, want %q", class, got, chunks)
	}
}

func wantUnsearchable(t *testing.T, caller harness.Caller, class string) {
	t.Helper()
	wantError(t, searchWords(t, caller, class, "apple"), "invalid_argument", "not set up for keyword search")
	wantError(t, call(t, caller, class, "apple"), "invalid_argument", "not set up for semantic search")
}

func TestAnAppsOwnUserClassIsNotParses(t *testing.T) {
	b := &backEnd{provider: harness.NewProvider(t, "openai"), app: harness.NewApp(t, stack.ParseOptions{})}
	account, err := b.app.Master().NewUser(t.Context(), "ann", person("An apple. A quince.", "A pear. A fig tree."))
	harness.Check(t, err)

	t.Run("User means _User while the app has none", func(t *testing.T) {
		operator := b.serve(t, searchedBy("User", "bio", "chunker sentences")).operator
		for _, class := range []string{"User", "_User"} {
			wantByWords(t, operator, class, "quince", account.ID)
			wantByMeaning(t, operator, class, account.ID, "An apple.", "A quince.")
		}
	})

	b.app.Create(t, "User", with(person("An apple. A cherry.", "A plum."), "objectId", "own"))

	t.Run("the policy of User does not open _User", func(t *testing.T) {
		operator := b.serve(t, searchedBy("User", "bio")).operator
		wantUnsearchable(t, operator, "_User")
		wantByWords(t, operator, "User", "apple", "own")
		wantByMeaning(t, operator, "User", "own", "An apple. A ch", "erry.")
	})
	t.Run("the policy of _User does not open User", func(t *testing.T) {
		operator := b.serve(t, searchedBy("_User", "bio")).operator
		wantUnsearchable(t, operator, "User")
		wantByWords(t, operator, "_User", "apple", account.ID)
	})
	t.Run("each has its own fields, vectors and chunker", func(t *testing.T) {
		operator := b.serve(t, searchedBy("User", "bio")+searchedBy("_User", "motto", "chunker sentences")).operator
		wantByWords(t, operator, "User", "apple", "own")
		wantByWords(t, operator, "User", "plum pear")
		wantByWords(t, operator, "_User", "pear", account.ID)
		wantByWords(t, operator, "_User", "apple")
		wantByMeaning(t, operator, "User", "own", "An apple. A ch", "erry.")
		wantByMeaning(t, operator, "_User", account.ID, "A pear.", "A fig tree.")
	})
}
