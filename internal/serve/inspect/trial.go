package inspect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// sessionMargin keeps a session from expiring during a command.
const sessionMargin = 10 * time.Minute

// A session is a real user's, borrowed for the check.
type session struct{ userID, token string }

// checkAsUser reads each class as the user that was named.
func (c *checker) checkAsUser(ctx context.Context) {
	if c.user == "" {
		if c.sameApp || c.anyAgent(servesAnyUser) {
			c.skip("Reading each class as a real user. Add --user <id or username>.")
		}
		return
	}
	if !c.parseWorks || !c.sameApp && !c.backend.Parse.HasMasterKey() {
		return
	}
	user := c.signIn(ctx)
	if user == nil {
		return
	}
	c.tryAgents(ctx, user)
	c.compareReads(ctx, user)
}

func servesAnyUser(rule *admit.Rule) bool {
	return isSignedIn(rule.Scope) && rule.Scope.Value.Fixed == ""
}

// signIn borrows a session of the user's, since making one would change the app. If it cannot, it
// reports why and returns nil.
func (c *checker) signIn(ctx context.Context) *session {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	id, err := c.findUser(ctx, c.user)
	if err != nil {
		c.fault("Give the objectId or the username of a row of _User.", "--user: %s.", explain(err))
		return nil
	}
	// A token from MongoDB also shows whether that holds the same app.
	token, err := c.sessionOf(ctx, id, c.sameApp)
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
	if errors.Is(err, parse.ErrInvalidSession) && c.sameApp {
		c.fault(sameAppFix("mongo_uri"), "mongo_uri holds another app, or an old copy of this one: "+
			"Parse Server does not know a session that is in it.")
		return nil
	}
	if err != nil {
		c.unanswered("The user cannot be looked up", err)
		return nil
	}
	return &session{userID: id, token: token}
}

// sessionOf returns a token, or "".
func (p *probe) sessionOf(ctx context.Context, userID string, fromMongo bool) (string, error) {
	until := time.Now().Add(sessionMargin)
	if fromMongo {
		return p.backend.Mongo.SessionOf(ctx, userID, until)
	}
	token, err := p.backend.Parse.SessionOf(ctx, userID, until)
	if errors.Is(err, parse.ErrNoSession) {
		return "", nil
	}
	return token, err
}

// tryAgents fails only if no agent serves the user, since a match may keep them from some.
func (c *checker) tryAgents(ctx context.Context, user *session) {
	served := false
	for _, rule := range c.endpoint.Rules {
		if servesAnyUser(rule) {
			classes := c.tryAgent(ctx, rule, user)
			served = served || classes > 0 || c.hasFunctions(ctx, rule)
		}
	}
	if !served && c.anyAgent(servesAnyUser) {
		c.fault("Mend what is named above, or choose a user who should have access.",
			"No agent can give %s any class.", c.user)
	}
}

// tryAgent returns how many classes the user can use through an agent.
func (c *checker) tryAgent(ctx context.Context, rule *admit.Rule, user *session) int {
	reach, err := reachOf(ctx, rule, user.userID)
	if err != nil {
		c.unanswered("agent "+rule.Name+" cannot admit "+c.user, err)
		return 0
	}
	rest := c.backend.Parse.As(parse.Credential{SessionToken: user.token})
	described := describe(reach, rule.Scope, c.whole)
	var read, closed []string
	for _, class := range described.Classes {
		seen, err := tryClass(ctx, rest, reach.Access, class.Name)
		switch {
		case refusedByParse(err):
			c.warn("If that is meant for all users, take the class out of the agent's classes.",
				"agent %s: %s cannot read %s. %s.", rule.Name, c.user, class.Name, explain(err))
		case err != nil:
			c.unanswered(fmt.Sprintf("agent %s: %s cannot read %s", rule.Name, c.user, class.Name), err)
		default:
			read = append(read, class.Name+" ("+seen+")")
		}
	}
	for _, class := range described.Closed {
		if c.mayReach(rule, class.Name) {
			closed = append(closed, class.Name+" ("+class.Reason+")")
		}
	}
	if read != nil {
		c.ok("agent %s gives %s %s.", rule.Name, c.user, strings.Join(read, ", "))
	}
	if closed != nil {
		c.note("agent %s denies %s %s.", rule.Name, c.user, strings.Join(closed, "; "))
	}
	return len(read)
}

// tryClass says in a few words what a caller gets of a class.
func tryClass(ctx context.Context, from reader, access *security.Access, class string) (string, error) {
	view, refusal := usableView(access, class, security.Find)
	if refusal != nil {
		return "no find, so not tried", nil
	}
	rows, err := firstRows(ctx, from, view, nil, comparedRows)
	if len(rows) == comparedRows {
		return count(len(rows), "row") + " or more", err
	}
	return count(len(rows), "row"), err
}
