package mcp

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	claimKeyPrefix = "mcp:v1:claim:"
	claimsPool     = "mcp:v1:claims"
)

// The length makes an id hard to guess, and so to claim before its application does.
var chosenIDPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{16,128}$`)

// isChosen reports whether id is one that an application chose, as it may with notifications on.
func (x *exchange) isChosen(id string) bool {
	return x.settings.Notifications && id != "" && !strings.HasPrefix(id, idPrefix)
}

func (x *exchange) claimQuota() store.Quota {
	return x.sessionQuota(claimsPool)
}

// resumeChosen takes up a chosen id if it is the caller's. One that nobody has claimed is no session.
func (x *exchange) resumeChosen(id string) (session, error) {
	if !chosenIDPattern.MatchString(id) {
		return session{}, refusal(http.StatusBadRequest,
			"A session id of your own needs 16 to 128 letters, digits, dots, hyphens and underscores.")
	}
	owner, claimed, err := x.server.store.Get(x.request.Context(), claimKeyPrefix+id)
	switch {
	case err != nil:
		return session{}, storeOutage(err)
	case !claimed:
		return session{}, nil
	case string(owner) != x.agent.Principal():
		return session{}, foreignSession()
	}
	return session{id: id}, nil
}

// claim gives a chosen id to the first principal to listen on it, or renews their claim.
func (x *exchange) claim() error {
	id := x.request.Header.Get(headerSession)
	if !x.isChosen(id) || isStateless(x.version) {
		return nil
	}
	own, err := x.resumeChosen(id)
	if err != nil {
		return err
	}
	ctx := x.request.Context()
	held, err := x.claimQuota().Hold(ctx, x.server.store, id, sessionLifetime)
	if err != nil {
		return storeOutage(err)
	}
	if !held {
		return busy("The server is at max_sessions claimed ids, or you hold as many of them as one caller may. " +
			"DELETE one first.").at(fault.LimitSessions)
	}
	owner := []byte(x.agent.Principal())
	var old []byte
	if own.id != "" {
		old = owner
		ctx = store.Expendable(ctx) // A renewal that is lost leaves the claim as it was.
	}
	if _, err := x.server.store.Swap(ctx, claimKeyPrefix+id, old, owner, sessionLifetime); err != nil {
		return storeOutage(err)
	}
	if _, err := x.resumeChosen(id); err != nil {
		// Another principal was quicker. The id's slot in the whole pool is theirs, so it stays.
		_ = store.ReleaseAll(ctx, x.server.store, id, x.claimQuota().OwnerPool())
		return err
	}
	return nil
}

func (x *exchange) releaseClaim(ctx context.Context) error {
	owner := []byte(x.agent.Principal())
	if _, err := x.server.store.Swap(ctx, claimKeyPrefix+x.session.id, owner, nil, 0); err != nil {
		return storeOutage(err)
	}
	return x.releaseSession(ctx, x.claimQuota())
}
