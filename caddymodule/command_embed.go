package caddymodule

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/embedding"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tokens"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

// maxRowsNamed is how many of a column's shortened rows are listed, and how many skipped ones.
const maxRowsNamed = 20

func embedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "embed",
		Short: "Fills in missing and stale vectors",
		Long: `Embeds each row whose vector is missing, or was made from other text or by another model.
It is safe to run beside the app. If it is stopped, run it again: it goes on where it left off.`,
	}
	var fill embedding.FillOptions
	cmd.Flags().StringVar(&fill.Class, "class", "", "Only this class")
	cmd.Flags().BoolVar(&fill.DryRun, "dry-run", false, "Count the work, and neither call the provider nor write")
	cmd.Flags().BoolVar(&fill.Overwrite, "overwrite", false, "Also replace vectors that the app wrote itself")
	return onEndpoint(cmd, func(ctx context.Context, e *endpoint.Endpoint) error {
		return e.Jobs.Fill(ctx, fill, &embedPrinter{out: cmd.OutOrStdout(), dryRun: fill.DryRun})
	})
}

// embedPrinter is the [embedding.Progress] that a person reads.
type embedPrinter struct {
	out    io.Writer
	dryRun bool
	bar    *progressbar.ProgressBar
}

func (p *embedPrinter) Opened(name string, model retrieval.Model, exposure string) {
	fmt.Fprintf(p.out, "%s, by %s\n", name, model)
	if exposure != "" {
		fmt.Fprintf(p.out, "  Warning: %s.\n", exposure)
	}
}

func (p *embedPrinter) Surveyed(survey embedding.Survey) {
	p.printCounts("Found", []rowCount{
		{survey.Current, "up to date"},
		{survey.Missing, "without a vector"},
		{survey.Edited, "edited"},
		{survey.OtherModel, "of another model"},
		{survey.Emptied, "emptied"},
		{survey.Blank, "without text"},
		{survey.Foreign, "written by the app (--overwrite replaces them)"},
	})
	if p.dryRun {
		estimate := tokens.In(survey.TextBytes)
		fmt.Fprintf(p.out, "  Would update %d rows, for about %d tokens\n", len(survey.OutOfDate), estimate)
	}
}

func (p *embedPrinter) Refreshing(rows int) {
	p.bar = progressbar.NewOptions(rows,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(isTerminal(os.Stderr)),
		progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond),
	)
}

func (p *embedPrinter) Advanced(rows int) {
	_ = p.bar.Add(rows) // A bar that cannot be drawn is no reason to stop.
}

func (p *embedPrinter) Throttled() {
	_ = p.bar.Clear()
	fmt.Fprintln(p.out, "  The provider is limiting requests, so this takes longer. Each answer is saved as it comes.")
}

func (p *embedPrinter) Refreshed(total embedding.Outcome) {
	_ = p.bar.Clear()
	p.printCounts("Done", []rowCount{
		{total.Written, "written"},
		{len(total.Shortened), "of them shortened"},
		{total.Overtaken, "changed meanwhile (run again)"},
		{len(total.Skipped), "skipped"},
	})
	for _, id := range total.Shortened[:min(len(total.Shortened), maxRowsNamed)] {
		fmt.Fprintf(p.out, "  Shortened %s: the model took only the start of its text\n", names.Quote(id))
	}
	for _, skip := range total.Skipped[:min(len(total.Skipped), maxRowsNamed)] {
		fmt.Fprintf(p.out, "  Skipped %s: %v\n", names.Quote(skip.ID), skip.Cause)
	}
}

func (p *embedPrinter) Spent(usage retrieval.Usage, took time.Duration) {
	price := ""
	if usage.CostUSD > 0 {
		price = fmt.Sprintf(", $%.4f", usage.CostUSD)
	}
	took = took.Round(100 * time.Millisecond)
	fmt.Fprintf(p.out, "Cost: %d provider calls, %d tokens%s, in %s\n", usage.Calls, usage.Tokens, price, took)
}

type rowCount struct {
	rows  int
	label string
}

func (p *embedPrinter) printCounts(heading string, counts []rowCount) {
	var parts []string
	for _, count := range counts {
		if count.rows > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count.rows, count.label))
		}
	}
	if parts == nil {
		parts = []string{"no rows"}
	}
	fmt.Fprintf(p.out, "  %s: %s\n", heading, strings.Join(parts, ", "))
}
