package follow

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
)

const (
	// overlap is how far each poll looks behind the one before. Writers stamp a row by their own
	// clocks, and before the write commits.
	overlap = time.Minute
	// restFactor keeps polls that no index serves to a tenth of the time.
	restFactor = 9
	slowPoll   = 250 * time.Millisecond
)

// Pace says how often a server without change streams is asked. The zero Pace is the default.
type Pace struct {
	// Poll finds rows with a new stamp.
	Poll time.Duration
	// Sweep lists all ids, to find rows that were deleted.
	Sweep time.Duration
	// Reload reads everything, to find writes that left no stamp.
	Reload time.Duration
}

var defaultPace = Pace{Poll: time.Second, Sweep: 5 * time.Minute, Reload: 6 * time.Hour}

// poller is what polling remembers, across outages too.
type poller struct {
	polled, swept, loaded time.Time
	// stamps holds those of the rows in the last poll, so that the overlap reads no row twice.
	stamps  map[string]string
	advised bool
}

// poll runs until it fails.
func (f *Follower) poll(ctx context.Context) error {
	for {
		took, err := f.pollOnce(ctx)
		if err != nil {
			return err
		}
		if err := (followed{follower: f}).balance(ctx); err != nil {
			return err
		}
		f.caughtUp()
		if took > slowPoll && !f.poller.advised {
			f.poller.advised = true
			f.config.Logger().Warn("polling for changes is slow: "+
				"give each of these columns an index, or run MongoDB as a replica set",
				"class", f.config.Class, "columns", f.config.Stamps)
		}
		if err := ctxtime.Sleep(ctx, max(f.config.Pace.Poll, min(restFactor*took, overlap))); err != nil {
			return err
		}
	}
}

// pollOnce returns how long the search for new stamps took. Stamps are read before rows, so that
// a write in between is found again.
func (f *Follower) pollOnce(ctx context.Context) (took time.Duration, err error) {
	p := &f.poller
	pace := f.config.Pace
	now := time.Now()
	mustLoad := now.Sub(p.loaded) >= pace.Reload
	if mustLoad {
		p.polled = now
	}
	stamps := map[string]string{}
	var changed []string
	err = f.scan(ctx, f.stampedSince(p.polled.Add(-overlap)), f.config.Stamps, func(id string, row bson.Raw) error {
		stamps[id] = string(row)
		if stamps[id] != p.stamps[id] {
			changed = append(changed, id)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	took = time.Since(now)
	if err := f.update(ctx, mustLoad, changed); err != nil {
		return 0, err
	}
	if mustLoad {
		p.loaded = now
		p.swept = now
	}
	p.polled = now
	p.stamps = stamps
	if now.Sub(p.swept) < pace.Sweep {
		return took, nil
	}
	p.swept = now
	return took, f.sweep(ctx)
}

// stampedSince takes ISO text too, which is how some writers store a time inside an Object.
func (f *Follower) stampedSince(since time.Time) bson.D {
	var either bson.A
	for _, stamp := range f.config.Stamps {
		either = append(either,
			bson.M{stamp: bson.M{"$gte": since}},
			bson.M{stamp: bson.M{"$gte": calendar.Print(since)}},
		)
	}
	return bson.D{{Key: "$or", Value: either}}
}

func (f *Follower) sweep(ctx context.Context) error {
	found := map[string]bool{}
	err := f.scan(ctx, bson.D{}, []string{"_id"}, func(id string, _ bson.Raw) error {
		found[id] = true
		return nil
	})
	if err == nil {
		f.config.Sink.Keep(func(id string) bool { return found[id] })
	}
	return err
}
