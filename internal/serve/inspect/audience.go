package inspect

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// An audience is who gets all of a class, as far as its permissions and ACLs go. It starts a sentence.
type audience string

const (
	// fewerThanAll also stands for a class with no rows to judge by.
	fewerThanAll audience = ""
	anyone       audience = "anyone"
	anyUser      audience = "any signed-in user"
)

// audienceOf judges by a sample of rows. It takes no account of triggers.
func (p *probe) audienceOf(ctx context.Context, class string) (audience, error) {
	var who audience
	switch {
	case p.findsEveryRow(class, security.Principal{}):
		who = anyone
	case p.findsEveryRow(class, security.Principal{UserID: newUser}):
		who = anyUser
	default:
		return fewerThanAll, nil
	}
	rows, err := p.sample(ctx, class)
	if err != nil || len(rows) == 0 || slices.ContainsFunc(rows, isReadProtected) {
		return fewerThanAll, err
	}
	return who, nil
}

// findsEveryRow reports whether a class's permissions let a client find rows that do not point to them.
func (p *probe) findsEveryRow(class string, client security.Principal) bool {
	all, err := p.whole.View(class, security.Find)
	if err != nil {
		return false
	}
	permitted, isRestricted := all.Permissions()[security.Find]
	if !isRestricted || slices.Contains(permitted, "public") {
		return true
	}
	return client.UserID != "" && slices.Contains(permitted, "authenticated")
}

// sample returns some rows of a class, whole.
func (p *probe) sample(ctx context.Context, class string) ([]security.Row, error) {
	all, err := p.whole.View(class, security.Find)
	if err != nil {
		return nil, err
	}
	return firstRows(ctx, p.master(), all, nil, sampledRows)
}

func isReadProtected(row security.Row) bool {
	acl := gjson.Get(string(row), "ACL")
	return acl.Exists() && !acl.Get(`\*.read`).Bool()
}

func (p *probe) triggers(ctx context.Context, class string) parse.Triggers {
	return p.backend.Parse.Triggers(ctx, class)
}

// protectedFromPublic returns the fields of a View that only Parse Server's protectedFields option
// hides. Where the public cannot find rows, it cannot be asked, and there are none.
func (p *probe) protectedFromPublic(ctx context.Context, view *security.View) ([]string, error) {
	if !p.findsEveryRow(view.Class(), security.Principal{}) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	return p.backend.Parse.ProtectedAmong(ctx, view.Class(), "", view.PublicColumns())
}
