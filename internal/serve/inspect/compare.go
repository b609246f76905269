package inspect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// sessionMargin keeps a session from expiring during the comparison.
const sessionMargin = 10 * time.Minute

// compareReads reads as one user by both routes. What differs is the work of a trigger or of a
// server option, neither of which any API reveals.
func (c *checker) compareReads(ctx context.Context) {
	switch {
	case c.user == "" && c.sameApp:
		c.skip("Comparing direct reads with Parse Server's, which finds triggers that they would bypass. " +
			"Add --user <id or username>.")
		return
	case c.user != "" && c.backend.Mongo == nil:
		c.ok("There is no mongo_uri, so every read goes through Parse Server and there is nothing to compare.")
		return
	case c.user == "" || !c.sameApp || !c.parseWorks:
		return
	}
	user := c.signIn(ctx)
	if user == nil {
		return
	}
	before := c.findings()
	var classes, rows int
	var unseen []string
	for _, view := range c.exposed() {
		if view.Route() == security.ReadsREST {
			continue
		}
		seen := c.compareClass(ctx, user, view.Class())
		if seen == 0 {
			unseen = append(unseen, view.Class())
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

// signIn borrows a session of the user's, since making one would change the app. If it cannot, it
// reports why and returns nil.
func (c *checker) signIn(ctx context.Context) *comparer {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	id, err := c.findUser(ctx, c.user)
	if err != nil {
		c.fault("Give the objectId or the username of a row of _User.", "--user: %s.", explain(err))
		return nil
	}
	token, err := c.backend.Mongo.SessionOf(ctx, id, time.Now().Add(sessionMargin))
	if err != nil {
		c.unanswered("The user's sessions cannot be read", err)
		return nil
	}
	if token == "" {
		c.fault("Log in to the app as that user, or choose another.",
			"--user: %s has no live session to read Parse Server with.", c.user)
		return nil
	}
	_, err = c.backend.Parse.UserOf(ctx, token)
	if errors.Is(err, parse.ErrInvalidSession) {
		c.fault(sameAppFix("mongo_uri"), "mongo_uri holds another app, or an old copy of this one: "+
			"Parse Server does not know a session that is in it.")
		return nil
	}
	if err != nil {
		c.unanswered("The user cannot be looked up", err)
		return nil
	}
	roles, err := c.backend.Mongo.RolesOfSignedIn(ctx, id)
	if err != nil {
		c.unanswered("The user cannot be looked up", err)
		return nil
	}
	principal := security.Principal{UserID: id, Roles: roles, Tenancy: everyTenant}
	return &comparer{
		access: c.policy.For(c.schema, principal).WithoutCanonicalFilters(),
		whole:  c.whole,
		direct: c.direct(),
		rest:   c.backend.Parse.As(parse.Credential{SessionToken: token}),
	}
}

// compareClass returns how many rows it compared. A class that fails counts as one, so that it is
// not also listed as having none.
func (c *checker) compareClass(ctx context.Context, user *comparer, class string) int {
	if _, err := user.access.Readable(class); err != nil {
		return 0
	}
	found, err := user.lastingDifference(ctx, class)
	if refusedByParse(err) {
		c.fault(triggerFix(class),
			"class %s: a direct read answers where Parse Server does not, as under a trigger or routeAllowList. %s.",
			class, explain(err))
		return 1
	}
	if err != nil {
		c.unanswered("class "+class+" cannot be compared", err)
		return 1
	}
	c.reportDifference(class, found)
	return found.rows
}

func triggerFix(class string) string {
	return fmt.Sprintf("Put reads rest in class %s, so that every read runs its triggers.", class)
}

func (c *checker) reportDifference(class string, found difference) {
	if len(found.extraRows) > 0 {
		c.fault(triggerFix(class), "class %s: a direct read shows %s that Parse Server keeps from this user (%s). "+
			"A beforeFind or afterFind trigger hides them.",
			class, count(len(found.extraRows), "row"), examples(found.extraRows))
	}
	if len(found.extraFields) > 0 {
		fix := fmt.Sprintf("If Parse Server's protectedFields option lists them, repeat it, as in: "+
			"protected_fields %s * %s. If a trigger removes them, put reads rest in the class.",
			class, joinWords(found.extraFields))
		c.fault(fix, "class %s: a direct read shows fields that Parse Server withholds from this user: %s.",
			class, strings.Join(found.extraFields, ", "))
	}
	if len(found.changedFields) > 0 {
		c.fault(triggerFix(class),
			"class %s: Parse Server gives other values than are stored for %s. An afterFind trigger changes them.",
			class, strings.Join(found.changedFields, ", "))
	}
	if len(found.missingRows) > 0 {
		c.fault(triggerFix(class), "class %s: a direct read lacks %s that Parse Server gives this user (%s). "+
			"A trigger widens or replaces the query.",
			class, count(len(found.missingRows), "row"), examples(found.missingRows))
	}
	if found.counts && !found.inRows() {
		c.fault(triggerFix(class), "class %s: a direct read counts other rows than Parse Server does for this user. "+
			"A beforeFind trigger changes the query.", class)
	}
}
