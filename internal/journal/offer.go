package journal

import (
	"context"
	"time"
)

// An Offer is the Plan that a person was shown, kept until their answer comes with a repeated call.
type Offer struct {
	Plan Plan `json:"plan"`
	// ByLink says that the question is on a page, so that the repeated call brings no sign of it.
	ByLink bool `json:"by_link,omitempty"`
}

type linkKey struct{}

// WatchLink returns the context in which to ask a person, and where [NoteLink] leaves its mark.
func WatchLink(ctx context.Context) (_ context.Context, isLinked *bool) {
	isLinked = new(bool)
	return context.WithValue(ctx, linkKey{}, isLinked), isLinked
}

// NoteLink says that the question stays open on a page, whatever the verdict on this call.
func NoteLink(ctx context.Context) {
	if isLinked, ok := ctx.Value(linkKey{}).(*bool); ok {
		*isLinked = true
	}
}

// KeepOffer replaces the Offer of the call that has this digest.
func (j *Journal) KeepOffer(ctx context.Context, owner, digest string, offer Offer, lifetime time.Duration) error {
	// A newcomer's part holds a plan of 10,000 rows, which is the default max_bulk_rows.
	room := quota{name: "offers", own: 4 << 10, all: 32 << 10, kept: 16 << 10, little: 1 << 10, window: lifetime}
	if err := j.spend(ctx, room, owner, offer.Plan.Size()); err != nil {
		return err
	}
	place, err := j.sharedSlot("offer", owner, digest)
	if err != nil {
		return err
	}
	seen, err := place.read(ctx, nil)
	if err != nil {
		return err
	}
	_, err = place.put(ctx, seen.sealed, offer, time.Now().Add(lifetime))
	return err
}

// Offer returns nil if the call has none.
func (j *Journal) Offer(ctx context.Context, owner, digest string) (*Offer, error) {
	place, err := j.sharedSlot("offer", owner, digest)
	if err != nil {
		return nil, err
	}
	var offer Offer
	seen, err := place.read(ctx, &offer)
	if err != nil || !seen.found() {
		return nil, err
	}
	return &offer, nil
}

// DropOffer forgets an Offer that has been answered.
func (j *Journal) DropOffer(ctx context.Context, owner, digest string) {
	place, err := j.sharedSlot("offer", owner, digest)
	if err == nil {
		place.remove(ctx)
	}
}
