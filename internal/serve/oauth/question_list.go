package oauth

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	maxListed = 4 * maxOwnQuestions
	// maxListTries allows for all of a user's questions to be asked at once.
	maxListTries = 2 * maxOwnQuestions
)

// A listing is an entry in the list of a user's recent questions, since the store cannot be searched.
type listing struct {
	ID string `json:"id"`
	// Asker is the client, and Call is the same for each repeat of the call, whatever the data.
	Asker  string    `json:"asker"`
	Call   string    `json:"call"`
	Forget time.Time `json:"forget"`
}

func (s *Server) listKey(userID string) string {
	return "oauth:v1:asked:" + s.sealer.name("user", userID)
}

// loadListings returns the oldest first.
func (s *Server) loadListings(ctx context.Context, userID string) (listings []listing, record []byte, err error) {
	record, found, err := s.state.Store.Get(ctx, s.listKey(userID))
	if err != nil || !found {
		return nil, nil, err
	}
	if !s.sealer.open(asListings, string(record), &listings) {
		return nil, nil, errors.New("a user's list of approvals is damaged")
	}
	return slices.DeleteFunc(listings, func(l listing) bool { return s.now().After(l.Forget) }), record, nil
}

// list adds a question, and returns the earlier ones of the same call, which it replaces.
func (s *Server) list(ctx context.Context, userID string, added listing) ([]listing, error) {
	for range maxListTries {
		listings, record, err := s.loadListings(ctx, userID)
		if err != nil {
			return nil, err
		}
		var kept, replaced []listing
		for _, l := range listings {
			if l.Asker != added.Asker || l.Call != added.Call {
				kept = append(kept, l)
			} else if l.ID != added.ID {
				replaced = append(replaced, l)
			}
		}
		kept, err = s.makeRoom(ctx, kept)
		if err != nil {
			return nil, err
		}
		kept = append(kept, added)
		last := slices.MaxFunc(kept, func(a, b listing) int { return a.Forget.Compare(b.Forget) })
		next := []byte(s.sealer.seal(asListings, kept))
		ttl := max(last.Forget.Sub(s.now()), time.Second)
		swapped, err := s.state.Store.Swap(ctx, s.listKey(userID), record, next, ttl)
		if swapped || err != nil {
			return replaced, err
		}
	}
	return nil, errTooManyQuestions
}

// makeRoom drops from a full list the oldest question that no longer waits for the user.
func (s *Server) makeRoom(ctx context.Context, listings []listing) ([]listing, error) {
	if len(listings) < maxListed {
		return listings, nil
	}
	for i, l := range listings {
		q, err := s.loadQuestion(ctx, l.ID)
		if err != nil {
			return nil, err
		}
		if q.Stage != pending {
			return slices.Delete(listings, i, i+1), nil
		}
	}
	return listings[1:], nil
}

// waitingFor returns a user's pending questions, of the askers that match.
func (s *Server) waitingFor(ctx context.Context, userID string, matches func(asker string) bool) ([]*question, error) {
	listings, _, err := s.loadListings(ctx, userID)
	if err != nil {
		return nil, err
	}
	var waiting []*question
	for _, l := range listings {
		if !matches(l.Asker) {
			continue
		}
		q, err := s.loadQuestion(ctx, l.ID)
		if err != nil {
			return nil, err
		}
		if q.Stage == pending {
			waiting = append(waiting, q)
		}
	}
	return waiting, nil
}
