package parse

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// The methods of this file need a master key that is known to work.

// ErrNoSession means that a user has no live session, or does not exist.
var ErrNoSession = errors.New("the user has no live session")

const (
	sessionClass = "_Session"
	sessionsPath = "/classes/" + sessionClass
	// mintedBy marks our sessions in createdWith.
	mintedBy = "parse_mcp"
	// maxDropped is more than the one session that each mint leaves behind.
	maxDropped = 5
)

// SessionOf returns the token of the user's most recently updated session that lasts past a time.
func (c *Client) SessionOf(ctx context.Context, userID string, until time.Time) (string, error) {
	lasting := []clause{{"expiresAt": clause{"$gt": typed(until)}}, {"expiresAt": clause{"$exists": false}}}
	sessions := c.lookUp(ctx, sessionClass, clause{"user": newPointer("_User", userID), "$or": lasting})
	var token string
	err := sessions.with("order", "-updatedAt").eachExactly(ctx, 1, func(row security.Row) {
		token = gjson.Get(string(row), "sessionToken").Str
	})
	switch {
	case err != nil:
		return "", lookupFailed("a user's sessions", err)
	case token == "":
		return "", ErrNoSession
	}
	return token, nil
}

type mintedSession struct {
	User        pointer `json:"user"`
	Token       string  `json:"sessionToken"`
	ExpiresAt   any     `json:"expiresAt"`
	CreatedWith struct {
		Action       string `json:"action"`
		AuthProvider string `json:"authProvider"`
	} `json:"createdWith"`
}

// MintSession creates a session for a user, and returns its token. It writes the row itself:
// /loginAs would make one that lasts a year, and answer with the user's MFA secret.
func (c *Client) MintSession(ctx context.Context, userID string, expiry time.Time) (string, error) {
	err := c.readRow(ctx, master, "_User", userID, url.Values{"keys": {"objectId"}}, new(struct{}))
	if hasCode(err, codeObjectNotFound) {
		return "", ErrNoSession
	}
	if err != nil {
		return "", lookupFailed("a user", err)
	}
	var secret [16]byte
	rand.Read(secret[:])
	session := mintedSession{
		User:      newPointer("_User", userID),
		Token:     "r:" + hex.EncodeToString(secret[:]),
		ExpiresAt: typed(expiry),
	}
	session.CreatedWith.Action = "impersonate"
	session.CreatedWith.AuthProvider = mintedBy
	request, err := c.newWithBody(ctx, http.MethodPost, sessionsPath, session)
	if err != nil {
		return "", err
	}
	err = c.send(request, master, into(new(struct{})))
	if err != nil {
		return "", lookupFailed("a new session", err)
	}
	return session.Token, nil
}

// DropExpiredMinted deletes a few of the user's expired sessions from [Client.MintSession], which
// Parse Server would keep for ever.
func (c *Client) DropExpiredMinted(ctx context.Context, userID string) error {
	expired := c.lookUp(ctx, sessionClass, clause{
		"user":                     newPointer("_User", userID),
		"createdWith.authProvider": mintedBy,
		"expiresAt":                clause{"$lt": typed(time.Now())},
	})
	var ids []string
	err := expired.with("keys", "objectId").eachExactly(ctx, maxDropped, func(row security.Row) {
		ids = append(ids, row.ID())
	})
	for _, id := range ids {
		dropErr := c.As(master).WriteRow(ctx, http.MethodDelete, sessionClass, id, nil, new(struct{}))
		err = errors.Join(err, dropErr)
	}
	return err
}
