package demand

import (
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/regexcost"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Tamed is a caller's filter with patterns that no stored text can keep running in MongoDB.
type Tamed struct {
	// Where matches the same rows as the filter, except perhaps among those of Unjudged.
	Where security.Filter
	// Unjudged, unless nil, matches the rows with a text that is too long for its pattern. If the
	// caller's View has one, the read must end with [Tamed.Refusal].
	Unjudged security.Filter

	paths   []string
	tooLong int
}

// Tame rewrites the patterns on a filter's own class. A sub-query is tamed when it is run.
func Tame(where security.Filter) Tamed {
	if !hasSlowPattern(where) {
		return Tamed{Where: where}
	}
	var t Tamed
	rewritten, long := t.rewrite(where)
	t.Where = rewritten
	if len(long) > 0 {
		t.Unjudged = security.And(plainPart(where), security.Or(long...))
	}
	return t
}

// Refusal is the error for a read that has an unjudged row.
func (t Tamed) Refusal() error {
	return fault.LimitQueryCost.Errorf(fault.InvalidQuery,
		"A row has %d characters or more in %s, which is too long for this $regex. Bound its repeats, as in "+
			`"foo.{0,100}bar", use one pattern for each word under $and, `+
			"or leave such rows out by another condition.", t.tooLong, strings.Join(t.paths, " or "))
}

// Wider returns a filter for at least the rows of the one that was tamed, where another read confirms them.
func (t Tamed) Wider() security.Filter {
	if t.Unjudged == nil {
		return t.Where
	}
	return security.Or(t.Where, t.Unjudged)
}

// rewrite also returns a test for each text that a guard would pass over.
func (t *Tamed) rewrite(where security.Filter) (rewritten security.Filter, long []security.Filter) {
	rewritten = security.ReplaceConditions(where, func(c security.Condition) security.Filter {
		replaced, isLong := t.rewriteCondition(c)
		if isLong != nil {
			long = append(long, isLong)
		}
		return replaced
	})
	return rewritten, long
}

func (t *Tamed) rewriteCondition(c security.Condition) (rewritten, isLong security.Filter) {
	if len(c.Values) != 1 {
		return c, nil
	}
	switch value := c.Values[0].(type) {
	case security.Regex:
		return t.rewritePattern(c, value)
	case security.Member:
		where, long := t.rewrite(value.Where)
		rewritten = withValue(c, security.Member{Where: where, Keyed: value.Keyed})
		if len(long) == 0 {
			return rewritten, nil
		}
		return rewritten, withValue(c, security.Member{Where: security.Or(long...), Keyed: value.Keyed})
	}
	return c, nil
}

func (t *Tamed) rewritePattern(c security.Condition, regex security.Regex) (rewritten, isLong security.Filter) {
	form, differs := regexcost.FormOf(regex.Pattern, regex.Options)
	if !differs || isPolicy(regex) {
		return c, nil
	}
	rewritten = matchingAny(c, form.Patterns, regex.Options)
	if form.TooLong == 0 {
		return rewritten, nil
	}
	if t.tooLong == 0 || form.TooLong < t.tooLong {
		t.tooLong = form.TooLong
	}
	if path := c.Path.String(); !slices.Contains(t.paths, path) {
		t.paths = append(t.paths, path)
	}
	return rewritten, matchingAny(c, form.Unjudged, "")
}

func matchingAny(c security.Condition, patterns []string, options string) security.Filter {
	branches := make([]security.Filter, len(patterns))
	for i, pattern := range patterns {
		branches[i] = withValue(c, security.Regex{Pattern: pattern, Options: options})
	}
	return security.Or(branches...)
}

// isPolicy reports whether a pattern is the operator's. Only those carry more than their text.
func isPolicy(regex security.Regex) bool {
	return regex != security.Regex{Pattern: regex.Pattern, Options: regex.Options}
}

func withValue(c security.Condition, value security.Value) security.Condition {
	c.Values = []security.Value{value}
	return c
}

func hasSlowPattern(where security.Filter) bool {
	var s survey
	s.add(where)
	return s.patterns.IsSlow() || s.patterns.Err() != nil
}

// plainPart returns the conditions that each row of a filter meets, of those that are cheap to ask twice.
func plainPart(where security.Filter) security.Filter {
	switch node := where.(type) {
	case security.All:
		var plain security.Filter
		for _, member := range node {
			plain = security.And(plain, plainPart(member))
		}
		return plain
	case security.Condition, security.Any, security.None:
		var s survey
		s.add(node)
		if !s.searchesElsewhere && !hasSlowPattern(node) {
			return node
		}
	}
	return nil
}
