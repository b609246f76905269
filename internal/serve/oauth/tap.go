package oauth

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	// underWay is the record of a form that is being acted on.
	underWay = "under way"
	tapPoll  = 40 * time.Millisecond
	// handOver is how long a step is kept for the taps that are waiting for it.
	handOver = 2 * time.Second

	// Anyone who has an account can cause lasting taps, and a client's addresses can make each some
	// 30 KB. Past these counts in one codeLifetime, forms still work, but a repeat acts again.
	maxOwnTaps = 20
	maxTaps    = 1000
	tapPool    = "oauth:v1:taps"
)

// A tap is the step that followed a form.
type tap struct {
	Step step `json:"step"`
	// Lasting means that the form used something up or made something, so a repeat gets this Step.
	// Otherwise only those do that came while it was under way.
	Lasting bool `json:"lasting,omitempty"`

	// owner names the account that a Lasting tap counts against.
	owner string
}

// once acts on a form as on one tap, however many copies of it come, and on whichever nodes.
// The form must have been bound to its browser.
func (s *Server) once(r Request, form url.Values, act func() tap) (step, error) {
	ctx := r.Context()
	// A step may hold a password or a grant's key. Sealed with the form, which only the browser has,
	// it is safe in a copy of the store.
	byForm := newSealer([]byte(form.Encode()))
	key := "oauth:v1:tap:" + s.sealer.name("tap", byForm.name("tap", ""))
	earlier, err := s.claimTap(ctx, key, byForm)
	if err != nil {
		return step{}, err
	}
	if earlier != nil {
		return s.repeatStep(ctx, earlier.Step)
	}
	done := act()
	var record []byte
	if s.hasRoomFor(ctx, done) {
		record = []byte(byForm.seal(asTap, done))
	}
	ttl := handOver
	if done.Lasting {
		ttl = codeLifetime
	}
	// If this fails, the mark expires by itself.
	_, _ = s.state.Store.Swap(ctx, key, []byte(underWay), record, ttl)
	return done.Step, nil
}

// hasRoomFor reports whether a tap may be kept.
func (s *Server) hasRoomFor(ctx context.Context, done tap) bool {
	if !done.Lasting {
		return done.Step.isCounted()
	}
	quota := store.Quota{Pool: tapPool, Limit: maxTaps, Owner: done.owner, OwnerLimit: maxOwnTaps}
	wait, err := quota.Spend(ctx, s.state.Store, codeLifetime)
	return err == nil && wait == 0
}

// ownerOf names the account of a flow, as far as that is known.
func (s *Server) ownerOf(f *flow) string {
	switch {
	case f.User != nil:
		return s.sealer.name("user", f.User.ID)
	case f.Pending != nil:
		return s.accountName(f.Pending.Name)
	}
	return ""
}

// isCounted reports whether a step follows a right password or a counted guess. Anyone can cause the
// others without limit, so those are not kept.
func (next step) isCounted() bool {
	return next.Flow != nil && (next.Status == 0 || next.Status == http.StatusForbidden)
}

// claimTap returns what an earlier copy of a form led to, or nil once this copy is marked as under way.
func (s *Server) claimTap(ctx context.Context, key string, byForm sealer) (*tap, error) {
	for waited := false; ; waited = true {
		record, _, err := s.state.Store.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		earlier := new(tap)
		isDone := byForm.open(asTap, string(record), earlier)
		if isDone && (earlier.Lasting || waited) {
			return earlier, nil
		}
		if string(record) != underWay {
			claimed, err := s.state.Store.Swap(ctx, key, record, []byte(underWay), requestTimeout)
			if claimed || err != nil {
				return nil, err
			}
		}
		select {
		case <-time.After(tapPoll):
		case <-ctx.Done():
			return nil, errors.New("an earlier copy of a form is still under way")
		}
	}
}

// repeatStep keeps a code that has been used from reaching its client again, which would end the grant.
func (s *Server) repeatStep(ctx context.Context, earlier step) (step, error) {
	if earlier.Grant == nil {
		return earlier, nil
	}
	grants, _, err := s.loadGrants(ctx, earlier.Grant.User)
	if err != nil {
		return step{}, err
	}
	i := indexOf(grants, *earlier.Grant)
	switch {
	case i < 0:
		return noticeStep(http.StatusOK, signInOver), nil
	case grants[i].Generation > 0:
		return noticeStep(http.StatusOK, alreadyConnected), nil
	}
	return earlier, nil
}
