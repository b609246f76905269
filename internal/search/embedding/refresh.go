package embedding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/provider"
)

const (
	readTimeout  = time.Minute
	writeTimeout = 15 * time.Second
	// maxWriteTries keeps vectors that have been paid for through a failover of MongoDB.
	maxWriteTries = 4
	// maxHeldBytes bounds the memory of a batch.
	maxHeldBytes = 32 << 20
	// maxSourceBytes leaves room for a vector in the 16 MiB of a MongoDB command.
	maxSourceBytes = 15 << 20
	// probeText shows whether a provider fails on every text or only on some.
	probeText = "A short sentence."
)

var (
	errTooLong  = fmt.Errorf("its text is longer than %d bytes, which leaves no room for a vector", maxSourceBytes)
	errRejected = errors.New("MongoDB rejected the write: " +
		"the row would be too large, or break the collection's validator")
)

// Survey is how the rows of a Column stand.
type Survey struct {
	// OutOfDate holds the ids of the rows that need work.
	OutOfDate []string
	// TextBytes is the length of the texts that need embedding.
	TextBytes int

	// These count the rows that need none.
	Current, Blank, Foreign int
	// These count the rows in OutOfDate.
	Missing, Edited, OtherModel, Emptied int
}

// Survey reads every row, and neither calls the provider nor writes.
func (c *Column) Survey(ctx context.Context) (Survey, error) {
	var s Survey
	err := c.each(ctx, bson.D{}, s.add)
	return s, err
}

func (s *Survey) add(r row) {
	switch r.state {
	case current:
		s.Current++
	case blank:
		s.Blank++
	case foreign:
		s.Foreign++
	case missing:
		s.Missing++
	case edited:
		s.Edited++
	case otherModel:
		s.OtherModel++
	case emptied:
		s.Emptied++
	}
	if r.state.isOutOfDate() {
		s.OutOfDate = append(s.OutOfDate, r.id)
		s.TextBytes += len(r.text)
	}
}

// Outcome is what became of the rows that were out of date.
type Outcome struct {
	// Written counts the rows whose vector was stored or cleared.
	Written int
	// Overtaken counts those that changed meanwhile, and were left alone.
	Overtaken int
	// Shortened holds the ids of the rows of which the model took only the start.
	Shortened []string
	Skipped   []Skip
}

// Skip is a row that cannot be embedded while others can. It is left as it was.
type Skip struct {
	ID    string
	Cause error

	digest string
}

func (o *Outcome) add(more Outcome) {
	o.Written += more.Written
	o.Overtaken += more.Overtaken
	o.Shortened = append(o.Shortened, more.Shortened...)
	o.Skipped = append(o.Skipped, more.Skipped...)
}

// refresh brings some rows up to date. Each answer of the provider is written before the next request,
// even if the context has ended. spare, unless nil, says of a row that is out of date whether to leave it so.
func (c *Column) refresh(ctx context.Context, ids []string, spare func(*row) bool) (Outcome, error) {
	b := batch{Column: c, spare: spare}
	for len(ids) > 0 {
		found, err := b.read(ctx, ids)
		if err != nil {
			return b.outcome, err
		}
		if err := b.work(ctx, found); err != nil {
			return b.outcome, err
		}
		ids = found.unread
	}
	return b.outcome, nil
}

// A batch is one refresh.
type batch struct {
	*Column
	spare   func(*row) bool
	outcome Outcome
}

// A reading is the rows that need work.
type reading struct {
	toEmbed, toClear []row
	// unread holds the ids of those that there was no room for.
	unread []string
}

func (b *batch) skip(r row, cause error) {
	b.outcome.Skipped = append(b.outcome.Skipped, Skip{ID: r.id, Cause: fault.Cause(cause), digest: r.digest})
}

func (b *batch) read(ctx context.Context, ids []string) (reading, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var found reading
	held := 0
	err := b.each(ctx, bson.D{{Key: "_id", Value: bson.M{"$in": ids}}}, func(r row) {
		if held >= maxHeldBytes {
			found.unread = append(found.unread, r.id)
			return
		}
		if !b.needsWork(&r) {
			return
		}
		if len(r.stored) > maxSourceBytes {
			b.skip(r, errTooLong)
			return
		}
		r.stored = slices.Clone(r.stored)
		held += len(r.stored) + len(r.text)
		if r.state == emptied {
			found.toClear = append(found.toClear, r)
			return
		}
		r.shortened = len(r.text) > maxTextBytes
		r.text = provider.Cut(r.text, maxTextBytes)
		found.toEmbed = append(found.toEmbed, r)
	})
	if err != nil || len(found.toEmbed) == 0 {
		return found, err
	}
	// This also proves, before the provider is paid, that its answer can be stored.
	return found, b.declare(ctx)
}

