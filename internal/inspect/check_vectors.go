package inspect

import (
	"context"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func (c *checker) checkVectors(ctx context.Context) {
	for _, view := range c.exposed() {
		for _, embed := range view.Policy().Embeds {
			c.checkVectorColumn(ctx, view.Class(), embed)
		}
	}
}

func (c *checker) checkVectorColumn(ctx context.Context, class string, embed security.Embed) {
	const embedFix = "Run caddy parse-mcp embed."
	all, _ := c.whole.View(class, security.Find)
	columns := embed.Columns(all.Schema())
	vector, exists := all.Schema().Field(columns.Vector)
	switch {
	case !exists:
		c.warn(embedFix, "class %s has no vectors yet: there is no column %s.", class, columns.Vector)
		return
	case vector.Type != security.TypeArray:
		c.fault("Name another column with into.", "class %s: embed: %s is a %s, and vectors need an Array.", class, vector.Name, vector.Type)
		return
	}
	if c.showsToClients(class, vector.Name) {
		c.warn(fmt.Sprintf(`Add %q to every list under protectedFields in its class-level permissions, the one for "*" included.`, vector.Name),
			"class %s: Parse Server sends the vectors in %s to the app's own clients. They are large, and reveal much of their text.", class, vector.Name)
	}
	if !c.sameApp {
		return
	}
	var hasText security.Any
	for _, name := range columns.Sources {
		if source, ok := all.Schema().Field(name); ok && source.Type == security.TypeString {
			hasText = append(hasText, security.Condition{Path: security.Path{Field: source}, Op: security.Matches, Values: []security.Value{security.Regex{Pattern: `\S`}}})
		}
	}
	lacksVector := security.Condition{Path: security.Path{Field: vector}, Op: security.Exists, Values: []security.Value{false}}
	rows, err := firstRows(ctx, c.direct(), all, security.And(lacksVector, hasText), 1, "objectId")
	if !c.failed(err, "The vectors of "+class+" cannot be read") && len(rows) > 0 {
		c.warn(embedFix, "class %s has rows with text and no vector in %s, such as %s, which no search finds.", class, vector.Name, rows[0].ID())
	}
}
