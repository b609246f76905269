package oauth

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// useResolution is how closely a grant's last use is recorded, since each record is a write.
const useResolution = 5 * time.Minute

// An about is what a user is told of a grant. It is sealed with the server's own key, and holds no token.
type about struct {
	// Client is as in the terms. Name and Publisher are the client's, and Address is where its code went.
	Client    string `json:"client"`
	Name      string `json:"name,omitempty"`
	Publisher string `json:"publisher,omitempty"`
	Address   string `json:"address,omitempty"`
	Write     bool   `json:"write,omitempty"`
	// Installation finds the Parse session that was made for the grant, if one was.
	Installation string `json:"installation,omitempty"`
	// Connected is zero for a grant of the first format, which has an about only from its next use.
	Connected time.Time `json:"connected,omitzero"`
}

// aboutOf returns the zero about for a grant that has none.
func (s *Server) aboutOf(g grant) about {
	var a about
	s.sealer.open(asAbout, g.About, &a)
	return a
}

// lastUse falls back on the last refresh.
func (g grant) lastUse() time.Time {
	if refreshed := g.Expires.Add(-grantLifetime); refreshed.After(g.Used) {
		return refreshed
	}
	return g.Used
}

// noteUse records a grant's use, and describes one that has no about. The call goes on if that fails.
func (s *Server) noteUse(ctx context.Context, ref grantRef, used grant, t terms) {
	isNoted := func(g grant) bool { return g.About != "" && s.now().Sub(g.Used) < useResolution }
	if isNoted(used) {
		return
	}
	err := s.editGrants(ctx, ref.User, func(grants []grant) ([]grant, error) {
		i := indexOf(grants, ref)
		if i < 0 || isNoted(grants[i]) {
			return grants, nil
		}
		grants[i].Used = s.now()
		s.describe(&grants[i], t, client{})
		return grants, nil
	})
	if err != nil {
		s.config.Logger.WarnContext(ctx, "a grant's last use could not be recorded", "cause", err.Error())
	}
}

// describe adds to a grant of the first format what its terms and its client show.
func (s *Server) describe(g *grant, t terms, c client) {
	a := s.aboutOf(*g)
	if !a.Connected.IsZero() {
		return
	}
	known := a
	a.Client, a.Write = t.Client, t.Write
	a.Name, a.Publisher = cmp.Or(a.Name, c.Name), cmp.Or(a.Publisher, c.Publisher)
	if len(c.Redirects) == 1 {
		a.Address = destinationOf(c.Redirects[0]).Address
	}
	if a != known {
		g.About = s.sealer.seal(asAbout, a)
	}
}

// wasNarrowed reports whether the user has since connected the client of a grant with no about
// read-only. That could not end the grant then, since only its tokens show whose it is.
func (s *Server) wasNarrowed(g grant, t terms, grants []grant) bool {
	return g.About == "" && t.Write && slices.ContainsFunc(grants, func(other grant) bool {
		a := s.aboutOf(other)
		return a.Client == t.Client && !a.Write && !a.Connected.IsZero()
	})
}

// displacedBy returns the grants that end when one is added: those that let its client write, if the
// user has now chosen otherwise, and one more if there is no room.
func (s *Server) displacedBy(added about, grants []grant) (narrowed, evicted []grant) {
	type kind struct{ name, publisher, client string }
	kindOf := func(a about) kind {
		if a.Name == "" {
			return kind{client: a.Client}
		}
		return kind{name: a.Name, publisher: a.Publisher} // most clients register anew for each connection
	}
	var kept []grant
	counts := map[kind]int{kindOf(added): 1}
	for _, g := range grants {
		a := s.aboutOf(g)
		if a.Client == added.Client && a.Write && !added.Write {
			narrowed = append(narrowed, g)
			continue
		}
		kept = append(kept, g)
		counts[kindOf(a)]++
	}
	if len(kept) < maxGrants {
		return narrowed, nil
	}
	// The client with the most grants gives one up, so that its reconnecting pushes no other out.
	oldest := slices.MinFunc(kept, func(a, b grant) int {
		return cmp.Or(cmp.Compare(counts[kindOf(s.aboutOf(b))], counts[kindOf(s.aboutOf(a))]), byExpiry(a, b))
	})
	return narrowed, []grant{oldest}
}

func without(grants, ended []grant) []grant {
	return slices.DeleteFunc(grants, func(g grant) bool { return hasGrant(ended, g.ID) })
}

func hasGrant(grants []grant, id string) bool {
	return slices.ContainsFunc(grants, func(g grant) bool { return g.ID == id })
}

// bury tidies up after grants that a user's own act has removed. Their Parse tokens are out of
// reach, so the user's session deletes those sessions. If it may not, nobody holds them any more.
func (s *Server) bury(ctx context.Context, by *user, ended []grant, reason endReason) {
	for _, g := range ended {
		s.termsCache.Forget(g.ID)
		s.config.Logger.InfoContext(ctx, "a grant ended", "user_id", by.ID, "grant", g.ID, "reason", string(reason))
		installation := s.aboutOf(g).Installation
		if installation == "" {
			continue
		}
		if err := s.config.Parse.EndInstallation(ctx, by.Session.Token, installation); err != nil {
			s.config.Logger.WarnContext(ctx, "a Parse session that is no longer used could not be deleted",
				"cause", err.Error())
		}
	}
}

// A connection is a client as its user sees it: all of its grants together.
type connection struct {
	about
	// id is the client's name, or that of a grant with no about.
	id      string
	grants  int
	lastUse time.Time
}

// connectionsOf returns a user's clients, the most recently used first.
func (s *Server) connectionsOf(ctx context.Context, userID string) ([]connection, error) {
	grants, _, err := s.loadGrants(ctx, userID)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(grants, func(a, b grant) int { return b.lastUse().Compare(a.lastUse()) })
	var connections []connection
	for _, g := range grants {
		if g.Generation == 0 { // its code has not been used
			continue
		}
		a := s.aboutOf(g)
		id := cmp.Or(a.Client, g.ID)
		i := slices.IndexFunc(connections, func(c connection) bool { return c.id == id })
		if i < 0 {
			connections = append(connections, connection{about: a, id: id, grants: 1, lastUse: g.lastUse()})
			continue
		}
		c := &connections[i]
		c.grants++
		c.Write = c.Write || a.Write
		c.Name, c.Address = cmp.Or(c.Name, a.Name), cmp.Or(c.Address, a.Address)
	}
	return connections, nil
}

// disconnect ends every grant of one of the user's connections, and declines what those have asked.
func (s *Server) disconnect(ctx context.Context, by *user, id string) error {
	var ended []grant
	err := s.editGrants(ctx, by.ID, func(grants []grant) ([]grant, error) {
		ended = slices.DeleteFunc(slices.Clone(grants), func(g grant) bool {
			return g.ID != id && s.aboutOf(g).Client != id
		})
		return without(grants, ended), nil
	})
	if err != nil {
		return err
	}
	s.bury(ctx, by, ended, endedByUser)
	waiting, err := s.waitingFor(ctx, by.ID, func(asker string) bool { return hasGrant(ended, asker) })
	if err != nil {
		return err
	}
	for _, q := range waiting {
		if _, err := s.advance(ctx, q, refused); err != nil {
			return err
		}
	}
	return nil
}
