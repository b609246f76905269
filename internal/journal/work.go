package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	idPrefix   = "chg_"
	undoSuffix = "_undo"
	planPart   = "plan"

	// maxTailBytes keeps a Change small, since it is written again for each batch.
	maxTailBytes = 16 << 10
	// changeBytes is what a Change takes without its entries.
	changeBytes = 1 << 10
	// undoGrace lets an undo finish that began at the end of the window.
	undoGrace = 15 * time.Minute
)

// ErrExists means that a Change has been begun before, as an undo may have.
var ErrExists = errors.New("the change has been begun before")

// NewID returns the id of a new Change.
func NewID() string { return idPrefix + strings.ToLower(rand.Text()[:20]) }

// UndoID returns the id of the one undo that a Change can have.
func UndoID(id string) string { return id + undoSuffix }

// Work is a Change that this call holds. Edit the Change and Save it; end with Release or Discard.
// It is not safe for concurrent use.
type Work struct {
	Change
	journal *Journal
	owner   string
	lease   *lease
	hasPlan bool
}

// Begin records a new Change, which is expected to keep so many bytes of entries. The plan is nil for
// a change of one row. Nothing may be sent unless Begin succeeds.
func (j *Journal) Begin(ctx context.Context, owner string, change Change, plan *Plan, bytes int) (*Work, error) {
	w := &Work{Change: change, journal: j, owner: owner, hasPlan: plan != nil}
	w.Credit = bytes
	expires := change.Started.Add(j.undoWindow + undoGrace)
	if plan != nil {
		bytes += plan.Size()
		expires = change.Started.Add(max(j.undoWindow, keyLifetime) + undoGrace)
	}
	// An undo is bounded by its source, and a full quota must not stand in its way.
	if change.Kind != Undo {
		if err := j.spend(ctx, j.durableQuota(), owner, changeBytes+bytes); err != nil {
			return nil, err
		}
	}
	place, err := j.durableSlot("change", owner, change.ID)
	if err != nil {
		return nil, err
	}
	w.lease, err = place.acquire(ctx, sighting{}, w.Change, expires)
	if err != nil {
		return nil, err
	}
	if w.lease == nil {
		return nil, ErrExists
	}
	if err := w.announce(ctx, plan, expires); err != nil {
		w.Discard()
		return nil, err
	}
	return w, nil
}

// announce stores the plan, and lists the Change among its owner's.
func (w *Work) announce(ctx context.Context, plan *Plan, expires time.Time) error {
	if plan != nil {
		if err := w.putPart(ctx, planPart, plan, expires); err != nil {
			return err
		}
	}
	if w.journal.undoWindow == 0 {
		return nil
	}
	return w.journal.addToIndex(ctx, w.owner, listed{ID: w.ID, Expires: w.Started.Add(w.journal.undoWindow)})
}

func (w *Work) putPart(ctx context.Context, name string, value any, expires time.Time) error {
	place, err := w.journal.durableSlot("part", w.owner, w.ID, name)
	if err != nil {
		return err
	}
	// An undo that was discarded may have left its plan.
	seen, err := place.read(ctx, nil)
	if err != nil {
		return err
	}
	swapped, err := place.put(ctx, seen.sealed, value, expires)
	if err == nil && !swapped {
		return ErrTakenOver
	}
	return err
}

// Load returns one of the owner's changes, or nil.
func (j *Journal) Load(ctx context.Context, owner, id string) (*Change, error) {
	place, err := j.durableSlot("change", owner, id)
	if err != nil {
		return nil, err
	}
	var change Change
	seen, err := place.read(ctx, &change)
	if err != nil || !seen.found() {
		return nil, err
	}
	change.IsHeld = seen.isHeld()
	if !change.IsHeld {
		change.GiveUpPending()
	}
	return &change, nil
}

// Take returns a Change to work on, or nil if it is missing or another call holds it.
func (j *Journal) Take(ctx context.Context, owner, id string) (*Work, error) {
	place, err := j.durableSlot("change", owner, id)
	if err != nil {
		return nil, err
	}
	w := &Work{journal: j, owner: owner}
	seen, err := place.read(ctx, &w.Change)
	if err != nil || !seen.found() || seen.isHeld() {
		return nil, err
	}
	w.hasPlan = !w.IsDone()
	isOutdated := w.hasPlan && j.storage.Load().Witness.hasSeen(stepName(seen.Step))
	if isOutdated {
		return nil, refuseOutdated(ctx, place, seen)
	}
	// A Save that failed may have left steps to which the store can still go back.
	if err := w.announceSteps(ctx, seen.Unannounced); err != nil {
		return nil, err
	}
	w.GiveUpPending()
	w.lease, err = place.acquire(ctx, seen, w.Change, seen.Expires)
	if err != nil || w.lease == nil {
		return nil, err
	}
	return w, nil
}

