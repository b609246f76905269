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

	// maxGrants is for each user. One more ends the oldest of the client that has the most.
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
	// About is sealed, and with Used is what the user is told. The first format has neither.
	About string    `json:"about,omitempty"`
	Used  time.Time `json:"used,omitzero"`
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
	// Installation finds a session that we made, without its token.
	Installation string `json:"installation,omitempty"`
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
	err = json.Unmarshal(record, &list)
	if err != nil || list.Version != grantsVersion {
		return nil, nil, fmt.Errorf("the record %s is damaged, or from a newer parse_mcp", s.grantsKey(user))
	}
	return slices.DeleteFunc(list.Grants, func(g grant) bool { return !s.now().Before(g.Expires) }), record, nil
}

// editGrants calls edit again if another request got in between.
func (s *Server) editGrants(ctx context.Context, user string, edit func([]grant) ([]grant, error)) error {
	for range maxSwapTries {
		grants, old, err := s.loadGrants(ctx, user)
		if err != nil {
			return err
		}
		grants, err = edit(grants)
		if err != nil {
			return err
		}
		var next []byte
		ttl := grantLifetime
		if len(grants) > 0 {
			next, _ = json.Marshal(grantList{Version: grantsVersion, Grants: grants}) // plain structs
			last := slices.MaxFunc(grants, byExpiry)
			ttl = max(last.Expires.Sub(s.now()), time.Second)
		}
		if bytes.Equal(old, next) {
			return nil
		}
		swapped, err := s.state.Grants.Swap(ctx, s.grantsKey(user), old, next, ttl)
		if swapped || err != nil {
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
func (s *Server) addGrant(ctx context.Context, endpoint string, by *user, a *authorization) (grantRef, error) {
	ref := grantRef{User: by.ID, Key: randomBytes(grantKeySize)}
	granted := terms{Endpoint: endpoint, Client: a.Client, Write: a.Write, Session: by.Session}
	described := about{
		Client:       a.Client,
		Name:         a.Name,
		Publisher:    a.Publisher,
		Address:      destinationOf(a.Redirect).Address,
		Write:        a.Write,
		Installation: by.Session.Installation,
		Connected:    s.now(),
	}
	added := grant{
		ID:      ref.id(),
		Terms:   newSealer(ref.Key).seal(asTerms, granted),
		About:   s.sealer.seal(asAbout, described),
		Expires: s.now().Add(codeLifetime),
	}
	var narrowed, evicted []grant
	err := s.editGrants(ctx, by.ID, func(grants []grant) ([]grant, error) {
		narrowed, evicted = s.displacedBy(described, grants)
		return append(without(grants, slices.Concat(narrowed, evicted)), added), nil
	})
	if err != nil {
		return grantRef{}, err
	}
	s.bury(ctx, by, narrowed, endedByNarrowing)
	s.bury(ctx, by, evicted, endedForRoom)
	return ref, nil
}

// termsOf returns [ErrLapsedToken] if the grant is gone.
func (s *Server) termsOf(ctx context.Context, ref grantRef) (terms, error) {
	_, t, err := s.openGrant(ctx, ref)
	return t, err
}

func (s *Server) openGrant(ctx context.Context, ref grantRef) (grant, terms, error) {
	grants, _, err := s.loadGrants(ctx, ref.User)
	if err != nil {
		return grant{}, terms{}, err
	}
	i := indexOf(grants, ref)
	if i < 0 {
		return grant{}, terms{}, ErrLapsedToken
	}
	var t terms
	if !newSealer(ref.Key).open(asTerms, grants[i].Terms, &t) {
		return grant{}, terms{}, ErrLapsedToken
	}
	if s.wasNarrowed(grants[i], t, grants) {
		return grant{}, terms{}, s.endAndRefuse(ctx, ref, t, endedByNarrowing)
	}
	return grants[i], t, nil
}

// An endReason tells the operator's log why a grant ended.
type endReason string

const (
	endedByClient    endReason = "the client revoked it"
	endedByReplay    endReason = "a code or refresh token was used again"
	endedWithSession endReason = "the Parse session ended"
	endedByUser      endReason = "the user disconnected the client"
	endedByNarrowing endReason = "the user connected the client again, read-only"
	endedForRoom     endReason = "the user has too many"
)

// endGrant ends all of a grant's tokens, and its Parse session.
func (s *Server) endGrant(ctx context.Context, ref grantRef, t terms, reason endReason) error {
	id := ref.id()
	err := s.editGrants(ctx, ref.User, func(grants []grant) ([]grant, error) {
		return slices.DeleteFunc(grants, func(g grant) bool { return g.ID == id }), nil
	})
	if err != nil {
		return err
	}
	s.termsCache.Forget(id)
	s.config.Logger.InfoContext(ctx, "a grant ended", "user_id", ref.User, "grant", id, "reason", string(reason))
	s.endSession(ctx, t.Session)
	return nil
}

// endSession may fail without harm: nobody holds the token any more, and Parse expires it in time.
func (s *Server) endSession(ctx context.Context, ended session) {
	if ended.Borrowed || ended.Token == "" {
		return
	}
	if err := s.config.Parse.LogOut(ctx, ended.Token); err != nil {
		s.config.Logger.WarnContext(ctx, "a Parse session that is no longer used could not be logged out",
			"cause", err.Error())
	}
}
