package inspect

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
)

// checkParseVersion says what does not work on a release outside the tested range.
func (c *checker) checkParseVersion(ctx context.Context) {
	if !c.parseWorks || !c.backend.Parse.HasMasterKey() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	version, err := c.backend.Parse.Version(ctx)
	const cost = "Its find triggers cannot be detected, so every class is read through Parse Server, " +
		"totals stop at max_scan_rows, and scope user and scope role are refused, except under reads direct."
	switch {
	case err != nil:
		c.unanswered("Parse Server's version cannot be read", err)
	case version.TooOld():
		c.warn("Upgrade to Parse Server "+parse.TestedVersions()+".",
			"Parse Server %s is older than %s, and is not supported. %s", version, parse.OldestTested(), cost)
	case !version.Tested():
		c.warn("Upgrade parse_mcp, or run Parse Server "+parse.TestedVersions()+".",
			"This release of Parse Server has not been tested. %s", cost)
	}
}

// checkPipelines warns of a database that answers, but cannot run our pipelines.
func (c *checker) checkPipelines(ctx context.Context) {
	if !c.sameApp {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	runs, err := c.backend.Mongo.RunsPipelines(ctx)
	switch {
	case err != nil:
		c.unanswered("A trial pipeline did not run", err)
	case !runs:
		c.warn("Upgrade to MongoDB 5.0 or later, or leave mongo_uri out.",
			"The database refuses some of our pipelines, as MongoDB 4.4 and Amazon DocumentDB do. "+
				"There aggregate fails, and the grouping tools read every row, up to max_scan_rows.")
	}
}