// stepName is what a Witness remembers of a step that a Change has left behind.
func stepName(step string) string { return "step:" + step }

// refuseOutdated is for a Change that is known to have gone further than its record says. It returns nil
// if the record has only moved on since it was seen.
func refuseOutdated(ctx context.Context, place slot, seen sighting) error {
	again, err := place.read(ctx, nil)
	if err != nil || again.Step != seen.Step {
		return err
	}
	return fault.Errorf(fault.Unavailable, "The store has lost part of this change's progress, so its outcome is "+
		"unknown and it cannot be carried on. Nothing was sent again. Read the data before you try a new key.")
}

// Save stores the Change. After an error its Pending rows must not be sent.
func (w *Work) Save(ctx context.Context) error {
	if err := w.cover(ctx); err != nil {
		return err
	}
	if Size(w.Tail...) > maxTailBytes {
		if err := w.moveTail(ctx); err != nil {
			return err
		}
	}
	earlier := w.lease.nextStep()
	if err := w.lease.save(w.Change); err != nil {
		return err
	}
	if err := w.announceSteps(ctx, earlier); err != nil {
		return err
	}
	w.lease.noteAnnounced()
	return nil
}

// announceSteps must succeed before rows are sent, or a store that went back to one of the steps would
// have them sent again.
func (w *Work) announceSteps(ctx context.Context, steps []string) error {
	if !w.hasPlan {
		return nil
	}
	storage := w.journal.storage.Load()
	for _, step := range steps {
		if err := storage.Witness.announce(ctx, storage.Shared, markUsed+stepName(step)); err != nil {
			return outage(ctx, err)
		}
	}
	return nil
}

// cover spends more quota if the Pending rows turn out larger than was expected.
func (w *Work) cover(ctx context.Context) error {
	if w.UndoUntil.IsZero() {
		return nil
	}
	needed := Size(w.Pending...)
	if needed > w.Credit {
		if err := w.journal.spend(ctx, w.journal.durableQuota(), w.owner, needed-w.Credit); err != nil {
			return err
		}
	}
	w.Credit = max(w.Credit-needed, 0)
	return nil
}

// moveTail gives a part a random name, so that a holder who has been taken over overwrites nothing.
func (w *Work) moveTail(ctx context.Context) error {
	name := rand.Text()[:10]
	if err := w.putPart(ctx, name, w.Tail, w.UndoUntil.Add(undoGrace)); err != nil {
		return err
	}
	w.Parts = append(slices.Clip(w.Parts), name)
	w.Tail = nil
	return nil
}

// Release stores the Change, and lets another call take it.
func (w *Work) Release() {
	w.GiveUpPending()
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if w.hasPlan && len(w.Tail) > 0 {
		// The Change may outlive the window, and old values should not. If this fails they are still in it.
		_ = w.moveTail(ctx)
	}
	w.lease.release(w.Change)
	if w.hasPlan && w.IsDone() && w.lease.isSettled() {
		w.removePlan(ctx)
	}
}

// Discard forgets a Change that has changed nothing.
func (w *Work) Discard() {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if w.hasPlan {
		w.removePlan(ctx)
	}
	w.lease.release(nil)
}

func (w *Work) removePlan(ctx context.Context) {
	place, err := w.journal.durableSlot("part", w.owner, w.ID, planPart)
	if err == nil {
		place.remove(ctx)
	}
}

// Plan returns the plan with which the Change was begun.
func (w *Work) Plan(ctx context.Context) (*Plan, error) {
	var plan Plan
	return &plan, w.journal.readPart(ctx, w.owner, w.ID, planPart, &plan)
}

// Entries returns what a Change did to some of its rows. Parts count from 0 to len(Parts), which is the Tail.
func (j *Journal) Entries(ctx context.Context, owner string, change *Change, part int) ([]Entry, error) {
	if part >= len(change.Parts) {
		return change.Tail, nil
	}
	var entries []Entry
	err := j.readPart(ctx, owner, change.ID, change.Parts[part], &entries)
	return entries, err
}

func (j *Journal) readPart(ctx context.Context, owner, id, name string, into any) error {
	place, err := j.durableSlot("part", owner, id, name)
	if err != nil {
		return err
	}
	seen, err := place.read(ctx, into)
	if err == nil && !seen.found() {
		return fault.Errorf(fault.InvalidArgument,
			"Part of the record of change %s has expired or is lost, so nothing more can be done with it.", id)
	}
	return err
}
