package parse

import (
	"maps"
	"slices"
	"strings"
)

// clause is an object in Parse's query language, whose keys are field names and operators.
type clause map[string]any

// criteria is a where, kept as the conditions that must all hold. Methods such as equalTo, with
// which a beforeFind narrows a query, overwrite a condition at the top of the where, but do not
// reach into $and.
type criteria struct {
	conditions []clause
	// plain are the conditions that can be repeated at the top, where triggers look for them.
	plain []clause
	// unique must come once and at the top: geo and text conditions, and before version 5 a Relation's.
	unique []clause
	// isPolicy is set if some condition is the operator's. Those go in $and even where no trigger is
	// known, since one may have been deployed a moment ago.
	isPolicy bool
	// hasPattern is set if a condition holds a $regex or a $text.
	hasPattern bool
}

func (c criteria) and(condition clause) criteria {
	c.conditions = append(slices.Clip(c.conditions), condition)
	return c
}

func (c criteria) isEmpty() bool { return len(c.conditions) == 0 && len(c.unique) == 0 }

// clause returns the where to send to a class with the given triggers.
func (c criteria) clause(triggers Triggers) clause {
	if len(c.conditions) == 0 || !c.isPolicy && !triggers.Any() {
		return conjoin(slices.Concat(c.conditions, c.unique))
	}
	where := clause{}
	if triggers.Any() {
		for _, condition := range c.plain {
			maps.Copy(where, condition)
		}
	}
	nested := slices.Clip(c.conditions)
	top := conjoin(c.unique)
	if top["$and"] != nil {
		nested = append(nested, c.unique...)
	}
	maps.Copy(where, top)
	where["$and"] = nested
	return where
}

// conjoin merges clauses into one object where that is safe. Elsewhere it keeps them apart: Parse
// skips the siblings of some operators and overwrites those of others.
func conjoin(parts []clause) clause {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part clause) bool { return len(part) == 0 })
	if len(parts) == 1 {
		return parts[0]
	}
	merged := clause{}
	for _, part := range parts {
		for key, value := range part {
			operators, _ := value.(clause)
			_, taken := merged[key]
			if taken || strings.HasPrefix(key, "$") || operators["$containedBy"] != nil {
				return clause{"$and": parts}
			}
		}
		maps.Copy(merged, part)
	}
	return merged
}

func nothing() clause { return idIn([]string{}) }

func idIn(ids []string) clause { return clause{"objectId": clause{"$in": ids}} }

func idNotIn(ids []string) clause { return clause{"objectId": clause{"$nin": ids}} }

// idAfter matches the rows that sort after an id. Unlike $gt, it matches imported rows too, whose
// ids are stored as ObjectIds and sort after every string.
func idAfter(id string) clause {
	return clause{"$nor": []clause{{"objectId": clause{"$lte": id}}}}
}
