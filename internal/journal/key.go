package journal

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	keyLifetime = 24 * time.Hour
	// useBytes is what a Use takes without a result.
	useBytes = 512

	// A repeat looks at the key again after firstPoll, and then less often.
	firstPoll = 10 * time.Millisecond
	lastPoll  = 250 * time.Millisecond
)

// briefQuota is small, since the shared store may be this process's memory.
var briefQuota = quota{name: "brief", own: 2 << 10, all: 32 << 10, kept: 8 << 10, little: 32, window: time.Hour}

// ErrOtherArguments means that a key is in use for another call.
var ErrOtherArguments = errors.New("the key was used with other arguments")

// A Key names a call that must happen at most once.
type Key struct {
	Owner, Name string
	// Tenants are those that the call was made for. One owner can serve many, and none may get another's outcome.
	Tenants []string
	// IsBrief marks one that the caller did not ask for. It is kept for an hour, beside the approvals,
	// and only if there is room.
	IsBrief bool
}

func (k Key) lacksTenant(tenant string) bool { return !slices.Contains(k.Tenants, tenant) }

// A Use is what is known of the call that has a Key. It goes through these states:
//
//	claimed   nothing has been sent, so if its holder dies another call may start afresh
//	sent      if its holder dies, the outcome is unknown for good
//	finished  it has an Outcome, or a ChangeID whose Change says the rest
type Use struct {
	// Digest is of the tool and its arguments.
	Digest   string   `json:"digest"`
	Tenants  []string `json:"tenants,omitempty"`
	Sent     bool     `json:"sent,omitempty"`
	ChangeID string   `json:"change_id,omitempty"`
	Outcome  *Outcome `json:"outcome,omitempty"`
}

// Outcome is a call's result or its error. It has neither if the result was too large to keep.
type Outcome struct {
	Result  json.RawMessage `json:"result,omitempty"`
	Code    fault.Code      `json:"code,omitempty"`
	Message string          `json:"message,omitempty"`
	// Reach, unless empty, identifies the rights under which the caller was shown it.
	Reach string `json:"reach,omitempty"`
	// Rows holds, by class, the ids of the rows that it shows and that the caller could read.
	Rows map[string][]string `json:"rows,omitempty"`
}

// A Claim is the right to run the call of a Key. End it with Finish, Delegate, Unsend or Abandon.
type Claim struct {
	journal *Journal
	key     Key
	lease   *lease
	use     Use
	// isUnpaid marks a brief Key that found no room, and so is forgotten at its end.
	isUnpaid bool
}

// Claim returns the right to run a call, or else the Use that an earlier call has made of the key.
// While that call is under way it waits, until ctx ends.
func (j *Journal) Claim(ctx context.Context, key Key, digest string) (*Claim, Use, error) {
	place, err := j.keySlot(key)
	if err != nil {
		return nil, Use{}, err
	}
	for poll := firstPoll; ; poll = min(2*poll, lastPoll) {
		var use Use
		seen, err := place.read(ctx, &use)
		if err != nil {
			return nil, Use{}, err
		}
		isFree := !seen.isHeld() && !use.Sent
		switch {
		case isFree && j.storage.Load().Witness.hasSeen(place.name):
			// Word that the key was freed may still be on its way.
			if poll == lastPoll {
				return nil, Use{Digest: digest, Sent: true}, nil
			}
		case isFree:
			claim := &Claim{journal: j, key: key, use: Use{Digest: digest, Tenants: key.Tenants}}
			claim.lease, err = place.acquire(ctx, seen, claim.use, time.Now())
			if err != nil {
				return nil, Use{}, errUnclaimed(key, err)
			}
			if claim.lease != nil {
				return claim, Use{}, nil
			}
		case use.Digest != digest || slices.ContainsFunc(use.Tenants, key.lacksTenant):
			return nil, Use{}, ErrOtherArguments
		case !seen.isHeld():
			return nil, use, nil
		}
		if err := ctxtime.Sleep(ctx, poll); err != nil {
			return nil, Use{}, err
		}
	}
}

// errUnclaimed is for a key that is known to be unused, so that going without it repeats nothing.
func errUnclaimed(key Key, err error) error {
	failure := *fault.AsError(err)
	if key.IsBrief || failure.Code != fault.Unavailable {
		return err
	}
	failure.Message += " Nothing was changed. If this lasts, make the call without idempotency_key."
	return &failure
}

func (j *Journal) keySlot(key Key) (slot, error) {
	if key.IsBrief {
		return j.sharedSlot("answer", key.Owner, key.Name)
	}
	return j.durableSlot("key", key.Owner, key.Name)
}

func (c *Claim) spend(ctx context.Context, bytes int) error {
	if c.key.IsBrief {
		return c.journal.spend(ctx, briefQuota, c.key.Owner, bytes)
	}
	return c.journal.spend(ctx, c.journal.durableQuota(), c.key.Owner, bytes)
}

// Send must succeed before anything is sent under the key.
func (c *Claim) Send(ctx context.Context) error { return c.send(ctx, "") }

// Delegate is Send for a call whose Change keeps its own progress. It ends the Claim.
func (c *Claim) Delegate(ctx context.Context, changeID string) error {
	if err := c.send(ctx, changeID); err != nil {
		return err
	}
	c.release()
	return nil
}

func (c *Claim) send(ctx context.Context, changeID string) error {
	var err error
	// A Change has one undo, and a full quota must not stand in its way.
	if !strings.HasSuffix(changeID, undoSuffix) {
		err = c.spend(ctx, useBytes)
	}
	if err != nil && !c.key.IsBrief {
		return err
	}
	c.isUnpaid = err != nil
	lifetime := keyLifetime
	if c.key.IsBrief {
		lifetime = briefQuota.window
	}
	c.lease.setExpiry(time.Now().Add(lifetime))
	sent := Use{Digest: c.use.Digest, Tenants: c.use.Tenants, Sent: true, ChangeID: changeID}
	if err := c.lease.save(sent); err != nil {
		return err
	}
	c.use = sent
	c.announce(ctx, markUsed)
	return nil
}

func (c *Claim) announce(ctx context.Context, mark string) {
	if !c.key.IsBrief {
		storage := c.journal.storage.Load()
		// This node has heard, and the others have the record unless the store loses it too.
		_ = storage.Witness.announce(ctx, storage.Shared, mark+c.lease.slot.name)
	}
}

// IsOpen reports whether Send has succeeded, so that an outcome is owed.
func (c *Claim) IsOpen() bool { return c.use.Sent && c.use.ChangeID == "" }

// Finish keeps the outcome of a call that was sent.
func (c *Claim) Finish(ctx context.Context, outcome Outcome) {
	if len(outcome.Result) > useBytes {
		err := c.spend(context.WithoutCancel(ctx), len(outcome.Result))
		if err != nil {
			outcome = Outcome{}
		}
	}
	c.use.Outcome = &outcome
	c.release()
}

// Unsend frees the key of a call that was sent and has provably changed nothing.
func (c *Claim) Unsend(ctx context.Context) {
	c.use.Sent = false
	c.announce(ctx, markFreed)
	c.release()
}

// Abandon ends a Claim that nothing else has ended. Its key is free again, unless the call was sent.
func (c *Claim) Abandon() { c.release() }

func (c *Claim) release() {
	if !c.use.Sent || c.isUnpaid {
		c.lease.release(nil)
		return
	}
	c.lease.release(c.use)
}
