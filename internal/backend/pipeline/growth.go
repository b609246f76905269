package pipeline

import (
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A few bytes of a pipeline can compile to many thousands, so the parts that grow count as the call's memory.

// What each part takes, compiled and then encoded.
const (
	// segmentBytes is for a key of a path, below what the schema knows.
	segmentBytes = 8 << 10
	// setBytes is for an argument of an operator over sets.
	setBytes = 16 << 10
	// testBytes is for a constant that becomes a test of its own, and termBytes for any other.
	testBytes = 2 << 10
	termBytes = 300
	// costBytes is for the estimate of an expression.
	costBytes = 1 << 10
	// constantCopies is how often a constant's text is written out.
	constantCopies = 4
)

// grow counts bytes that are about to be built. Once it fails it always does, so a part that cannot return the
// error only has to stop building.
func (c *compiler) grow(bytes int) error {
	if c.overgrown == nil {
		c.overgrown = c.ctx.Err()
	}
	if c.overgrown == nil {
		c.overgrown = load.Keep(c.ctx, load.Pipeline, bytes)
	}
	return c.overgrown
}

// growByMeaning counts the tests that a constant needs beside a list of values.
func (c *compiler) growByMeaning(m meaning) error {
	tests := len(m.items)
	if m.span != nil && !m.span.IsInstant() {
		tests++
	}
	if tests == 0 {
		return nil
	}
	return c.grow(tests * testBytes)
}

// growByFilter counts a condition that moves ahead of the projection. Each has a filter's limits to itself.
func (c *compiler) growByFilter(filter security.Filter) error {
	tests := 0
	security.ReplaceConditions(filter, func(condition security.Condition) security.Filter {
		tests++
		for _, value := range condition.Values {
			if _, isSpan := value.(security.Span); isSpan {
				tests++
			}
		}
		return condition
	})
	return c.grow(tests * testBytes)
}

// growByConstant counts one use of a constant, of which a variable can have many.
func (c *compiler) growByConstant(constant gjson.Result) error {
	bytes := constantCopies * len(constant.Raw)
	if constant.IsArray() {
		bytes += termBytes * int(constant.Get("#").Num)
	}
	return c.grow(bytes)
}
