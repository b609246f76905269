package parse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/identity"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	ownUserPath    = "/users/me"
	ownSessionPath = "/sessions/me"
	maxTokenLength = 1024
)

// ErrInvalidSession means that Parse Server does not accept a session token.
var ErrInvalidSession = errors.New("the Parse session token is unknown or has expired")

var (
	errExpired   = fmt.Errorf("%w", ErrInvalidSession)
	errNoResults = errors.New("the reply holds no results")
)

// CanBeToken reports whether a text could be a session token, which must fit in a header.
func CanBeToken(text string) bool {
	isUnfit := func(r rune) bool { return r <= ' ' || r > '~' }
	return text != "" && len(text) <= maxTokenLength && !strings.ContainsFunc(text, isUnfit)
}

// IsInvalidSession reports whether an error is Parse Server's refusal of a session token.
func IsInvalidSession(err error) bool {
	return hasCode(err, codeInvalidSession) || errors.Is(err, ErrInvalidSession)
}

// mayBeRefusal reports whether an error may be the app's doing, so that another route may yet answer.
// A trigger that fails gives a 500, and so does any refusal under enableExpressErrorHandler.
func mayBeRefusal(err error) bool {
	return isRefusal(err) || errors.Is(err, errInternal) || errors.Is(err, errNoCode)
}

// UserOf returns the id of the user whose live session a token is.
//
// The session's row decides, and not /users/me: the app can close that route, and a trigger on _User
// can have it disown a good token, or answer with another user. The master key goes first, so that
// wrong tokens do not use up a rateLimit that other users may share.
func (c *Client) UserOf(ctx context.Context, token string) (string, error) {
	var id string
	if c.HasMasterKey() {
		var err error
		id, err = c.userByMasterKey(ctx, token)
		if errors.Is(err, ErrInvalidSession) {
			return "", err
		}
		// If the key fails, the session can still speak for itself.
	}
	// This also has Parse Server test the client keys, count the request and extend the session.
	shown, err := c.ownUser(ctx, token)
	switch {
	case err != nil && !mayBeRefusal(err):
		return "", lookupFailed("a session", err)
	case id != "":
		return id, nil
	case err == nil:
		return c.userOfAccepted(ctx, token, shown)
	}
	id, err = c.userOfRefused(ctx, token, err)
	switch {
	case IsInvalidSession(err):
		return "", ErrInvalidSession
	case err != nil:
		return "", lookupFailed("a session", err)
	}
	return id, nil
}

// sessionRow is a row of _Session.
type sessionRow struct {
	Token string `json:"sessionToken"`
	User  struct {
		ObjectID string `json:"objectId"`
	} `json:"user"`
	ExpiresAt struct {
		ISO string `json:"iso"`
	} `json:"expiresAt"`
}

// expiry is zero if there is none. JavaScript writes a year after 9999 with a plus, and that is as good.
func (s sessionRow) expiry() (at time.Time, isReadable bool) {
	if s.ExpiresAt.ISO == "" || strings.HasPrefix(s.ExpiresAt.ISO, "+") {
		return time.Time{}, true
	}
	at, err := time.Parse(time.RFC3339, s.ExpiresAt.ISO)
	return at, err == nil
}

// liveUser judges a session as Parse Server does.
func (s sessionRow) liveUser() (string, error) {
	expiry, isReadable := s.expiry()
	if !isReadable || !expiry.IsZero() && expiry.Before(time.Now()) {
		return "", errExpired
	}
	if s.User.ObjectID == "" || strings.HasPrefix(s.User.ObjectID, "role:") {
		return "", ErrInvalidSession
	}
	return s.User.ObjectID, nil
}

// ConfirmSession shows Parse Server a token whose row says that it is live. That has it test the client
// keys, count the request and extend the session.
func (c *Client) ConfirmSession(ctx context.Context, token string) error {
	_, err := c.ownUser(ctx, token)
	switch {
	case err == nil:
		return nil
	case !mayBeRefusal(err):
		return lookupFailed("a session", err)
	}
	_, err = c.UserOf(ctx, token)
	return err
}

func (c *Client) userByMasterKey(ctx context.Context, token string) (string, error) {
	rows, err := c.sessionRows(ctx, token, url.Values{"limit": {"1"}})
	if err != nil {
		return "", err
	}
	if len(rows) == 0 || rows[0].Token != token {
		return "", ErrInvalidSession
	}
	return rows[0].liveUser()
}

// sessionRows makes the query that Parse Server makes of a token. _Session can have no find
// trigger, and a wrong master key is refused it. The include drops a user who has been deleted.
func (c *Client) sessionRows(ctx context.Context, tokenIs any, params url.Values) ([]sessionRow, error) {
	where, err := json.Marshal(clause{"sessionToken": tokenIs})
	if err != nil {
		return nil, err
	}
	params.Set("where", string(where))
	params.Set("include", "user")
	request, err := c.newReadByPost(ctx, sessionsPath, params)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Results []sessionRow `json:"results"`
	}
	if err := c.send(request, master, into(&reply)); err != nil {
		return nil, err
	}
	if reply.Results == nil {
		return nil, errNoResults
	}
	return reply.Results, nil
}

