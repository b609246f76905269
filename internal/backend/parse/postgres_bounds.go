package parse

import (
	"math"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/bounds"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxPostgresPointers keeps the pointers that stand for one condition's ids within maxListBytes.
	maxPostgresPointers = 50_000
	// maxPatternIDs bounds the ids that one pattern looks for.
	maxPatternIDs = 20
)

// postgresDialect is what [adapter] can rewrite for Parse Server's PostgreSQL adapter.
type postgresDialect struct{}

// jsonPattern is a Value of $regex that is matched against the JSON text of a place inside an Object.
type jsonPattern string

func isJSONPattern(c security.Condition) bool {
	if c.Op != security.Matches {
		return false
	}
	_, ok := c.Values[0].(jsonPattern)
	return ok
}

// Takes implements [bounds.Dialect].
func (postgresDialect) Takes(c security.Condition) bool {
	return len(c.Path.Inside) < 2 && isAdaptable(c)
}

func isAdaptable(c security.Condition) bool {
	// PostgreSQL finds a single value at position 0 of itself, and no key that is a number.
	hasNumber := slices.ContainsFunc(c.Path.Inside, names.IsPosition)
	if !bounds.IsSpellable(c) || !bounds.HasPlainKeys(c.Path) || hasNumber {
		return false
	}
	_, err := adapter{}.adapt(c)
	return err == nil
}

// Enclose implements [bounds.Dialect].
func (postgresDialect) Enclose(c security.Condition) bounds.Bounds {
	isArray := c.Path.Field.Type == security.TypeArray
	isInObject := len(c.Path.Inside) > 0 && !isArray && bounds.HasPlainKeys(c.Path)
	var enclosed bounds.Bounds
	ok := false
	switch {
	case isArray && len(c.Path.Inside) == 0:
		enclosed, ok = onArrayColumn(c)
	case isInObject:
		enclosed, ok = insideObject(c)
	}
	if !ok {
		return bounds.Unknown(c, security.Path{Field: c.Path.Field})
	}
	return enclosed
}

// onArrayColumn lists each value as it is stored. The adapter cannot look inside a member, so a bare id
// is listed as a pointer to each class that the schema has.
func onArrayColumn(c security.Condition) (bounds.Bounds, bool) {
	if c.Op == security.Size {
		return emptiness(c)
	}
	if c.Op != security.Equal && c.Op != security.In && c.Op != security.ContainedBy {
		return bounds.Bounds{}, false
	}
	values := bounds.Sort(c.Values)
	spelled, fits := values.Spelled(maxPostgresPointers)
	findsPlainObjects := slices.ContainsFunc(values.IDs, func(id security.Reference) bool { return id.Plain })
	if !fits || findsPlainObjects || values.Periods != nil || values.Wholes != nil {
		return bounds.Bounds{}, false
	}
	if c.Op == security.Equal {
		c.Op = security.In
	}
	c.Values = spelled
	if c.Op == security.ContainedBy && len(spelled) > len(values.Plain) {
		// To PostgreSQL, an object is contained in one that has more keys.
		return bounds.Partly(compare(c.Path, c.Op, values.Plain...), c), isAdaptable(c)
	}
	return bounds.Exactly(c), isAdaptable(c)
}

// emptiness spells the tests of length that only ask whether a list is empty.
func emptiness(c security.Condition) (bounds.Bounds, bool) {
	isSet := compare(c.Path, security.Exists, true)
	hasNoMember := compare(c.Path, security.ContainedBy)
	least, most := c.Values[0], c.Values[1]
	switch {
	case least == 0.0 && most == 0.0:
		return bounds.Exactly(security.And(isSet, hasNoMember)), true
	case least == 1.0 && most == math.Inf(1):
		return bounds.Exactly(security.And(isSet, security.Not(hasNoMember))), true
	}
	return bounds.Exactly(isSet), least == 0.0 && most == math.Inf(1)
}

// insideObject bounds a condition on a place inside an Object. The adapter's path does not pass through
// a list, so a row that has one on the way is in doubt.
func insideObject(c security.Condition) (bounds.Bounds, bool) {
	doubtful := bounds.Nothing
	if c.Op == security.Equal || c.Op == security.In {
		values := bounds.Sort(c.Values)
		if values.Periods != nil || values.Wholes != nil {
			return bounds.Bounds{}, false
		}
		c.Op = security.In
		c.Values, _ = values.Spelled(0)
		doubtful = holdsPointerByID(c.Path, values)
	}
	if !isAdaptable(c) {
		return bounds.Bounds{}, false
	}
	var lists []security.Filter
	for depth := 1; depth < len(c.Path.Inside); depth++ {
		onTheWay := security.Path{Field: c.Path.Field, Inside: c.Path.Inside[:depth]}
		lists = append(lists, compare(onTheWay, security.Matches, jsonPattern(`^\[`)))
	}
	throughList := security.Or(lists...)
	return bounds.Partly(security.And(c, security.Not(throughList)), security.Or(doubtful, throughList)), true
}

// holdsPointerByID matches at least the rows that have one of the bare ids in an object at the path.
// As on MongoDB, each concealed pointer is in doubt whatever its id.
func holdsPointerByID(path security.Path, values bounds.Values) security.Filter {
	if values.IDs == nil {
		return bounds.Nothing
	}
	words := slices.Clone(values.Classes().Concealed)
	for _, reference := range values.IDs {
		words = append(words, reference.ID)
	}
	pattern := `"objectId": `
	needsEscapes := slices.ContainsFunc(words, func(word string) bool { return !names.IsName(word) })
	if len(values.IDs) <= maxPatternIDs && !needsEscapes {
		pattern = `"(objectId|className)": "(` + strings.Join(words, "|") + `)"`
	}
	return compare(path, security.Matches, jsonPattern(pattern))
}
