// Package follow keeps a copy of a class up to date: it loads every row, then follows a change
// stream or, where MongoDB has none, polls. It reads under no View, so a copy may only ever
// suggest rows, which are then read under the caller's.
package follow

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	maxRetryDelay = 15 * time.Second
	// maxIdleDelay is for an attempt that got no row. It is cheap to repeat, and finds MongoDB's return.
	maxIdleDelay = 2 * time.Second
	// maxOutage is how long a copy that cannot be kept up still counts as good.
	maxOutage  = time.Minute
	idsPerRead = 500
)

// Connections is the most that a Follower holds at once: its change stream, and a read. Whoever
// will start one gives this to [mongodb.Client.Reserve].
const Connections = 2

// ErrLoading means that the first load has not ended.
var ErrLoading = errors.New("still loading")

// errClientChanged ends a change stream, so that it goes on through another client.
var errClientChanged = errors.New("the client has changed")

// Sink holds the copy. Its methods are called from one goroutine.
type Sink interface {
	// Put takes a row that is new, changed or only read again. The row is valid during the call.
	// An error stops the follower for a while, and then the row comes again.
	Put(ctx context.Context, id string, row bson.Raw) error
	// Delete takes the id of a row that is gone, which may never have been put.
	Delete(id string)
	// Keep ends each load and each sweep: a row for which exists is false is gone.
	Keep(exists func(id string) bool)
}

// Config says what to follow.
type Config struct {
	Client *mongodb.Client
	// CurrentClient takes the place of Client for a follower that outlives a configuration. The
	// follower moves to the client that it returns, and loads nothing again.
	CurrentClient func() *mongodb.Client
	Class         string
	// Columns are the stored columns that the Sink gets, beside _id.
	Columns []string
	// Stamps are stored paths that, like _updated_at, hold the time of a write. Polling watches them.
	Stamps []string
	Sink   Sink
	// Logger returns the logger in force, since a follower can outlive a configuration.
	Logger func() *slog.Logger
	// Pace is for a server without change streams.
	Pace Pace
}

// Follower is safe for concurrent use.
type Follower struct {
	config  Config
	stop    context.CancelFunc
	stopped chan struct{}
	// settled is closed once the first load has ended or failed.
	settled chan struct{}
	settle  func()
	retry   *backoff.ExponentialBackOff

	// position is where the change stream goes on. With none, everything is loaded first.
	position bson.Raw
	poller   poller
	gotRows  bool // in this attempt

	mu           sync.Mutex
	loaded       bool
	failure      error
	failingSince time.Time
}

// Start follows a class in the background until [Follower.Stop].
func Start(config Config) *Follower {
	config.Columns = slices.Compact(slices.Sorted(slices.Values(append([]string{"_id"}, config.Columns...))))
	config.Stamps = append([]string{"_updated_at"}, config.Stamps...)
	config.Pace = cmp.Or(config.Pace, defaultPace)
	ctx, stop := context.WithCancel(context.Background())
	f := &Follower{
		config:  config,
		stop:    stop,
		stopped: make(chan struct{}),
		settled: make(chan struct{}),
		retry:   backoff.NewExponentialBackOff(),
	}
	f.settle = sync.OnceFunc(func() { close(f.settled) })
	f.retry.MaxInterval = maxRetryDelay
	go f.run(ctx)
	return f
}

// Stop returns once the Sink will not be called again.
func (f *Follower) Stop() {
	f.stop()
	<-f.stopped
}

// Ready waits for the first load while the context lasts, and returns nil if the copy is fit for
// use. Otherwise it returns [ErrLoading], or what keeps the follower from working.
func (f *Follower) Ready(ctx context.Context) error {
	select {
	case <-f.settled:
	case <-ctx.Done():
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !f.loaded && f.failure == nil:
		return ErrLoading
	case !f.loaded, time.Since(f.failingSince) > maxOutage:
		return f.failure
	}
	return nil
}

