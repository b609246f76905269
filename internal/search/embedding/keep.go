package embedding

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	lru "github.com/hashicorp/golang-lru/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/follow"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const (
	// keepBatch is small so that an edit never waits long behind others at a slow local model.
	keepBatch      = 32
	maxQueued      = 10_000
	maxRemembered  = 10_000
	surveyInterval = 6 * time.Hour
	maxRetryDelay  = 30 * time.Second
	// aliasInterval is how often a keeper of _User, under the name User, looks for a class of that name.
	aliasInterval = 5 * time.Second
)

// processLeases are those of the handlers in this process, which need not share a store. A site with
// two ports is two handlers.
var processLeases = store.NewMemory()

// keepFresh embeds new and edited rows until the context ends. Of the handlers in this process, and then
// of the nodes that share a store, one at a time does the work.
func (j *Jobs) keepFresh(ctx context.Context, job job, shared store.Store, logger *slog.Logger) {
	logger = logger.With("class", job.class, "column", job.embed.Into)
	keep := func(ctx context.Context) {
		for ctx.Err() == nil {
			j.keepClass(ctx, job, logger)
		}
	}
	lease := "keep_fresh:v1:" + job.class + ":" + job.embed.Into
	database := j.config.Reader.Config()
	inDatabase := fmt.Sprintf("%s %q %q", lease, database.URI, database.CollectionPrefix)
	whileLeading(ctx, processLeases, inDatabase, logger, func(ctx context.Context) {
		whileLeading(ctx, shared, lease, logger, keep)
	})
}

// keepClass returns when the context ends, or when the job's name comes to stand for another class.
func (j *Jobs) keepClass(ctx context.Context, job job, logger *slog.Logger) {
	k := newKeeper(logger)
	opened := k.persist(ctx, func() error {
		column, err := j.Open(ctx, job.class, job.embed)
		if err != nil {
			return err
		}
		k.column = column
		return column.declare(ctx)
	})
	if !opened {
		return
	}
	if k.column.class.Name == job.class {
		k.run(ctx)
		return
	}
	stop := start(ctx, k.run)
	defer stop()
	j.awaitOwnClass(ctx, job.class)
}

// awaitOwnClass returns once the app has a class of that very name, or the context ends. From then
// on a name such as User no longer stands for _User.
func (j *Jobs) awaitOwnClass(ctx context.Context, name string) {
	for ctxtime.Sleep(ctx, aliasInterval) == nil {
		attempt, cancel := context.WithTimeout(ctx, readTimeout)
		class, err := j.findClass(attempt, name)
		cancel()
		// The keeper logs an outage.
		if err == nil && class.Name == name {
			return
		}
	}
}

// keeperLanes is how many commands a keeper has under way at once: one for edits, one for the backlog.
const keeperLanes = 2

// A keeper works in two lanes, so that an edit does not wait behind a backlog.
type keeper struct {
	column *Column
	logger *slog.Logger
	began  time.Time
	// changed holds the ids of rows that were written. If it is full, a survey finds the rest.
	changed   chan string
	surveyDue chan struct{}
	// following is set once the first load is over.
	following bool
	// skipped holds the id and digest of each row that is not worth trying again for a while.
	skipped *lru.Cache[string, struct{}]
	claims  claims
}

func newKeeper(logger *slog.Logger) *keeper {
	skipped, _ := lru.New[string, struct{}](maxRemembered) // the size is positive
	return &keeper{
		logger:    logger,
		began:     time.Now(),
		changed:   make(chan string, maxQueued),
		surveyDue: make(chan struct{}, 1),
		skipped:   skipped,
		claims:    claims{contested: map[claim]bool{}},
	}
}

func (k *keeper) run(ctx context.Context) {
	k.column.throttled = func() { k.logger.Warn("the provider is limiting requests, so keep_fresh waits") }
	k.logger.Info("this node keeps the vectors fresh")
	if exposure := k.column.Exposure(); exposure != "" {
		k.logger.Warn(exposure)
	}
	follower := follow.Start(follow.Config{
		Client: k.column.reader,
		Class:  k.column.class.Name,
		Sink:   k,
		Logger: func() *slog.Logger { return k.logger },
	})
	defer follower.Stop()
	stopBacklog := start(ctx, k.workOffBacklog)
	defer stopBacklog()
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-k.changed:
			ids := []string{id}
			for len(ids) < keepBatch && len(k.changed) > 0 {
				ids = append(ids, <-k.changed)
			}
			k.refresh(ctx, ids)
		}
	}
}

