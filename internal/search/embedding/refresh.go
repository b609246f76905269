package embedding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const (
	readTimeout  = time.Minute
	writeTimeout = 15 * time.Second
	// maxPauses is how often in a row a provider may ask for patience, and maxPause for how long.
	maxPauses = 10
	maxPause  = 5 * time.Minute
	// probeText shows whether a provider fails on every text or only on some.
	probeText = "A short sentence."
)

var (
	errTooLong  = fmt.Errorf("its text is longer than %d bytes", maxTextBytes)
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
	Skipped   []Skip
}

// Skip is a row that cannot be embedded while others can. It is left as it was.
type Skip struct {
	ID    string
	Cause error

	digest string
}

// refresh brings a batch of rows up to date. What it has paid for is written even if it then
// fails, or the context ends.
func (c *Column) refresh(ctx context.Context, ids []string) (Outcome, error) {
	b := batch{Column: c}
	toEmbed, err := b.read(ctx, ids)
	if err == nil && len(toEmbed) > 0 {
		err = b.embed(ctx, toEmbed, false)
	}
	if failed := b.write(ctx); failed != nil {
		err = failed
	}
	return b.outcome, err
}

// A batch collects the updates of one refresh.
type batch struct {
	*Column
	rows    []row
	updates []mongodb.Update
	outcome Outcome
}

func (b *batch) add(r row, vector []float32) {
	b.rows = append(b.rows, r)
	b.updates = append(b.updates, b.update(r, vector))
}

func (b *batch) skip(r row, cause error) {
	b.outcome.Skipped = append(b.outcome.Skipped, Skip{ID: r.id, Cause: fault.Cause(cause), digest: r.digest})
}

// read returns the rows that need the provider, and deals with the rest.
func (b *batch) read(ctx context.Context, ids []string) ([]row, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var toEmbed []row
	err := b.each(ctx, bson.D{{Key: "_id", Value: bson.M{"$in": ids}}}, func(r row) {
		if !b.needsWork(&r) {
			return
		}
		r.stored = slices.Clone(r.stored)
		switch {
		case len(r.text) > maxTextBytes:
			b.skip(r, errTooLong)
		case r.state == emptied:
			b.add(r, nil)
		default:
			toEmbed = append(toEmbed, r)
		}
	})
	if err != nil || len(toEmbed) == 0 {
		return nil, err
	}
	// This also proves, before the provider is paid, that its answer can be stored.
	return toEmbed, b.declare(ctx)
}

func (c *Column) needsWork(r *row) bool {
	if !r.state.isOutOfDate() {
		return false
	}
	return c.spare == nil || !c.spare(r)
}

// embed halves a batch that fails until it has found the texts at fault, so that one row cannot
// hold up the rest. A text is blamed only if it fails right after the provider has taken another.
func (b *batch) embed(ctx context.Context, rows []row, providerWorks bool) error {
	texts := make([]string, len(rows))
	for i, r := range rows {
		texts[i] = r.text
	}
	vectors, err := b.ask(ctx, texts)
	if err == nil {
		for i, r := range rows {
			b.add(r, vectors[i])
		}
		return nil
	}
	code := fault.AsError(err).Code
	if ctx.Err() != nil || code == fault.RateLimited {
		return err
	}
	if !providerWorks || code != fault.InvalidArgument {
		if _, err := b.ask(ctx, []string{probeText}); err != nil {
			return err
		}
	}
	if len(rows) == 1 && providerWorks {
		b.skip(rows[0], err)
		return nil
	}
	for half := range slices.Chunk(rows, (len(rows)+1)/2) {
		if err := b.embed(ctx, half, true); err != nil {
			return err
		}
	}
	return nil
}

// ask waits out a provider's rate limit, and checks the answer, since an embedder can be anyone's.
func (b *batch) ask(ctx context.Context, texts []string) ([][]float32, error) {
	for pauses := 0; ; pauses++ {
		vectors, err := b.embedder.Embed(ctx, retrieval.ForDocument, texts)
		if err == nil {
			return vectors, b.model.Check(vectors, len(texts))
		}
		refusal := fault.AsError(err)
		if refusal.Code != fault.RateLimited || pauses == maxPauses || refusal.RetryAfter > maxPause {
			return nil, err
		}
		if !sleep(ctx, max(refusal.RetryAfter, time.Second)) {
			return nil, ctx.Err()
		}
	}
}

func (b *batch) write(ctx context.Context) error {
	if len(b.updates) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	updated, err := b.writer.Update(ctx, b.class.Name, b.updates)
	if err != nil {
		return err
	}
	for _, i := range updated.Rejected {
		b.skip(b.rows[i], errRejected)
	}
	b.outcome.Written = updated.Matched
	b.outcome.Overtaken = len(b.updates) - updated.Matched - len(updated.Rejected)
	return nil
}

// sleep reports whether the context outlasted it.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
