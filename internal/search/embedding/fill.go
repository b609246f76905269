package embedding

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

// fillBatch is the most that every provider takes in one request.
const fillBatch = 96

// FillOptions adjusts [Jobs.Fill].
type FillOptions struct {
	// Class, if set, is the only one to fill. It is spelled as in the policy.
	Class string
	// DryRun surveys the rows, and neither calls the provider nor writes.
	DryRun bool
	// Overwrite also replaces values that have no companions, which the app wrote itself.
	Overwrite bool
}

// Progress is told how a [Jobs.Fill] goes, in the order of its methods.
type Progress interface {
	// Opened is called for each column that fits the schema, before its rows are read.
	Opened(name string, model retrieval.Model, exposure string)
	Surveyed(Survey)
	// Refreshing is called before the first batch, Advanced after each, and Refreshed after the last.
	// A column with no work has none of them.
	Refreshing(rows int)
	Advanced(rows int)
	Refreshed(Outcome)
	// Throttled is called, between Refreshing and Refreshed, at the first long wait for the provider.
	Throttled()
	// Spent is called once, after the last column, unless this is a dry run.
	Spent(usage retrieval.Usage, took time.Duration)
}

// Fill embeds every row that is out of date. A column that fails does not hold up the rest.
func (j *Jobs) Fill(ctx context.Context, options FillOptions, progress Progress) error {
	jobs, err := j.jobsOf(options.Class)
	if err != nil {
		return err
	}
	ctx, meter := retrieval.Measure(ctx)
	began := time.Now()
	var failures []error
	for _, job := range jobs {
		if ctx.Err() != nil {
			break
		}
		if err := j.fill(ctx, job, options, progress); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", job.name(), fault.Cause(err)))
		}
	}
	if !options.DryRun {
		progress.Spent(meter.Usage(), time.Since(began))
	}
	if ctx.Err() != nil {
		return errors.New("interrupted: run the command again to go on")
	}
	return errors.Join(failures...)
}

func (j job) name() string { return j.class + "." + j.embed.Into }

// jobsOf returns the jobs of a class, or with none named, all. There is at least one.
func (j *Jobs) jobsOf(class string) ([]job, error) {
	if j == nil || len(j.jobs) == 0 {
		return nil, errors.New("no class has an embed option, so there is nothing to embed")
	}
	var chosen []job
	var classes []string
	for _, job := range j.jobs {
		classes = append(classes, job.class)
		if class == "" || class == job.class {
			chosen = append(chosen, job)
		}
	}
	if len(chosen) == 0 {
		choices := strings.Join(slices.Compact(classes), ", ")
		return nil, fmt.Errorf("class %s has no embed option: choose one of %s", names.Quote(class), choices)
	}
	return chosen, nil
}

func (j *Jobs) fill(ctx context.Context, job job, options FillOptions, progress Progress) error {
	column, err := j.Open(ctx, job.class, job.embed)
	if err != nil {
		return err
	}
	column.overwrite = options.Overwrite
	column.throttled = sync.OnceFunc(progress.Throttled)
	progress.Opened(job.name(), column.model, column.Exposure())
	survey, err := column.Survey(ctx)
	if err != nil {
		return err
	}
	progress.Surveyed(survey)
	if options.DryRun {
		return nil
	}
	if err := column.declare(ctx); err != nil {
		return err
	}
	if len(survey.OutOfDate) == 0 {
		return nil
	}
	progress.Refreshing(len(survey.OutOfDate))
	total, err := column.refreshAll(ctx, survey.OutOfDate, progress)
	progress.Refreshed(total)
	return err
}

// refreshAll stops at the first batch that fails, and returns what was done until then.
func (c *Column) refreshAll(ctx context.Context, ids []string, progress Progress) (Outcome, error) {
	var total Outcome
	for batch := range slices.Chunk(ids, fillBatch) {
		outcome, err := c.refresh(ctx, batch, nil)
		total.add(outcome)
		if err != nil {
			return total, err
		}
		progress.Advanced(len(batch))
	}
	return total, nil
}
