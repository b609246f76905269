package inspect

import (
	"context"
	"fmt"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// compareReads reads as one user by both routes, where any tool would read MongoDB for them.
func (c *checker) compareReads(ctx context.Context, user *session) {
	access, err := c.widestAccess(ctx, user)
	if err != nil {
		c.unanswered("The user cannot be looked up", err)
		return
	}
	var direct []string
	for _, view := range c.exposed() {
		if c.isReadDirectly(ctx, user, access, view) {
			direct = append(direct, view.Class())
		}
	}
	if c.backend.Mongo != nil && !c.sameApp {
		return
	}
	if direct == nil {
		c.ok("Every read goes through Parse Server, so there is nothing to compare.")
		return
	}
	rest := c.backend.Parse.As(parse.Credential{SessionToken: user.token})
	c.compareClasses(ctx, &comparer{access: access, whole: c.whole, direct: c.direct(), rest: rest}, direct)
}

// widestAccess returns what the policy shows a user under no agent's limits.
func (c *checker) widestAccess(ctx context.Context, user *session) (*security.Access, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	rolesOf := c.backend.Parse.RolesOf
	if c.sameApp {
		rolesOf = c.backend.Mongo.RolesOfSignedIn
	}
	roles, err := rolesOf(ctx, user.userID)
	principal := security.Principal{UserID: user.userID, Roles: roles, Tenancy: everyTenant}
	return c.policy.For(c.schema, principal).WithoutCanonicalFilters(), err
}

// isReadDirectly also reports the fields that it finds Parse Server to protect from the user.
func (c *checker) isReadDirectly(ctx context.Context, user *session, access *security.Access, all *security.View) bool {
	class := all.Class()
	protected, err := c.protectedFromUser(ctx, user, access, class)
	if len(protected) > 0 && !c.protected[class] {
		c.noteProtected(class, c.user, protected)
	}
	switch {
	case !c.sameApp || len(protected) > 0 || all.Route() == security.ReadsREST:
		return false
	case all.Route() == security.ReadsDirect:
		return true
	}
	return err == nil && !c.triggers(ctx, class).Any()
}

func (c *checker) protectedFromUser(
	ctx context.Context, user *session, access *security.Access, class string,
) ([]string, error) {
	view, refusal := usableView(access, class, security.Find)
	if refusal != nil {
		return nil, nil
	}
	var fields []string
	for _, field := range ownColumns(view) {
		if _, isProtected := view.RevealedOn(field.Name); !isProtected {
			fields = append(fields, field.Name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	return c.backend.Parse.ProtectedAmong(ctx, class, user.token, fields)
}

func (c *checker) compareClasses(ctx context.Context, user *comparer, direct []string) {
	before := c.findings()
	var classes, rows int
	var unseen []string
	for _, class := range direct {
		seen := c.compareClass(ctx, user, class)
		if seen == 0 {
			unseen = append(unseen, class)
			continue
		}
		classes++
		rows += seen
	}
	if c.findings() == before {
		c.ok("Direct reads equal Parse Server's for %s, over %s of %s.",
			c.user, count(rows, "row"), count(classes, "class"))
	}
	if unseen != nil {
		c.skip("Comparing %s, of which this user can read no row. Try another user too.", strings.Join(unseen, ", "))
	}
}

// compareClass returns how many rows it compared. A class that fails counts as one, so that it is
// not also listed as having none.
func (c *checker) compareClass(ctx context.Context, user *comparer, class string) int {
	view, refusal := user.access.Readable(class)
	if refusal != nil {
		return 0
	}
	fix := autoFix(class)
	if view.Route() != security.ReadsDirect || !c.triggers(ctx, class).Any() {
		fix = fmt.Sprintf("No find trigger explains it, so look at Parse Server's options and middleware. "+
			"To have it answer every read, put reads rest in class %s.", class)
	}
	found, err := user.lastingDifference(ctx, class)
	if refusedByParse(err) {
		c.fault(fix, "class %s: a direct read answers where Parse Server does not. %s.", class, explain(err))
		return 1
	}
	if err != nil {
		c.unanswered("class "+class+" cannot be compared", err)
		return 1
	}
	c.reportDifference(class, found, fix)
	return found.rows
}

func (c *checker) reportDifference(class string, found difference, fix string) {
	if len(found.extraRows) > 0 {
		c.fault(fix, "class %s: a direct read shows %s that Parse Server keeps from this user (%s).",
			class, count(len(found.extraRows), "row"), examples(found.extraRows))
	}
	if len(found.extraFields) > 0 {
		repeat := fmt.Sprintf(" If Parse Server's protectedFields option lists them, repeat it instead, as in: "+
			"protected_fields %s * %s", class, joinWords(found.extraFields))
		c.fault(fix+repeat, "class %s: a direct read shows fields that Parse Server withholds from this user: %s.",
			class, strings.Join(found.extraFields, ", "))
	}
	if len(found.changedFields) > 0 {
		c.fault(fix, "class %s: Parse Server gives other values than are stored for %s.",
			class, strings.Join(found.changedFields, ", "))
	}
	if len(found.missingRows) > 0 {
		c.fault(fix, "class %s: a direct read lacks %s that Parse Server gives this user (%s).",
			class, count(len(found.missingRows), "row"), examples(found.missingRows))
	}
	if found.counts && !found.inRows() {
		c.fault(fix, "class %s: a direct read counts other rows than Parse Server does for this user.", class)
	}
}
