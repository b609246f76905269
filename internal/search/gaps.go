package search

import (
	"context"
	"fmt"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
)

const (
	// maxGaps is how many of the rows that an index lacks are put to MongoDB, gapBatch at a time.
	maxGaps  = 5000
	gapBatch = 500
)

const notAllIndexed = "Some rows that you can read are too long or too many for this server's search index, so " +
	"matches in them may be missing. query_class reads every row. The operator can set or raise max_rows."

// gapCheck finds out whether an embedded index lacks rows that the caller can read. Nobody else
// may learn of those.
type gapCheck struct {
	mongo *mongodb.Client
	rows  mongodb.Matching
	given *given // or nil
	// find asks the index for up to n gaps.
	find func(among index.Selection, n int) index.Gaps
}

// notice returns what the caller must be told, if anything. A class that is larger than max_rows
// through no user's doing is an error.
func (c gapCheck) notice(ctx context.Context, among index.Selection) (string, error) {
	if c.given != nil {
		return noticeIf(c.lacksGivenRows(ctx, among))
	}
	gaps := c.find(among, maxGaps)
	lacksRows, err := c.lacksRows(ctx, gaps)
	if lacksRows && gaps.IsTooLarge {
		return "", tooLarge(c.rows.View.Class())
	}
	return noticeIf(lacksRows, err)
}

func noticeIf(lacksRows bool, err error) (string, error) {
	if err != nil || !lacksRows {
		return "", err
	}
	return notAllIndexed, nil
}

func (c gapCheck) lacksRows(ctx context.Context, gaps index.Gaps) (bool, error) {
	if gaps.HasMore {
		return true, nil
	}
	for batch := range slices.Chunk(gaps.Rows, gapBatch) {
		readable, err := c.mongo.IDs(ctx, c.rows.Among(gapIDs(batch)), 1)
		if err != nil || len(readable) > 0 {
			return len(readable) > 0, err
		}
	}
	return false, nil
}

// lacksGivenRows counts a row that Parse Server gives, and a cut column that it gives as it is stored.
func (c gapCheck) lacksGivenRows(ctx context.Context, among index.Selection) (bool, error) {
	g := c.given
	gaps := c.find(among, g.limit)
	if gaps.HasMore {
		if err := g.scan(ctx, g.limit); err != nil || !g.isWhole {
			return true, err
		}
		gaps = c.find(index.Only(g.ids()), g.limit)
	}
	isGiven := func(gap index.Gap) bool {
		isUnchanged := func(column string) bool { return g.has(gap.ID, column) }
		return gap.Cut == nil && g.has(gap.ID) || slices.ContainsFunc(gap.Cut, isUnchanged)
	}
	for batch := range slices.Chunk(gaps.Rows, givenBatch) {
		if err := g.ask(ctx, gapIDs(batch)); err != nil {
			return false, err
		}
		if slices.ContainsFunc(batch, isGiven) {
			return true, nil
		}
	}
	return gaps.HasMore, nil
}

func gapIDs(gaps []index.Gap) []string {
	ids := make([]string, len(gaps))
	for i, gap := range gaps {
		ids[i] = gap.ID
	}
	return ids
}

func tooLarge(class string) error {
	cause := fmt.Errorf("class %s has more rows to index than max_rows: raise max_rows, or use Atlas", class)
	refusal := fault.SearchIndex.Outage(cause)
	refusal.Message = "Class " + class + " is too large for this server's search index. " +
		"The operator can raise max_rows."
	return refusal
}
