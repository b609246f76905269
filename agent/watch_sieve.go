package agent

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxKnownRows is how many of a caller's newest rows a sieve remembers. Past them it counts.
	maxKnownRows = 1000
	// maxCountedRows bounds a count that has to read the rows, as under an afterFind.
	maxCountedRows = 10_000
	// maxPendingRows is how many changed rows are read by id. After more, all are read anew.
	maxPendingRows = 200
	// maxSifting bounds the reads that all the watches of an App have under way.
	maxSifting = 4
	// siftPause gathers the events of a burst, and siftRetry follows a read that failed.
	siftPause = 100 * time.Millisecond
	siftRetry = 3 * time.Second
	// maxTurnWait is how long a read waits for its turn in the database before it counts as failed.
	maxTurnWait = 250 * time.Millisecond
	// rereadEvery bounds how long a sieve misses a change in what a trigger allows, which is no event.
	rereadEvery = 5 * time.Minute
)

// A sieve stands between LiveQuery and the watcher of a class with a find trigger, which LiveQuery
// does not run. It reads each changed row through Parse Server as the caller, and reports only a
// difference from what that gave before.
type sieve struct {
	changed func()
	wake    chan struct{}
	stop    context.CancelFunc

	mu     sync.Mutex
	source sieveSource
	// pending holds the ids of rows to read, unless rereads is set.
	pending map[string]bool
	rereads bool

	// known belongs to whoever reads: start, and then run.
	known knownRows
}

// sieveSource reads a class as one caller.
type sieveSource struct {
	app    *App
	reader parse.Reader
	view   *security.View
	roles  []string
}

type knownRows struct {
	prints map[string]rowPrint
	// count is of all the caller's rows, if they are more than prints holds. Otherwise it is 0.
	count int64
	read  time.Time
}

// rowPrint keeps apart a row's updatedAt, which a change to a hidden value moves too.
type rowPrint struct{ values, updatedAt uint64 }

var printSeed = maphash.MakeSeed()

func newSieve(source sieveSource, changed func()) *sieve {
	return &sieve{changed: changed, wake: make(chan struct{}, 1), source: source, pending: map[string]bool{}}
}

// start reads the caller's rows. Events that came meanwhile are kept.
func (s *sieve) start(ctx context.Context) error {
	known, err := answerInTurn(ctx, load.Query{}, func(ctx context.Context) (knownRows, error) {
		ctx, refund := load.CountApart(ctx)
		defer refund()
		return s.source.readAll(ctx)
	})
	if err != nil {
		return err
	}
	s.known = known
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.run(ctx)
	return nil
}

// renew hands over the caller's present rights.
func (s *sieve) renew(source sieveSource, queryChanged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if queryChanged || !slices.Equal(source.roles, s.source.roles) {
		s.rereads = true
		s.wakeUp()
	}
	s.source = source
}