func (k *keeper) workOffBacklog(ctx context.Context) {
	regular := time.Tick(surveyInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.surveyDue:
		case <-regular:
			k.skipped.Purge()
		}
		for ids := range slices.Chunk(k.outOfDate(ctx), keepBatch) {
			k.refresh(ctx, ids)
			if ctx.Err() != nil {
				return
			}
		}
	}
}

// outOfDate returns the ids of the rows that need work, or none if the context ends first.
func (k *keeper) outOfDate(ctx context.Context) []string {
	var ids []string
	k.persist(ctx, func() error {
		survey, err := k.column.Survey(ctx)
		if err != nil {
			return err
		}
		ids = survey.OutOfDate
		return nil
	})
	return ids
}

// spare leaves what another model embedded during this keeper's time. Two nodes that disagree
// about the model would otherwise undo each other's work for ever, at a price.
func (k *keeper) spare(r *row) bool {
	madeAt, _ := r.stored.Lookup(k.column.names.Meta, "embedded_at").TimeOK()
	if r.state == otherModel && madeAt.After(k.began) {
		return true
	}
	return k.skipped.Contains(r.id + r.digest)
}

// refresh needs no second try for a row that was overtaken, since that edit is reported in turn.
func (k *keeper) refresh(ctx context.Context, ids []string) {
	k.persist(ctx, func() error {
		ctx, meter := retrieval.Measure(ctx)
		outcome, err := k.refreshUnclaimed(ctx, ids)
		for _, id := range outcome.Shortened {
			k.logger.Warn("a row is too long for the model, so only its start is embedded", "object_id", id)
		}
		for _, skip := range outcome.Skipped {
			k.skipped.Add(skip.ID+skip.digest, struct{}{})
			k.logger.Warn("a row cannot be embedded, and is left as it was",
				"object_id", skip.ID, "cause", skip.Cause.Error())
		}
		spent := meter.Usage()
		if spent.Calls > 0 || outcome.Written > 0 {
			k.logger.Info("embedded rows", "rows", outcome.Written,
				"embed_calls", spent.Calls, "embed_tokens", spent.Tokens, "embed_cost_usd", spent.CostUSD)
		}
		return err
	})
}

// refreshUnclaimed leaves to the other lane the texts that it has read first.
func (k *keeper) refreshUnclaimed(ctx context.Context, ids []string) (Outcome, error) {
	var held []claim
	outcome, err := k.column.refresh(ctx, ids, func(r *row) bool {
		if k.spare(r) {
			return true
		}
		wanted := claim{id: r.id, digest: r.digest}
		isFree := k.claims.take(wanted)
		if isFree {
			held = append(held, wanted)
		}
		return !isFree
	})
	for _, id := range k.claims.release(held) {
		k.enqueue(id)
	}
	return outcome, err
}

// persist tries until work succeeds or the context ends, and reports which. It logs each new cause once.
func (k *keeper) persist(ctx context.Context, work func() error) bool {
	delays := backoff.NewExponentialBackOff()
	delays.MaxInterval = maxRetryDelay
	logged := ""
	for {
		err := work()
		if ctx.Err() != nil {
			return false
		}
		if err == nil {
			return true
		}
		if cause := fault.Cause(err).Error(); cause != logged {
			logged = cause
			k.logger.Error("keep_fresh cannot embed; retrying", "cause", cause)
		}
		delay := max(delays.NextBackOff(), fault.AsError(err).RetryAfter)
		if ctxtime.Sleep(ctx, delay) != nil {
			return false
		}
	}
}

func (k *keeper) askForSurvey() {
	select {
	case k.surveyDue <- struct{}{}:
	default:
	}
}

// Put implements [follow.Sink]. The first survey stands in for the first load.
func (k *keeper) Put(_ context.Context, id string, _ bson.Raw) error {
	if k.following {
		k.enqueue(id)
	}
	return nil
}

func (k *keeper) enqueue(id string) {
	select {
	case k.changed <- id:
	default:
		k.askForSurvey()
	}
}

// Keep implements [follow.Sink].
func (k *keeper) Keep(func(string) bool) {
	if !k.following {
		k.following = true
		k.askForSurvey()
	}
}

// Delete implements [follow.Sink].
func (*keeper) Delete(string) {}