func (b *batch) needsWork(r *row) bool {
	if !r.state.isOutOfDate() {
		return false
	}
	if b.spare == nil {
		return true
	}
	return !b.spare(r)
}

func (b *batch) work(ctx context.Context, found reading) error {
	noVectors := make([][]float32, len(found.toClear))
	if err := b.write(ctx, found.toClear, noVectors); err != nil {
		return err
	}
	return b.embed(ctx, found.toEmbed, false)
}

func (b *batch) embed(ctx context.Context, rows []row, providerWorks bool) error {
	texts := make([]string, len(rows))
	for i, r := range rows {
		texts[i] = r.text
	}
	for len(rows) > 0 {
		vectors, tried, err := b.ask(ctx, texts, rows[0].waited)
		switch {
		case err == nil:
			err = b.write(ctx, rows[:tried], vectors)
		case len(vectors) == tried:
			err = b.keepUsable(ctx, rows[:tried], vectors, err, providerWorks)
		default:
			err = b.isolate(ctx, rows[:tried], err, providerWorks)
		}
		if err != nil {
			return err
		}
		rows = rows[tried:]
		texts = texts[tried:]
	}
	return nil
}

// keepUsable stores the good vectors of an answer that has a flaw, so that only the other texts are paid for again.
func (b *batch) keepUsable(ctx context.Context, rows []row, vectors [][]float32, flaw error, providerWorks bool) error {
	var good, bad []row
	var usable [][]float32
	for i, vector := range vectors {
		if b.model.Check([][]float32{vector}, 1) != nil {
			bad = append(bad, rows[i])
			continue
		}
		good = append(good, rows[i])
		usable = append(usable, vector)
	}
	if err := b.write(ctx, good, usable); err != nil {
		return err
	}
	return b.isolate(ctx, bad, flaw, providerWorks)
}

// isolate halves a request that failed until it has found the texts at fault, so that one row cannot
// hold up the rest. A text is blamed only if it fails right after the provider has taken another.
func (b *batch) isolate(ctx context.Context, rows []row, failure error, providerWorks bool) error {
	if overLimit, ok := errors.AsType[overLimitError](failure); ok {
		rows[0].waited = overLimit.waited
		return b.embedShorter(ctx, rows[0], failure)
	}
	code := fault.AsError(failure).Code
	if ctx.Err() != nil || code == fault.RateLimited {
		return failure
	}
	if !providerWorks || code != fault.InvalidArgument {
		if _, _, err := b.ask(ctx, []string{probeText}, 0); err != nil {
			return err
		}
	}
	isBlamed := len(rows) == 1 && providerWorks
	if isBlamed && code == fault.InvalidArgument {
		return b.embedShorter(ctx, rows[0], failure)
	}
	if isBlamed {
		b.skip(rows[0], failure)
		return nil
	}
	for half := range slices.Chunk(rows, (len(rows)+1)/2) {
		if err := b.embed(ctx, half, true); err != nil {
			return err
		}
	}
	return nil
}

// embedShorter tries the start of a text that was refused. One that is short already is skipped.
func (b *batch) embedShorter(ctx context.Context, r row, refusal error) error {
	shorter, canShorten := provider.Shorten(r.text)
	if !canShorten {
		b.skip(r, refusal)
		return nil
	}
	r.text = shorter
	r.shortened = true
	return b.embed(ctx, []row{r}, true)
}

// write stores each row's vector or, where that is nil, clears it.
func (b *batch) write(ctx context.Context, rows []row, vectors [][]float32) error {
	if len(rows) == 0 {
		return nil
	}
	updates := make([]mongodb.Update, len(rows))
	for i, r := range rows {
		updates[i] = b.update(r, vectors[i])
	}
	updated, err := b.apply(ctx, updates)
	if err != nil {
		return err
	}
	for i, r := range rows {
		switch {
		case slices.Contains(updated.Rejected, i):
			b.skip(r, errRejected)
		case r.shortened:
			b.outcome.Shortened = append(b.outcome.Shortened, r.id)
		}
	}
	b.outcome.Written += updated.Matched
	b.outcome.Overtaken += len(updates) - updated.Matched - len(updated.Rejected)
	return nil
}

// apply tries again after a failure, since an update is safe to repeat and its vector costs money.
func (b *batch) apply(ctx context.Context, updates []mongodb.Update) (mongodb.Updated, error) {
	for tries := 1; ; tries++ {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
		updated, err := b.writer.Update(attempt, b.class.Name, updates)
		cancel()
		if err == nil || tries == maxWriteTries {
			return updated, err
		}
		if ctxtime.Sleep(ctx, time.Duration(tries)*shortPause) != nil {
			return updated, err
		}
	}
}