// take never blocks for long, as LiveQuery's handlers must not.
func (s *sieve) take(event livequery.Event) {
	id := event.After.ID()
	if id == "" {
		id = event.Before.ID()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if id == "" || len(s.pending) == maxPendingRows {
		s.rereads = true
	} else {
		s.pending[strings.Clone(id)] = true
	}
	s.wakeUp()
}

func (s *sieve) wakeUp() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *sieve) run(ctx context.Context) {
	pause := siftPause
	for {
		select {
		case <-s.wake:
		case <-time.After(time.Until(s.known.read.Add(rereadEvery))):
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		differs, err := s.sift(ctx)
		pause = siftPause
		if err != nil {
			// To report the event unread would reveal it.
			pause = siftRetry
			s.take(livequery.Event{})
		}
		if differs && ctx.Err() == nil {
			s.changed()
		}
	}
}

// sift reads what is pending, and reports whether the caller's rows differ from those known.
func (s *sieve) sift(ctx context.Context) (bool, error) {
	s.mu.Lock()
	source := s.source
	ids := slices.Sorted(maps.Keys(s.pending))
	rereads := s.rereads || time.Since(s.known.read) >= rereadEvery
	clear(s.pending)
	s.rereads = false
	s.mu.Unlock()

	select {
	case source.app.sifting <- struct{}{}:
		defer func() { <-source.app.sifting }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	// Whoever has to wait for a turn would keep one of the shared places from others.
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	impatience := time.AfterFunc(maxTurnWait, giveUp)
	defer impatience.Stop()
	return answerInTurn(waiting, load.Query{ByID: !rereads}, func(context.Context) (bool, error) {
		impatience.Stop()
		ctx, refund := load.CountApart(ctx)
		defer refund()
		if rereads {
			return s.reread(ctx, source)
		}
		return s.readChanged(ctx, source, ids)
	})
}

func (s *sieve) reread(ctx context.Context, source sieveSource) (bool, error) {
	known, err := source.readAll(ctx)
	if err != nil {
		return false, err
	}
	// A trigger that signs URLs gives other values each time, though nothing was written.
	alike := func(a, b rowPrint) bool { return a.values == b.values || a.updatedAt == b.updatedAt }
	differs := known.count != s.known.count || !maps.EqualFunc(known.prints, s.known.prints, alike)
	s.known = known
	return differs, nil
}

func (s *sieve) readChanged(ctx context.Context, source sieveSource, ids []string) (bool, error) {
	if len(ids) == 0 {
		return false, nil
	}
	prints, err := source.read(ctx, security.IDs(ids...), len(ids))
	if err != nil {
		return false, err
	}
	differs := false
	for _, id := range ids {
		before, wasShown := s.known.prints[id]
		after, isShown := prints[id]
		isFull := len(s.known.prints) >= maxKnownRows-1
		if wasShown != isShown && (wasShown || isFull) {
			// The newest rows may be others by now, and a row that has gone may not have gone alone.
			_, err := s.reread(ctx, source)
			return true, err
		}
		if isShown {
			differs = differs || !wasShown || before.values != after.values
			s.known.prints[id] = after
		}
	}
	if s.known.count == 0 {
		return differs, nil
	}
	count, err := source.count(ctx)
	if err != nil {
		return differs, err
	}
	differs = differs || count != s.known.count
	s.known.count = count
	return differs, nil
}

func (s sieveSource) readAll(ctx context.Context) (knownRows, error) {
	prints, err := s.read(ctx, nil, maxKnownRows)
	known := knownRows{prints: prints, read: time.Now()}
	if err == nil && len(prints) == maxKnownRows {
		known.count, err = s.count(ctx)
	}
	return known, err
}

// count returns 0 if the caller may not count the class, or its rows are too many.
func (s sieveSource) count(ctx context.Context) (int64, error) {
	reader := s.reader.WithMaxScanRows(min(maxCountedRows, s.app.config.MaxScanRows))
	count, err := reader.Count(ctx, s.view, nil)
	if err == nil {
		return count, nil
	}
	if code := security.AsError(err).Code; code == security.InvalidQuery || code == security.ParseError {
		return 0, nil
	}
	return 0, err
}

// read returns the prints of the newest rows that match.
func (s sieveSource) read(ctx context.Context, where security.Filter, limit int) (map[string]rowPrint, error) {
	selection, err := s.view.Select(nil, nil)
	if err != nil {
		return nil, err
	}
	order, err := s.view.Order("-createdAt", nil)
	if err != nil {
		return nil, err
	}
	prints := map[string]rowPrint{}
	q := security.Query{View: s.view, Where: where, Order: order, Select: selection, Limit: limit}
	err = s.reader.Find(ctx, q, func(row security.Row) bool {
		if shown, admitted := selection.Shape(row); admitted {
			prints[strings.Clone(row.ID())] = printOf(shown)
		}
		return true
	})
	return prints, err
}

// printOf does not depend on the order of a row's columns, which a write can change.
func printOf(shown []byte) rowPrint {
	var sum rowPrint
	for key, value := range gjson.ParseBytes(shown).ForEach {
		hash := maphash.Comparable(printSeed, [2]string{key.Str, value.Raw})
		if key.Str == "updatedAt" {
			sum.updatedAt = hash
		} else {
			sum.values += hash
		}
	}
	return sum
}
