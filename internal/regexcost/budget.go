// Package regexcost bounds what the patterns of a caller can cost in PCRE, the backtracking engine
// of MongoDB. It reads a pattern and never runs one.
package regexcost

import (
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// nominalLength stands for the length of a text, so that all costs are one number of steps.
	nominalLength = 16
	// maxSteps admits some 500 words, 80 patterns like a.*b, or 5 like a.*b.*c.
	maxSteps = 100_000
	// maxDegree admits the usual patterns for an e-mail address, like ^\S+@\S+\.\S+$.
	maxDegree = 3
	// slowSteps is more than any plain text of the longest pattern takes.
	slowSteps = 5000
)

// A Budget is what all the patterns of one filter or pipeline may cost together. The zero Budget is unspent.
type Budget struct {
	steps  float64
	isSlow bool
	err    error
}

// Spend adds a pattern with options from "imsx". It refuses one that is too costly, alone or with those
// before it, and then every later one. A malformed pattern is left for the database to refuse.
func (b *Budget) Spend(source, options string) error {
	if b.err == nil {
		b.err = b.add(source, options)
	}
	return b.err
}

// Err returns the refusal of a pattern, if there was one.
func (b *Budget) Err() error { return b.err }

// IsSlow reports whether a long text could keep one of the patterns running for minutes. MongoDB does
// not interrupt a pattern.
func (b *Budget) IsSlow() bool { return b.isSlow }

func (b *Budget) add(source, options string) error {
	p := newParser(source, options)
	tree := p.pattern()
	if p.unsupported != "" {
		return errCostly("A pattern cannot use %s, whose cost has no bound. Write the text out, as in aa|bb, "+
			"or use $in.", p.unsupported)
	}
	var e estimator
	cost := e.whole(tree)
	switch {
	case e.isExponential:
		return errCostly("A pattern repeats a group that can match the same text in several ways, which can take " +
			"very long. Repeat a class, as in [ab]+, or choices that differ, as in (ab|cd)+.")
	case cost.degree > maxDegree:
		return errCostly("A pattern has more than %d open-ended repeats that can share the same text, which can "+
			"take very long. Start it with ^, drop a .* or use one pattern for each word under $and.", maxDegree-1)
	}
	steps := cost.steps + float64(e.visits+p.effort)
	if steps > maxSteps {
		return errCostly("A pattern has too many ways to match the same text, which can take very long. " +
			"Use fewer optional parts and counted groups: a{0,20} for (a?){20}.")
	}
	b.steps += steps
	if b.steps > maxSteps {
		return errCostly("The patterns of this call cost too much together: the bound is some 500 plain words, " +
			"or 80 patterns like a.*b. Use fewer, start them with ^, or use $in.")
	}
	b.isSlow = b.isSlow || cost.isSlow()
	return nil
}

func errCostly(format string, args ...any) error {
	return fault.LimitQueryCost.Errorf(fault.InvalidQuery, format, args...)
}
