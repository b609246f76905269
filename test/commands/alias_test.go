package commands

import (
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestAnAppsOwnUserClassIsToldFromParses(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{})
	ann := app.User(t, "ann")
	head := "mongo_uri " + app.DatabaseURI + "\n" + harness.NewProvider(t, "openai").Option("small", "m")
	command := func(body string, args ...string) outcome {
		return on(t, harness.Handler(app, head+body), args...)
	}
	both := members() +
		class("User", "fields title", embedTitle, "searchable") +
		class("_User", "fields username", "embed username {\ninto nameVector\nembedder small\n}")

	// Until the app has such a class, User is _User.
	short := members("classes User") + class("User", "fields username")
	command(short, "check").want(t, 0, "Every class and field that the configuration names exists")
	command(short, "describe").want(t, 0, "_User find, get, count", "fields objectId, createdAt, updatedAt, username")
	command(both, "check").want(t, 1, "class User and class _User are the same class")

	app.Create(t, "User",
		stack.Object{"title": "Reader", "shelf": "A"},
		stack.Object{"title": "Writer", "shelf": "B"})
	command(short, "check").want(t, 1, "class User: fields: User has no field username", "1 fault,")
	command(short, "describe").want(t, 0, "_User not among the agent's classes")
	command(both, "check").want(t, 0,
		"class User has no vectors yet: there is no column embedding",
		"class _User has no vectors yet: there is no column nameVector",
		"class User is searched by meaning",
	).lacks(t, "class _User is searched")
	command(both, "describe", "--user", "ann").want(t, 0,
		"the user "+ann.ID,
		"fields objectId, createdAt, updatedAt, title withheld shelf",
		"fields objectId, createdAt, updatedAt, username withheld email",
	)

	command(both, "embed").want(t, 0)
	app.Create(t, "User", stack.Object{"title": "Editor"}, stack.Object{"title": "Printer"})
	command(both, "check", "--user", "ann").
		want(t, 0, "class User has 2 rows with no vector", "Direct reads equal Parse Server's for ann").
		lacks(t, "class _User has")
}
