package parse

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// clause is an object in Parse's query language, whose keys are field names and operators.
type clause map[string]any

// where renders a query's filter together with its View's narrowing.
func (r Reader) where(ctx context.Context, q security.Query) (clause, error) {
	if err := q.View.CheckAsClient(); err != nil {
		return nil, err
	}
	byCreation := slices.ContainsFunc(q.Order, func(key security.Sort) bool { return key.Path.Field.Name == "createdAt" })
	writer := renderer{reader: r, class: q.View.Class(), byCreation: byCreation}
	filter := security.And(q.Where, q.View.Narrowing())
	database := r.client.database.Load()
	if database == mongoDatabase {
		return writer.render(ctx, filter)
	}
	adapted, unsupported := forPostgres(q)
	if database == unknownDatabase {
		where, err := writer.render(ctx, filter)
		if err != nil || unsupported == nil && reflect.DeepEqual(adapted, filter) {
			return where, err
		}
		if postgres, err := r.onPostgres(ctx, q.View, where); !postgres {
			return where, err
		}
	}
	if unsupported != nil {
		return nil, unsupported
	}
	return writer.render(ctx, adapted)
}

// renderer writes the filter of one class.
type renderer struct {
	reader Reader
	class  string
	// byCreation marks a query sorted by createdAt. Parse then pages a $relatedTo's join table
	// before it applies any other filter, which gives the wrong rows.
	byCreation bool
	// negated marks the inside of a $nor, where Parse does not resolve Relation columns.
	negated bool
}

func (r renderer) render(ctx context.Context, filter security.Filter) (clause, error) {
	switch node := filter.(type) {
	case nil:
		return clause{}, nil
	case security.All:
		parts, err := r.each(ctx, node)
		return conjoin(parts), err
	case security.Any:
		if len(node) == 0 {
			return nothing(), nil
		}
		parts, err := r.each(ctx, node)
		return clause{"$or": parts}, err
	case security.None:
		r.negated = true
		parts, err := r.each(ctx, node)
		return clause{"$nor": parts}, err
	case security.Condition:
		return r.onPath(node.Path, constraint(node)), nil
	case security.Geo:
		return clause{node.Field.Name: geoConstraint(node)}, nil
	case security.Text:
		return clause{node.Field.Name: textConstraint(node)}, nil
	case security.SubQuery:
		return r.subQuery(ctx, node)
	case security.RelatedTo:
		return r.relatedTo(ctx, node)
	}
	return nil, fmt.Errorf("a %T cannot be sent to Parse Server", filter)
}

func (r renderer) each(ctx context.Context, filters []security.Filter) ([]clause, error) {
	parts := make([]clause, len(filters))
	for i, filter := range filters {
		var err error
		if parts[i], err = r.render(ctx, filter); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// conjoin merges clauses into one object where that is safe, since triggers expect it. Elsewhere
// it keeps them apart: Parse skips the siblings of some operators and overwrites those of others.
func conjoin(parts []clause) clause {
	parts = slices.DeleteFunc(parts, func(part clause) bool { return len(part) == 0 })
	merged := clause{}
	for _, part := range parts {
		for key, value := range part {
			operators, _ := value.(clause)
			_, taken := merged[key]
			if len(parts) > 1 && (taken || strings.HasPrefix(key, "$") || operators["$containedBy"] != nil) {
				return clause{"$and": parts}
			}
		}
		maps.Copy(merged, part)
	}
	return merged
}

func nothing() clause { return clause{"objectId": clause{"$in": []string{}}} }

func (r renderer) onPath(path security.Path, constraint any) clause {
	rendered := clause{path.String(): constraint}
	if path.Field.Type == security.TypeRelation && r.negated {
		return r.apart(rendered)
	}
	return rendered
}

// apart has Parse evaluate a clause in a query of its own.
func (r renderer) apart(where clause) clause {
	return clause{"objectId": clause{"$select": selection{subQuery{r.class, where}, "objectId"}}}
}

type subQuery struct {
	ClassName string `json:"className"`
	Where     clause `json:"where"`
}

type selection struct {
	Query subQuery `json:"query"`
	Key   string   `json:"key"`
}

func (r renderer) subQuery(ctx context.Context, node security.SubQuery) (clause, error) {
	where, err := r.reader.where(ctx, security.Query{View: node.View, Where: node.Where})
	if err != nil {
		return nil, err
	}
	query := subQuery{node.View.Class(), where}
	var operators clause
	switch {
	case node.Key == nil && node.Negated:
		operators = clause{"$notInQuery": query}
	case node.Key == nil:
		operators = clause{"$inQuery": query}
	case node.Negated:
		operators = clause{"$dontSelect": selection{query, node.Key.String()}}
	default:
		operators = clause{"$select": selection{query, node.Key.String()}}
	}
	return r.onPath(node.Path, operators), nil
}

// relatedTo reads the owner under its own View first, since $relatedTo takes no filter.
func (r renderer) relatedTo(ctx context.Context, node security.RelatedTo) (clause, error) {
	_, found, err := r.reader.get(ctx, node.Owner, node.OwnerID, url.Values{})
	if err != nil || !found {
		return nothing(), err
	}
	related := clause{"$relatedTo": clause{"object": newPointer(node.Owner.Class(), node.OwnerID), "key": node.Field.Name}}
	if r.byCreation {
		return r.apart(related), nil
	}
	return related, nil
}
