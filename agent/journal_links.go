package agent

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// addLinks notes the ids that an operation on a Relation adds and removes. The last word on each counts.
func addLinks(field *journal.Field, operation gjson.Result) {
	for _, part := range operation.Get("ops").Array() {
		addLinks(field, part)
	}
	for _, target := range operation.Get("objects.#.objectId").Array() {
		field.Linked = withoutID(field.Linked, target.Str)
		field.Unlinked = withoutID(field.Unlinked, target.Str)
		if operation.Get("__op").Str == "AddRelation" {
			field.Linked = append(field.Linked, target.Str)
		} else {
			field.Unlinked = append(field.Unlinked, target.Str)
		}
	}
}

func withoutID(ids []string, id string) []string {
	return slices.DeleteFunc(ids, func(other string) bool { return other == id })
}

// A link is one member of a Relation.
type link struct{ column, member string }

// keepRealLinks drops the links that a row has already and the unlinks that it lacks, which an undo
// must not reverse.
func (p *planner) keepRealLinks(ctx context.Context, entries []journal.Entry) error {
	owners := map[link][]string{}
	for _, entry := range entries {
		for _, field := range entry.Fields {
			for _, member := range slices.Concat(field.Linked, field.Unlinked) {
				at := link{field.Name, member}
				owners[at] = append(owners[at], entry.ID)
			}
		}
	}
	for at, ids := range owners {
		holders, err := p.holdersOf(ctx, at, ids)
		if err != nil && !isRowsFault(err) {
			return err
		}
		for _, entry := range entries {
			i := slices.IndexFunc(entry.Fields, func(field journal.Field) bool { return field.Name == at.column })
			switch {
			case i < 0:
			case err != nil:
				entry.Fields[i].IsUnread = true
			case slices.Contains(holders, entry.ID):
				entry.Fields[i].Linked = withoutID(entry.Fields[i].Linked, at.member)
			default:
				entry.Fields[i].Unlinked = withoutID(entry.Fields[i].Unlinked, at.member)
			}
		}
	}
	return nil
}

// holdersOf returns those of the rows that have the link.
func (p *planner) holdersOf(ctx context.Context, at link, ids []string) ([]string, error) {
	view, err := p.view.Access().WithoutCanonicalFilters().View(p.view.Class(), security.Find)
	if err != nil {
		return nil, err
	}
	// What an undo reverses would show the members of a Relation that the caller cannot read.
	column, err := view.Column(at.column)
	if err != nil {
		return nil, err
	}
	hasLink := security.Condition{
		Path:   security.Path{Field: column},
		Op:     security.Equal,
		Values: []security.Value{security.Pointer{Class: column.TargetClass, ID: at.member}},
	}
	var holders []string
	err = p.call.findIDs(ctx, view, security.And(security.IDs(ids...), hasLink), len(ids), func(row security.Row) bool {
		holders = append(holders, row.ID())
		return true
	})
	return holders, err
}
