package inspect

import (
	"context"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/embedding"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxSurveyedRows keeps a check from reading all of a large class.
const maxSurveyedRows = 20_000

const embedFix = "Run caddy parse-mcp embed."

func (c *checker) checkVectors(ctx context.Context) {
	if !c.sameApp {
		return
	}
	for _, view := range c.exposed() {
		before := c.faults
		for _, embed := range view.Policy().Embeds {
			c.checkVectorColumn(ctx, view, embed)
		}
		if view.Policy().Searchable != nil && c.faults == before {
			c.checkSearchable(ctx, view)
		}
	}
}

func (c *checker) checkVectorColumn(ctx context.Context, view *security.View, embed security.Embed) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	class := view.Class()
	columns := embed.Columns(view.Schema())
	column, err := c.endpoint.Jobs.Open(ctx, class, embed)
	if err != nil {
		c.fault("Correct its embed option.", "class %s: embed: %s.", class, explain(err))
		return
	}
	if !hasField(view, columns.Vector) {
		c.warn(embedFix, "class %s has no vectors yet: there is no column %s.", class, columns.Vector)
		return
	}
	protect := fmt.Sprintf(
		`Add %s and %s to every list under protectedFields in its class-level permissions, the one for "*" included.`,
		columns.Vector, columns.Digest)
	if exposure := column.Exposure(); exposure != "" {
		c.warn(protect, "class %s: %s.", class, exposure)
	} else if c.showsToClients(class, columns.Vector) {
		c.warn(protect, "class %s: Parse Server sends the vectors in %s to the app's own clients. "+
			"They are large, and reveal much of their text.", class, columns.Vector)
	}
	if err := c.surveyVectors(ctx, class, column); err != nil {
		c.unanswered("The vectors of "+class+" cannot be read", err)
	}
}

func (c *checker) surveyVectors(ctx context.Context, class string, column *embedding.Column) error {
	_, rows, err := c.backend.Mongo.Survey(ctx, class)
	if err != nil {
		return err
	}
	if rows > maxSurveyedRows {
		c.skip("Counting the stale vectors of %s, which is large. caddy parse-mcp embed --dry-run does that.", class)
		return nil
	}
	survey, err := column.Survey(ctx)
	if err != nil {
		return err
	}
	if stale := len(survey.OutOfDate); stale > 0 {
		c.warn(embedFix, "class %s has %s with no vector, or one of other text or another model.",
			class, count(stale, "row"))
	}
	return nil
}
