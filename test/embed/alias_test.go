package embed

import (
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const embedBody = "embed body {\n into embedding\n embedder e\n keep_fresh\n}"

// newAccounts returns the _User class of a new app, with the id of its one row.
func newAccounts(t *testing.T) (*notes, string) {
	app := harness.NewApp(t, stack.ParseOptions{})
	accounts := notesIn(t, app, "_User")
	id := app.User(t, "ann").ID
	accounts.edit(t, id, stack.Object{"body": "an account"})
	return accounts, id
}

func TestUserAndItsNamesakeEachGetTheirOwnVectors(t *testing.T) {
	t.Parallel()
	accounts, ann := newAccounts(t)
	own := notesIn(t, accounts.App, "User")
	short := accounts.caddyfileWith("m1", classBlock("User", embedBody))
	both := accounts.caddyfileWith("m1", classBlock("User", embedBody)+classBlock("_User", embedBody))

	// Until the app has such a class, User is _User, unless that has a block of its own.
	wantSuccess(t, short, "Would update 1 rows", "--dry-run")
	wantFailure(t, both, "User.embedding: the app has no class User apart from _User", "--class", "User")
	// No other class of Parse's has a short name.
	internal := accounts.caddyfileWith("m1", classBlock("Idempotency", "embed reqId {\n into vector\n embedder e\n}"))
	wantFailure(t, internal, "no such class")
	if len(accounts.sent()) > 0 {
		t.Fatalf("the provider got %q", accounts.sent())
	}

	own.Create(t, "User", note("first", "a profile"))
	wantSuccess(t, short, "Done: 1 written")
	if !own.holds(t, "first", "a profile") || accounts.embedded(t) != 0 {
		t.Errorf("the block of User sent %q", accounts.sent())
	}
	own.Create(t, "User", note("second", "another profile"))
	wantSuccess(t, both, "Done: 1 written", "--class", "_User")
	if !accounts.holds(t, ann, "an account") || own.embedded(t) != 1 {
		t.Errorf("the block of _User sent %q", accounts.sent())
	}
}

func TestKeepFreshLeavesUserForTheAppsOwnClass(t *testing.T) {
	t.Parallel()
	accounts, ann := newAccounts(t)
	harness.StartCaddy(t, accounts.caddyfileWith("m1", classBlock("User", embedBody)))
	accounts.await(t, ann, "an account")

	own := notesIn(t, accounts.App, "User")
	own.Create(t, "User", note("first", "a profile"))
	own.await(t, "first", "a profile")
	accounts.edit(t, ann, stack.Object{"body": "an edited account"})
	own.edit(t, "first", stack.Object{"body": "an edited profile"})
	own.await(t, "first", "an edited profile")
	if sent := accounts.sent(); !slices.Equal(sent, []string{"an account", "a profile", "an edited profile"}) {
		t.Errorf("the provider got %q", sent)
	}
}
