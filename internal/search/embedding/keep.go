package embedding

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	lru "github.com/hashicorp/golang-lru/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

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
)

// KeepFresh embeds new and edited rows until the context ends. Of the nodes that share a store,
// one at a time does the work.
func KeepFresh(ctx context.Context, config Config, shared store.Store, logger *slog.Logger) {
	logger = logger.With("class", config.Class, "column", config.Embed.Into)
	whileLeading(ctx, shared, "keep_fresh:v1:"+config.Class+":"+config.Embed.Into, logger, func(ctx context.Context) {
		k := &keeper{logger: logger, began: time.Now(), changed: make(chan string, maxQueued), surveyDue: make(chan struct{}, 1)}
		k.skipped, _ = lru.New[string, struct{}](maxRemembered) // the size is positive
		k.run(ctx, config)
	})
}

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
}

func (k *keeper) run(ctx context.Context, config Config) {
	opened := k.persist(ctx, func() (err error) {
		if k.column, err = Open(ctx, config); err != nil {
			return err
		}
		return k.column.Declare(ctx)
	})
	if !opened {
		return
	}
	k.column.spare = k.spare
	k.logger.Info("this node keeps the vectors fresh")
	if exposure := k.column.Exposure(); exposure != "" {
		k.logger.Warn(exposure)
	}
	follower := follow.Start(follow.Config{Client: config.Reader, Class: k.column.class.Name, Sink: k, Logger: func() *slog.Logger { return k.logger }})
	defer follower.Stop()
	defer start(ctx, k.workOffBacklog)()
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
	for regular := time.Tick(surveyInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-k.surveyDue:
		case <-regular:
			k.skipped.Purge()
		}
		var survey Survey
		k.persist(ctx, func() (err error) {
			survey, err = k.column.Survey(ctx)
			return err
		})
		for ids := range slices.Chunk(survey.OutOfDate, keepBatch) {
			if !k.refresh(ctx, ids) {
				return
			}
		}
	}
}

// spare leaves what another model embedded during this keeper's time. Two nodes that disagree
// about the model would otherwise undo each other's work for ever, at a price.
func (k *keeper) spare(r *row) bool {
	madeAt, _ := r.stored.Lookup(k.column.names.Meta, "embedded_at").TimeOK()
	return r.state == otherModel && madeAt.After(k.began) || k.skipped.Contains(r.id+r.digest)
}

// refresh needs no second try for a row that was overtaken, since that edit is reported in turn.
func (k *keeper) refresh(ctx context.Context, ids []string) bool {
	return k.persist(ctx, func() error {
		ctx, meter := retrieval.Measure(ctx)
		outcome, err := k.column.Refresh(ctx, ids)
		for _, skip := range outcome.Skipped {
			k.skipped.Add(skip.ID+skip.digest, struct{}{})
			k.logger.Warn("a row cannot be embedded, and is left as it was", "object_id", skip.ID, "cause", skip.Cause.Error())
		}
		if spent := meter.Usage(); spent.Calls > 0 || outcome.Written > 0 {
			k.logger.Info("embedded rows", "rows", outcome.Written, "embed_calls", spent.Calls, "embed_tokens", spent.Tokens, "embed_cost_usd", spent.CostUSD)
		}
		return err
	})
}

// persist tries until work succeeds or the context ends, and reports which. It logs each new cause once.
func (k *keeper) persist(ctx context.Context, work func() error) bool {
	delays := backoff.NewExponentialBackOff()
	delays.MaxInterval = maxRetryDelay
	for logged := ""; ; {
		err := work()
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		if cause := Cause(err).Error(); cause != logged {
			logged = cause
			k.logger.Error("keep_fresh cannot embed; retrying", "cause", cause)
		}
		if !sleep(ctx, max(delays.NextBackOff(), fault.AsError(err).RetryAfter)) {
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
		select {
		case k.changed <- id:
		default:
			k.askForSurvey()
		}
	}
	return nil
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
