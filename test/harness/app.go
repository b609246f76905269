package harness

import (
	"crypto/rand"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

var (
	sharedMongo = Shared(func(tb testing.TB) *stack.Mongo { return NewMongo(tb, stack.MongoOptions{}) })
	sharedApp   = Shared(func(tb testing.TB) *App { return NewApp(tb, stack.ParseOptions{}) })
)

// SharedMongo returns the package's MongoDB. A test that stops MongoDB needs NewMongo.
func SharedMongo(tb testing.TB) *stack.Mongo {
	tb.Helper()
	return sharedMongo(tb)
}

// NewMongo starts a MongoDB that ends with the test.
func NewMongo(tb testing.TB, opts stack.MongoOptions) *stack.Mongo {
	tb.Helper()
	mongo, err := stack.StartMongo(tb.Context(), opts)
	Check(tb, err)
	closeWith(tb, mongo.Process)
	return mongo
}

// NewPostgres starts a PostgreSQL that ends with the test. Its URI is the DatabaseURI of one app.
func NewPostgres(tb testing.TB) *stack.Postgres {
	tb.Helper()
	postgres, err := stack.StartPostgres(tb.Context())
	Check(tb, err)
	closeWith(tb, postgres.Process)
	return postgres
}

// NewValkey starts a Valkey that ends with the test. Nodes share it by: store redis <its URL>.
func NewValkey(tb testing.TB, opts stack.ValkeyOptions) *stack.Valkey {
	tb.Helper()
	valkey, err := stack.StartValkey(tb.Context(), opts)
	Check(tb, err)
	closeWith(tb, valkey.Process)
	return valkey
}

// App is a Parse app. Its own methods seed it with the master key, and end the test if that fails.
// Master, As and Anonymous give clients for everything else.
type App struct{ *stack.Parse }

// SharedApp returns the package's Parse app, which has default options.
// Tests keep apart by giving their classes, users and roles names of their own.
func SharedApp(tb testing.TB) *App {
	tb.Helper()
	return sharedApp(tb)
}

// NewApp starts a Parse Server that ends with the test.
// Unless the options name a database, it gets an empty one on the package's MongoDB.
func NewApp(tb testing.TB, opts stack.ParseOptions) *App {
	tb.Helper()
	if opts.DatabaseURI == "" {
		opts.DatabaseURI = SharedMongo(tb).URI("app_" + rand.Text())
	}
	parse, err := stack.StartParse(tb.Context(), opts)
	Check(tb, err)
	closeWith(tb, parse.Process)
	return &App{parse}
}

// CreateClass creates classes.
func (a *App) CreateClass(tb testing.TB, classes ...stack.Class) {
	tb.Helper()
	for _, class := range classes {
		Check(tb, a.Master().CreateClass(tb.Context(), class))
	}
}

// Create saves new rows and returns their ids.
func (a *App) Create(tb testing.TB, class string, rows ...stack.Object) []string {
	tb.Helper()
	ids, err := a.Master().Create(tb.Context(), class, rows...)
	Check(tb, err)
	return ids
}

// User creates a user with a session and no password.
func (a *App) User(tb testing.TB, username string) stack.User {
	tb.Helper()
	user, err := a.Master().NewUser(tb.Context(), username, nil)
	Check(tb, err)
	return user
}

// Role creates a role and returns its id.
func (a *App) Role(tb testing.TB, role stack.Role) string {
	tb.Helper()
	id, err := a.Master().CreateRole(tb.Context(), role)
	Check(tb, err)
	return id
}
