package oauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	grantsVersion = 1
	grantKeySize  = 32

	// maxGrants is for each user. One more ends the one that has gone unused the longest.
	maxGrants       = 25
	maxCachedGrants = 20_000
	maxSwapTries    = 8

	// grantLifetime starts again with each refresh.
	grantLifetime = 90 * 24 * time.Hour
)

// A grant is one user's consent to one client, as it is stored.
type grant struct {
	ID string `json:"id"`
	// Terms is sealed with a key that only the client's tokens hold. So neither a copy of the store
	// nor the server's secret yields a Parse session token.
	Terms string `json:"terms"`
	// Generation is that of the current refresh token, or zero until the code is exchanged.
	Generation int       `json:"generation"`
	Rotated    time.Time `json:"rotated,omitzero"`
	Expires    time.Time `json:"expires"`
}

// terms is what a grant allows, which never changes.
type terms struct {
	Endpoint string  `json:"endpoint"`
	Client   string  `json:"client"`
	Write    bool    `json:"write,omitempty"`
	Session  session `json:"session"`
}

// A session is the Parse session behind a grant.
type session struct {
	Token string `json:"token"`
	// Borrowed means that the app's own page made it, so it is not ours to end.
	Borrowed bool `json:"borrowed,omitempty"`
}

// A grantRef is in every code and token: it finds a grant and opens its terms.
type grantRef struct {
	User string `json:"u"`
	Key  []byte `json:"k"`
}

func (ref grantRef) id() string { return sealer{secret: ref.Key}.name("grant", "") }

// grantList is one user's grants, in one record, so that one swap keeps them within their cap.
type grantList struct {
	Version int     `json:"version"`
	Grants  []grant `json:"grants"`
}

func (s *Server) grantsKey(user string) string {
	return "oauth:v1:grants:" + s.sealer.name("user", user)
}

// loadGrants returns a user's live grants, and the record that they came from.
func (s *Server) loadGrants(ctx context.Context, user string) (grants []grant, record []byte, err error) {
	record, found, err := s.state.Grants.Get(ctx, s.grantsKey(user))
	if err != nil || !found {
		return nil, nil, err
	}
	var list grantList
	if json.Unmarshal(record, &list) != nil || list.Version != grantsVersion {
		return nil, nil, fmt.Errorf("the record %s is damaged, or from a newer parse_mcp", s.grantsKey(user))
	}
	return slices.DeleteFunc(list.Grants, func(g grant) bool { return !s.now().Before(g.Expires) }), record, nil
}

// editGrants calls edit again if another request got in between.
func (s *Server) editGrants(ctx context.Context, user string, edit func([]grant) ([]grant, error)) error {
	for range maxSwapTries {
		grants, old, err := s.loadGrants(ctx, user)
		if err == nil {
			grants, err = edit(grants)
		}
		if err != nil {
			return err
		}
		var next []byte
		ttl := grantLifetime
		if len(grants) > 0 {
			next, _ = json.Marshal(grantList{grantsVersion, grants}) // plain structs
			ttl = max(slices.MaxFunc(grants, byExpiry).Expires.Sub(s.now()), time.Second)
		}
		if bytes.Equal(old, next) {
			return nil
		}
		if swapped, err := s.state.Grants.Swap(ctx, s.grantsKey(user), old, next, ttl); swapped || err != nil {
			return err
		}
	}
	return errors.New("a user's grants keep changing")
}

func byExpiry(a, b grant) int { return a.Expires.Compare(b.Expires) }

func indexOf(grants []grant, ref grantRef) int {
	id := ref.id()
	return slices.IndexFunc(grants, func(g grant) bool { return g.ID == id })
}

// addGrant stores a grant that lasts until its code must have been exchanged.
func (s *Server) addGrant(ctx context.Context, user string, t terms) (grantRef, error) {
	ref := grantRef{user, randomBytes(grantKeySize)}
	added := grant{ID: ref.id(), Terms: newSealer(ref.Key).seal(asTerms, t), Expires: s.now().Add(codeLifetime)}
	return ref, s.editGrants(ctx, user, func(grants []grant) ([]grant, error) {
		slices.SortStableFunc(grants, byExpiry)
		return append(grants[max(0, len(grants)-maxGrants+1):], added), nil
	})
}

// termsOf returns [ErrLapsedToken] if the grant is gone.
func (s *Server) termsOf(ctx context.Context, ref grantRef) (t terms, err error) {
	grants, _, err := s.loadGrants(ctx, ref.User)
	if err != nil {
		return t, err
	}
	if i := indexOf(grants, ref); i < 0 || !newSealer(ref.Key).open(asTerms, grants[i].Terms, &t) {
		return t, ErrLapsedToken
	}
	return t, nil
}

// endGrant ends all of a grant's tokens, and its Parse session.
func (s *Server) endGrant(ctx context.Context, ref grantRef, t terms, reason string) error {
	id := ref.id()
	err := s.editGrants(ctx, ref.User, func(grants []grant) ([]grant, error) {
		return slices.DeleteFunc(grants, func(g grant) bool { return g.ID == id }), nil
	})
	if err != nil {
		return err
	}
	s.known.Forget(string(ref.Key))
	s.config.Logger.InfoContext(ctx, "a grant ended", "user_id", ref.User, "grant", id, "reason", reason)
	s.endSession(ctx, t.Session)
	return nil
}

// endSession only tidies up: nobody holds the token any more, and Parse expires it in time.
func (s *Server) endSession(ctx context.Context, ended session) {
	if ended.Borrowed {
		return
	}
	if err := s.config.Parse.LogOut(ctx, ended.Token); err != nil {
		s.config.Logger.WarnContext(ctx, "a Parse session that is no longer used could not be logged out", "cause", err.Error())
	}
}
