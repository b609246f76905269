// Package demand says what a filter asks of the app's database, so that its read can take the right turn.
package demand

import (
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/regexcost"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// longList is how many values it takes to be slow when each is compared with each member of a stored list.
const longList = 1000

// Of describes a read with a caller's filter, from MongoDB if direct and otherwise through Parse Server.
func Of(where security.Filter, direct bool) load.Query {
	var s survey
	s.add(where)
	unbroken := s.patterns.IsSlow() || s.patterns.Err() != nil || s.comparedWithLists > longList
	return load.Query{
		ByID:      listsIDs(where) && !s.searchesElsewhere && !unbroken,
		Stoppable: direct,
		Unbroken:  unbroken,
	}
}

// listsIDs reports whether only rows whose ids the filter names can match.
func listsIDs(filter security.Filter) bool {
	switch node := filter.(type) {
	case security.All:
		for _, member := range node {
			if listsIDs(member) {
				return true
			}
		}
	case security.Condition:
		return node.Path.Field.Name == "objectId" && (node.Op == security.Equal || node.Op == security.In)
	}
	return false
}

type survey struct {
	patterns          regexcost.Budget
	comparedWithLists int
	// searchesElsewhere is set by what takes a query or an index of its own.
	searchesElsewhere bool
}

func (s *survey) add(filters ...security.Filter) {
	for _, filter := range filters {
		switch node := filter.(type) {
		case security.All:
			s.add(node...)
		case security.Any:
			s.add(node...)
		case security.None:
			s.add(node...)
		case security.Condition:
			s.addCondition(node)
		case security.SubQuery:
			s.searchesElsewhere = true
			s.add(node.Where)
		case security.RelatedTo, security.Text, security.Geo:
			s.searchesElsewhere = true
		}
	}
}

func (s *survey) addCondition(c security.Condition) {
	if c.Path.Field.Type == security.TypeRelation {
		s.searchesElsewhere = true
	}
	if c.Path.Nested() {
		s.comparedWithLists += len(c.Values)
	}
	if len(c.Values) != 1 {
		return
	}
	switch value := c.Values[0].(type) {
	case security.Regex:
		// The budget keeps its error.
		_ = s.patterns.Spend(value.Pattern, value.Options)
	case security.Member:
		s.add(value.Where)
	}
}
