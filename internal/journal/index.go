package journal

import (
	"context"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
)

const (
	// MaxListed is how many of an owner's changes can be listed. An older one is still found by its id.
	MaxListed = 100

	maxIndexTries = 50
	maxIndexPause = 20 * time.Millisecond
)

// listed is one Change in an owner's index, which has the newest first.
type listed struct {
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
}

func (l listed) hasExpired() bool { return time.Now().After(l.Expires) }

// indexTurns keeps the calls of one process from undoing each other's swaps.
type indexTurns [64]sync.Mutex

func (j *Journal) addToIndex(ctx context.Context, owner string, change listed) error {
	place, err := j.durableSlot("index", owner)
	if err != nil {
		return err
	}
	turn := &j.indexTurns[crc32.ChecksumIEEE([]byte(owner))%uint32(len(j.indexTurns))]
	turn.Lock()
	defer turn.Unlock()
	for range maxIndexTries {
		var index []listed
		seen, err := place.read(ctx, &index)
		if err != nil {
			return err
		}
		index = slices.DeleteFunc(index, func(other listed) bool { return other.hasExpired() || other.ID == change.ID })
		index = slices.Insert(index[:min(len(index), MaxListed-1)], 0, change)
		swapped, err := place.put(ctx, seen.sealed, index, change.Expires)
		if err != nil || swapped {
			return err
		}
		if err := ctxtime.Sleep(ctx, rand.N(maxIndexPause)); err != nil { //nolint:gosec // only a pause
			return err
		}
	}
	return outage(ctx, errors.New("other nodes keep changing the caller's list of changes"))
}

// Recent yields the owner's latest changes, newest first, until yield returns false.
func (j *Journal) Recent(ctx context.Context, owner string, yield func(*Change) bool) error {
	place, err := j.durableSlot("index", owner)
	if err != nil {
		return err
	}
	var index []listed
	if _, err := place.read(ctx, &index); err != nil {
		return err
	}
	for _, entry := range slices.DeleteFunc(index, listed.hasExpired) {
		change, err := j.Load(ctx, owner, entry.ID)
		if err != nil {
			return err
		}
		// One that Parse Server refused has been discarded.
		if change != nil && !yield(change) {
			break
		}
	}
	return nil
}
