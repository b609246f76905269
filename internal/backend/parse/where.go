package parse

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/demand"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// where renders a query's filter together with its View's narrowing, for the database that is
// behind Parse Server.
func (r Reader) where(ctx context.Context, s search, q security.Query) (criteria, error) {
	if err := q.View.CheckAsClient(); err != nil {
		return criteria{}, err
	}
	r.budget = r.subQueryBudget()
	sendable, err := r.withSendableNumbers(ctx, q)
	if err != nil {
		return criteria{}, err
	}
	q.Where = sendable
	writer := newRenderer(r, q)
	tamed := demand.Tame(q.Where)
	filter := security.And(tamed.Where, q.View.Narrowing())
	database := r.client.database.Load()
	if database == mongoDatabase {
		if err := r.refuseLongText(ctx, q.View, tamed); err != nil {
			return criteria{}, err
		}
		return writer.criteria(ctx, filter)
	}
	adapted, unsupported := forPostgres(q)
	if database == unknownDatabase {
		s.where, err = writer.criteria(ctx, filter)
		readAlike := unsupported == nil && reflect.DeepEqual(adapted, filter)
		if err != nil || readAlike {
			return s.where, err
		}
		postgres, err := s.onPostgres(ctx, q.View.Operation())
		if err != nil {
			return criteria{}, err
		}
		if !postgres {
			return s.where, r.refuseLongText(ctx, q.View, tamed)
		}
	}
	if unsupported != nil {
		return criteria{}, unsupported
	}
	return writer.criteria(ctx, adapted)
}

// renderer writes the filter of one class.
type renderer struct {
	reader Reader
	view   *security.View
	// whole is the filter of which it writes the parts.
	whole security.Filter
	// byCreation marks a query sorted by createdAt. Parse then pages a $relatedTo's join table
	// before it applies any other filter, which gives the wrong rows.
	byCreation bool
	// negated marks the inside of a $nor, where Parse does not resolve Relation columns.
	negated bool
}

func newRenderer(reader Reader, q security.Query) renderer {
	isCreation := func(key security.Sort) bool { return key.Path.Field.Name == "createdAt" }
	return renderer{reader: reader, view: q.View, whole: q.Where, byCreation: slices.ContainsFunc(q.Order, isCreation)}
}

// criteria renders a whole filter.
func (r renderer) criteria(ctx context.Context, filter security.Filter) (criteria, error) {
	filter = r.reader.client.withNestedObjectsKept(ctx, filter)
	members, isConjunction := filter.(security.All)
	if !isConjunction && filter != nil {
		members = security.All{filter}
	}
	where := criteria{isPolicy: r.view.Narrowing() != nil, hasPattern: hasPattern(filter)}
	for _, member := range members {
		rendered, err := r.render(ctx, member)
		if err != nil {
			return criteria{}, err
		}
		switch member.(type) {
		case security.Geo, security.Text:
			where.unique = append(where.unique, rendered)
			continue
		}
		if len(rendered) > 0 {
			where.conditions = append(where.conditions, rendered)
		}
		if isPlain(member) {
			where.plain = append(where.plain, forTriggers(member, rendered))
		}
	}
	return where, nil
}

// isPlain reports whether a filter is one condition that Parse Server passes on to its database.
func isPlain(filter security.Filter) bool {
	condition, ok := filter.(security.Condition)
	return ok && condition.Op != security.ContainedBy && condition.Path.Field.Type != security.TypeRelation
}

// forTriggers returns a plain condition in a form to which a beforeFind can add its own. A method such
// as containedIn throws on a bare number. Other values stay as the SDKs send them, for triggers to read.
func forTriggers(filter security.Filter, rendered clause) clause {
	condition, _ := filter.(security.Condition)
	if condition.Op != security.Equal || condition.Values[0] == nil {
		return rendered
	}
	if condition.Path.Field.Type == security.TypeNumber {
		return clause{condition.Path.String(): clause{"$exists": true}}
	}
	return rendered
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
		return r.onPath(ctx, node.Path, constraint(node))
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
		part, err := r.render(ctx, filter)
		if err != nil {
			return nil, err
		}
		parts[i] = part
	}
	return parts, nil
}

func (r renderer) onPath(ctx context.Context, path security.Path, constraint any) (clause, error) {
	rendered := clause{path.String(): constraint}
	if path.Field.Type == security.TypeRelation && (r.negated || r.reader.client.losesNestedRelations(ctx)) {
		return r.apart(ctx, rendered)
	}
	return rendered, nil
}

// relatedTo reads the owner under its own View first, since $relatedTo takes no filter.
func (r renderer) relatedTo(ctx context.Context, node security.RelatedTo) (clause, error) {
	_, found, err := r.reader.get(ctx, node.Owner, node.OwnerID, nil)
	if err != nil || !found {
		return nothing(), err
	}
	owner := newPointer(node.Owner.Class(), node.OwnerID)
	related := clause{"$relatedTo": clause{"object": owner, "key": node.Field.Name}}
	// A beforeFind may set the order.
	if r.byCreation || r.reader.client.Triggers(ctx, r.view.Class()).Before {
		return r.apart(ctx, related)
	}
	return related, nil
}
