package pipeline

import (
	"github.com/parse-mcp/caddy-parse-mcp/internal/regexcost"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// stepsPerStart is the work of a pattern for each way to share out a text among its open-ended repeats,
// by their number. It is far below the worst case, which needs a text that is made for it.
var stepsPerStart = map[int]float64{2: 0.05, 3: 0.002}

const (
	// usualStepsPerCharacter is the most that an ordinary pattern takes for each of its own, at one position.
	usualStepsPerCharacter = 4
	// patternStepsPerStep is how many steps of a pattern take as long as one of an expression.
	patternStepsPerStep = 3
)

// patternWork returns the work of matching a pattern with a text.
func patternWork(pattern, options string, text amount) amount {
	source, flags := readRegex(pattern, options)
	work := total(fixed(stepsPerFunction), text.scaled(stepsPerByte*float64(1+len(source)/leastMemberBytes)))
	growth := regexcost.GrowthOf(source, flags)
	// Short counted repeats multiply the steps at each position, which the length alone does not show.
	excess := max(1, growth.Steps/float64(usualStepsPerCharacter*(1+len(source))))
	if excess > 1 {
		work = total(work, text.scaled(growth.Steps/patternStepsPerStep))
	}
	degree := growth.Degree
	if degree < 2 {
		return work
	}
	starts := fixed(excess * stepsPerStart[min(degree, 3)])
	for range degree {
		starts = starts.times(text)
	}
	return total(work, starts)
}

// spendPatterns charges those of filters that the View has parsed, each within a budget of its own.
func (c *compiler) spendPatterns(filters ...security.Filter) {
	for _, filter := range filters {
		switch node := filter.(type) {
		case security.All:
			c.spendPatterns(node...)
		case security.Any:
			c.spendPatterns(node...)
		case security.None:
			c.spendPatterns(node...)
		case security.SubQuery:
			c.spendPatterns(node.Where)
		case security.Condition:
			for _, value := range node.Values {
				switch operand := value.(type) {
				case security.Regex:
					c.spendPattern(operand.Pattern, operand.Options)
				case security.Member:
					c.spendPatterns(operand.Where)
				}
			}
		}
	}
}

// spendPattern leaves a refusal in the budget, where [compile] finds it.
func (c *compiler) spendPattern(source, options string) { _ = c.patterns.Spend(source, options) }
