package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/embedding"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const (
	// embedBatch is the most that every provider takes in one request.
	embedBatch    = 96
	bytesPerToken = 4
	skipsNamed    = 20
)

// embedRun is one run of "caddy parse-mcp embed".
type embedRun struct {
	class             string
	dryRun, overwrite bool
	out               io.Writer
}

func embedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "embed",
		Short: "Fills in missing and stale vectors",
		Long: `Embeds each row whose vector is missing, or was made from other text or by another model.
It is safe to run beside the app. If it is stopped, run it again: it goes on where it left off.`,
	}
	var run embedRun
	cmd.Flags().StringVar(&run.class, "class", "", "Only this class")
	cmd.Flags().BoolVar(&run.dryRun, "dry-run", false, "Count the work, and neither call the provider nor write")
	cmd.Flags().BoolVar(&run.overwrite, "overwrite", false, "Also replace vectors that the app wrote itself")
	return onEndpoint(cmd, func(ctx context.Context, e *endpoint) error {
		run.out = cmd.OutOrStdout()
		return run.all(ctx, e.vectors.columns)
	})
}

func (r embedRun) all(ctx context.Context, columns []embedding.Config) error {
	var classes []string
	for _, column := range columns {
		classes = append(classes, column.Class)
	}
	switch {
	case len(columns) == 0:
		return errors.New("no class has an embed option, so there is nothing to embed")
	case r.class != "" && !slices.Contains(classes, r.class):
		return fmt.Errorf("class %s has no embed option: choose one of %s", names.Quote(r.class), strings.Join(slices.Compact(classes), ", "))
	}
	ctx, meter := retrieval.Measure(ctx)
	began := time.Now()
	var failures []error
	for _, column := range columns {
		if r.class != "" && r.class != column.Class || ctx.Err() != nil {
			continue
		}
		column.Overwrite = r.overwrite
		if err := r.fill(ctx, column); err != nil {
			failures = append(failures, fmt.Errorf("%s.%s: %w", column.Class, column.Embed.Into, embedding.Cause(err)))
		}
	}
	if !r.dryRun {
		r.printCost(meter.Usage(), time.Since(began))
	}
	if ctx.Err() != nil {
		return errors.New("interrupted: run the command again to go on")
	}
	return errors.Join(failures...)
}

func (r embedRun) fill(ctx context.Context, config embedding.Config) error {
	column, err := embedding.Open(ctx, config)
	if err != nil {
		return err
	}
	fmt.Fprintf(r.out, "%s.%s, by %s\n", config.Class, config.Embed.Into, config.Embedder.Model())
	if exposure := column.Exposure(); exposure != "" {
		fmt.Fprintf(r.out, "  Warning: %s.\n", exposure)
	}
	survey, err := column.Survey(ctx)
	if err != nil {
		return err
	}
	r.printCounts("Found", []labelled{
		{survey.Current, "up to date"}, {survey.Missing, "without a vector"}, {survey.Edited, "edited"}, {survey.OtherModel, "of another model"},
		{survey.Emptied, "emptied"}, {survey.Blank, "without text"}, {survey.Foreign, "written by the app (--overwrite replaces them)"},
	})
	if r.dryRun {
		fmt.Fprintf(r.out, "  Would update %d rows, for about %d tokens\n", len(survey.OutOfDate), (survey.TextBytes+bytesPerToken-1)/bytesPerToken)
		return nil
	}
	if err := column.Declare(ctx); err != nil || len(survey.OutOfDate) == 0 {
		return err
	}
	total, err := refreshAll(ctx, column, survey.OutOfDate)
	r.printCounts("Done", []labelled{{total.Written, "written"}, {total.Overtaken, "changed meanwhile (run again)"}, {len(total.Skipped), "skipped"}})
	for _, skip := range total.Skipped[:min(len(total.Skipped), skipsNamed)] {
		fmt.Fprintf(r.out, "  Skipped %s: %v\n", names.Quote(skip.ID), skip.Cause)
	}
	return err
}

func refreshAll(ctx context.Context, column *embedding.Column, ids []string) (total embedding.Outcome, err error) {
	bar := progressbar.NewOptions(len(ids),
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(100*time.Millisecond))
	// A bar that cannot be drawn is no reason to stop.
	defer func() { _ = bar.Clear() }()
	for batch := range slices.Chunk(ids, embedBatch) {
		outcome, err := column.Refresh(ctx, batch)
		total.Written += outcome.Written
		total.Overtaken += outcome.Overtaken
		total.Skipped = append(total.Skipped, outcome.Skipped...)
		if err != nil {
			return total, err
		}
		_ = bar.Add(len(batch))
	}
	return total, nil
}

type labelled struct {
	rows  int
	label string
}

func (r embedRun) printCounts(heading string, counts []labelled) {
	var parts []string
	for _, count := range counts {
		if count.rows > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count.rows, count.label))
		}
	}
	if parts == nil {
		parts = []string{"no rows"}
	}
	fmt.Fprintf(r.out, "  %s: %s\n", heading, strings.Join(parts, ", "))
}

func (r embedRun) printCost(spent retrieval.Usage, took time.Duration) {
	price := ""
	if spent.CostUSD > 0 {
		price = fmt.Sprintf(", $%.4f", spent.CostUSD)
	}
	fmt.Fprintf(r.out, "Cost: %d provider calls, %d tokens%s, in %s\n", spent.Calls, spent.Tokens, price, took.Round(100*time.Millisecond))
}
