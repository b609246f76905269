package parse

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/identity"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file looks many callers up at once, with the master key.

// LiveSessions returns, by token, sessions that Parse Server would accept. It may leave some of those
// out, so only [Client.UserOf] can say that a token is bad.
func (c *Client) LiveSessions(ctx context.Context, tokens []string) (map[string]identity.Session, error) {
	// Parse Server refuses a token whose user a find trigger withholds. That may decide by any column, and
	// may look at only one row.
	onUsers := c.findings(ctx, "_User")
	if onUsers.triggers.Any() && !onUsers.failed {
		return nil, identity.ErrOneByOne
	}
	// After a probe that failed, this still tells a silent server in the time of one look-up.
	rows, err := c.sessionsAmong(ctx, tokens)
	if err != nil {
		return nil, oneByOneUnlessLate(ctx, "sessions", err)
	}
	if onUsers.failed {
		return nil, identity.ErrOneByOne
	}
	sessions := make(map[string]identity.Session, len(rows))
	for token, row := range rows {
		if id, err := row.liveUser(); err == nil {
			expires, _ := row.expiry()
			sessions[token] = identity.Session{UserID: id, Expires: expires}
		}
	}
	return sessions, nil
}

// sessionsAmong returns the rows of the tokens, by token. It asks again for what maxLimit may have cut.
func (c *Client) sessionsAmong(ctx context.Context, tokens []string) (map[string]sessionRow, error) {
	found := make(map[string]sessionRow, len(tokens))
	isFound := func(token string) bool {
		_, ok := found[token]
		return ok
	}
	missing := slices.Clone(tokens)
	for {
		asked := len(missing)
		// No user's row can make the reply large.
		params := url.Values{"keys": {"sessionToken,expiresAt,user.objectId"}, "limit": {strconv.Itoa(asked)}}
		rows, err := c.sessionRows(ctx, clause{"$in": missing}, params)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			found[row.Token] = row
		}
		missing = slices.DeleteFunc(missing, isFound)
		mayBeCut := c.mayBeClamped(len(rows))
		if !mayBeCut || len(missing) == 0 || len(missing) == asked {
			return found, nil
		}
	}
}

// oneByOneUnlessLate leaves a failure to the look-ups of single callers. It may be the doing of one of
// them, or of a request that this server does not take.
func oneByOneUnlessLate(ctx context.Context, what string, err error) error {
	if ctx.Err() != nil {
		return lookupFailed(what, err)
	}
	return identity.ErrOneByOne
}

// RolesOfEach is [Client.RolesOf] for many users, of whom it may leave some out.
func (c *Client) RolesOfEach(ctx context.Context, userIDs []string) (map[string][]string, error) {
	roles, err := identity.RolesOfEach(ctx, userIDs, c.holders)
	if err != nil {
		return nil, oneByOneUnlessLate(ctx, "roles", err)
	}
	return roles, nil
}

// holders asks _Role which roles hold any of the members, and the Relation's own table which holds whom.
func (c *Client) holders(ctx context.Context, relation identity.Relation, ids []string) (identity.Holders, error) {
	roles, err := c.rolesHolding(ctx, relation, ids)
	switch {
	case err != nil:
		return nil, err
	case len(roles) > security.MaxRoles:
		return nil, identity.ErrOneByOne
	case len(roles) == 0:
		return identity.Holders{}, nil
	case len(ids) == 1:
		return identity.Holders{ids[0]: roles}, nil
	}
	pairs, isWhole, err := c.allPairs(ctx, relation, pairing(roles, ids))
	if err != nil {
		return nil, err
	}
	if !isWhole {
		return c.holdersByHalves(ctx, relation, ids)
	}
	// A table that Parse Server does not show must not pass for an empty one.
	paired := map[string]bool{}
	for _, pair := range pairs {
		paired[pair.RoleID] = true
	}
	for _, role := range roles {
		if !paired[role.ID] {
			return nil, identity.ErrOneByOne
		}
	}
	return identity.Join(roles, pairs), nil
}

func (c *Client) holdersByHalves(
	ctx context.Context, relation identity.Relation, ids []string,
) (identity.Holders, error) {
	first, err := c.holders(ctx, relation, ids[:len(ids)/2])
	if err != nil {
		return nil, err
	}
	second, err := c.holders(ctx, relation, ids[len(ids)/2:])
	maps.Copy(first, second)
	return first, err
}

// pairing matches the pairs of these roles alone. Deleted roles leave theirs behind, in any number.
func pairing(roles []security.Role, memberIDs []string) clause {
	roleIDs := make([]string, len(roles))
	for i, role := range roles {
		roleIDs[i] = role.ID
	}
	return clause{"owningId": clause{"$in": roleIDs}, "relatedId": clause{"$in": memberIDs}}
}

// allPairs reads one page, since the table has no order to page by.
func (c *Client) allPairs(
	ctx context.Context, relation identity.Relation, wanted clause,
) (pairs []identity.Pair, isWhole bool, err error) {
	pairs, err = c.pairs(ctx, relation, wanted, 0, identity.MaxPairs)
	switch {
	case err != nil:
		return nil, false, err
	case len(pairs) == identity.MaxPairs:
		return nil, false, identity.ErrOneByOne
	case !c.mayBeClamped(len(pairs)):
		return pairs, true, nil
	}
	further, err := c.pairs(ctx, relation, wanted, len(pairs), 1)
	return pairs, len(further) == 0, err
}

func (c *Client) pairs(
	ctx context.Context, relation identity.Relation, wanted clause, skip, limit int,
) ([]identity.Pair, error) {
	where, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	params := url.Values{"where": {string(where)}, "skip": {strconv.Itoa(skip)}, "limit": {strconv.Itoa(limit)}}
	var reply struct {
		Results []identity.Pair `json:"results"`
	}
	if err := c.read(ctx, master, ClassRoute("_Join:"+relation.Field+":_Role"), params, into(&reply)); err != nil {
		return nil, err
	}
	if reply.Results == nil {
		return nil, errNoResults
	}
	return reply.Results, nil
}