// ownUser returns the id in the reply of /users/me.
func (c *Client) ownUser(ctx context.Context, token string) (string, error) {
	var user struct {
		ObjectID string `json:"objectId"`
	}
	err := c.read(ctx, Credential{SessionToken: token}, ownUserPath, nil, into(&user))
	return user.ObjectID, err
}

// ownSession asks /sessions/me, which also answers for a user who has been deleted.
func (c *Client) ownSession(ctx context.Context, token string) (string, error) {
	var session sessionRow
	if err := c.read(ctx, Credential{SessionToken: token}, ownSessionPath, nil, into(&session)); err != nil {
		return "", err
	}
	return session.liveUser()
}

// userOfAccepted takes the user whom /users/me showed only if the session cannot be read.
func (c *Client) userOfAccepted(ctx context.Context, token, shown string) (string, error) {
	id, err := c.ownSession(ctx, token)
	switch {
	case err == nil:
		return id, nil
	case errors.Is(err, errExpired):
		// Parse Server's own cache has let the token in.
		return "", err
	case !mayBeRefusal(err) && !IsInvalidSession(err):
		return "", lookupFailed("a session", err)
	case c.config.StoredSession != nil:
		id, err = c.config.StoredSession(ctx, token)
		if err != nil || id != "" {
			return id, err
		}
	}
	if shown == "" {
		return "", lookupFailed("a session", errors.New("the reply names no user"))
	}
	return shown, nil
}

// userOfRefused takes the refusal of /users/me, which may be of the token, the route or the row.
func (c *Client) userOfRefused(ctx context.Context, token string, refusal error) (string, error) {
	id, err := c.ownSession(ctx, token)
	switch {
	case err == nil:
		return c.confirmUser(ctx, token, id, refusal)
	case IsInvalidSession(err) || !mayBeRefusal(err):
		return "", err
	case IsInvalidSession(refusal):
		// The database may be a copy, so it does not overrule Parse Server.
		return "", refusal
	case c.config.StoredSession == nil:
		return "", fault.ParseServer.Outage(fmt.Errorf("no session token can be checked, since neither users/me "+
			"nor sessions/me answers (%w): set a working master_key or mongo_uri, or else list users/me in "+
			"Parse Server's routeAllowList and turn off its enableExpressErrorHandler", fault.Cause(refusal)))
	}
	return c.storedUser(ctx, token)
}

func (c *Client) storedUser(ctx context.Context, token string) (string, error) {
	id, err := c.config.StoredSession(ctx, token)
	if err == nil && id == "" {
		return "", ErrInvalidSession
	}
	return id, err
}

// confirmUser finds out whether the user of a live session still exists, by a route that involves no
// row of _User. It takes the refusal of /users/me.
func (c *Client) confirmUser(ctx context.Context, token, id string, refusal error) (string, error) {
	noRows := url.Values{"limit": {"0"}}
	err := c.read(ctx, Credential{SessionToken: token}, "/sessions", noRows, into(new(struct{})))
	switch {
	case err == nil || IsInvalidSession(err) || !mayBeRefusal(err):
		return id, err
	case c.config.StoredSession != nil:
		return c.storedUser(ctx, token)
	case isRefusal(refusal) && !IsInvalidSession(refusal):
		// It was not about the token. With no database, Parse Server judges each of the user's reads.
		return id, nil
	}
	return "", refusal
}

// RolesOf returns the names of a user's roles, inherited ones too. It needs a master key that
// is known to work.
func (c *Client) RolesOf(ctx context.Context, userID string) ([]string, error) {
	direct, err := c.rolesHolding(ctx, identity.Users, []string{userID})
	if err != nil {
		return nil, err
	}
	return security.ResolveRoles(direct, func(ids []string) ([]security.Role, error) {
		return c.rolesHolding(ctx, identity.Roles, ids)
	})
}

// rolesHolding returns the roles whose relation holds one of the rows.
func (c *Client) rolesHolding(ctx context.Context, relation identity.Relation, ids []string) ([]security.Role, error) {
	members := make([]pointer, len(ids))
	for i, id := range ids {
		members[i] = newPointer(relation.TargetClass, id)
	}
	var roles []security.Role
	holdsMember := clause{relation.Field: clause{"$in": members}}
	holding := c.lookUp(ctx, "_Role", holdsMember)
	holding.where = c.relationCriteria(ctx, holdsMember)
	holding = holding.with("order", "objectId").with("keys", "name").unprojected()
	err := holding.eachExactly(ctx, security.MaxRoles+1, func(row security.Row) {
		roles = append(roles, security.Role{ID: row.ID(), Name: gjson.Get(string(row), "name").Str})
	})
	if err != nil {
		return nil, lookupFailed("roles", err)
	}
	return roles, nil
}