func (f *Follower) run(ctx context.Context) {
	defer close(f.stopped)
	defer f.settle()
	for {
		f.gotRows = false
		err := f.watch(ctx)
		switch {
		case errors.Is(err, mongodb.ErrNoChangeStreams):
			err = f.poll(ctx)
		case errors.Is(err, mongodb.ErrHistoryLost) && f.position == nil:
			// There was no history to lose, so asking again would fail again.
			f.config.Logger().Warn("cannot open a change stream, and polls instead: "+
				"on Amazon DocumentDB, turn change streams on with modifyChangeStreams",
				"class", f.config.Class, "cause", err.Error())
			err = f.poll(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errClientChanged):
			continue
		case errors.Is(err, mongodb.ErrHistoryLost):
			f.config.Logger().Warn("a change stream cannot go on, so the class is loaded again",
				"class", f.config.Class, "cause", err.Error())
			f.position = nil
		default:
			f.failed(err)
		}
		delay := f.retry.NextBackOff()
		if !f.gotRows {
			delay = min(delay, maxIdleDelay)
		}
		if ctxtime.Sleep(ctx, delay) != nil {
			return
		}
	}
}

func (f *Follower) client() *mongodb.Client {
	if f.config.CurrentClient != nil {
		return f.config.CurrentClient()
	}
	return f.config.Client
}

// watch opens the stream before it loads, so that no change falls between the two.
func (f *Follower) watch(ctx context.Context) error {
	client := f.client()
	mustLoad := f.position == nil
	return client.Watch(ctx, f.config.Class, f.position, func(ids []string, position bson.Raw) error {
		if err := f.update(ctx, mustLoad, ids); err != nil {
			return err
		}
		mustLoad = false
		f.position = position
		if err := (followed{follower: f, seesDeletes: true}).balance(ctx); err != nil {
			return err
		}
		f.caughtUp()
		if f.client() != client {
			return errClientChanged
		}
		return nil
	})
}

// update reads every row, or else only those that have changed.
func (f *Follower) update(ctx context.Context, everything bool, changed []string) error {
	if !everything {
		return f.reread(ctx, changed)
	}
	found, err := f.read(ctx, bson.D{})
	if err != nil {
		return err
	}
	f.config.Sink.Keep(func(id string) bool { return found[id] })
	return nil
}

func (f *Follower) reread(ctx context.Context, ids []string) error {
	for batch := range slices.Chunk(ids, idsPerRead) {
		found, err := f.read(ctx, bson.D{{Key: "_id", Value: bson.M{"$in": batch}}})
		if err != nil {
			return err
		}
		for _, id := range batch {
			if !found[id] {
				f.config.Sink.Delete(id)
			}
		}
	}
	return nil
}

// read puts the rows that match, and returns their ids.
func (f *Follower) read(ctx context.Context, filter bson.D) (map[string]bool, error) {
	found := map[string]bool{}
	err := f.scan(ctx, filter, f.config.Columns, func(id string, row bson.Raw) error {
		found[id] = true
		return f.config.Sink.Put(ctx, id, row)
	})
	return found, err
}

// scan leaves out rows whose id is no string, which Parse Server cannot address.
func (f *Follower) scan(
	ctx context.Context, filter bson.D, columns []string, take func(id string, row bson.Raw) error,
) error {
	var refusal error
	err := f.client().Scan(ctx, f.config.Class, filter, columns, func(row bson.Raw) bool {
		if id, ok := row.Lookup("_id").StringValueOK(); ok {
			f.gotRows = true
			refusal = take(id, row)
		}
		return refusal == nil
	})
	if refusal != nil {
		return refusal
	}
	return err
}

func (f *Follower) caughtUp() {
	f.retry.Reset()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loaded = true
	f.failure = nil
	f.settle()
}

func (f *Follower) failed(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil {
		f.failingSince = time.Now()
		f.config.Logger().Warn("cannot follow a class's changes; retrying",
			"class", f.config.Class, "cause", fault.Cause(err).Error())
	}
	f.failure = err
	f.settle()
}
