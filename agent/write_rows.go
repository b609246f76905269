package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// loadedRow is a row within the caller's view.
type loadedRow struct {
	view *security.View
	id   string
	// stored is for policy to decide on. Only shown may reach a caller or a preview.
	stored security.Row
	shown  json.RawMessage
	// mayBeAltered is set if stored has passed an afterFind.
	mayBeAltered bool
}

// version identifies the row's state. An afterFind may have removed updatedAt.
func (r *loadedRow) version() string {
	return cmp.Or(gjson.Get(string(r.stored), "updatedAt").Raw, string(r.shown))
}

// load reads the row that a change is aimed at. One outside the view answers as a missing one does.
func (c *Call) load(ctx context.Context, class, id string) (*loadedRow, error) {
	if err := checkObjectID(id); err != nil {
		return nil, err
	}
	rows, err := c.locate(ctx, class, []string{id}, nil)
	if err != nil {
		return nil, err
	}
	if rows[id] == nil {
		return nil, errNotFound(class)
	}
	return rows[id], nil
}

func checkObjectID(id string) error {
	if !names.IsObjectID(id) {
		return security.Errorf(security.InvalidArgument, "%s is not an object id.", names.Quote(id))
	}
	return nil
}

func errNotFound(class string) error {
	return security.Errorf(security.ParseError, "Object not found in class %s.", class)
}

// checkTargets refuses pointers to rows that are missing or outside the view, with one answer for both.
func (c *Call) checkTargets(ctx context.Context, targets []security.Pointer) error {
	byClass := idsByClass(targets)
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		rows, err := c.locate(ctx, class, byClass[class], []string{"objectId"})
		if err != nil {
			return err
		}
		for _, id := range byClass[class] {
			if rows[id] == nil {
				return security.Errorf(security.InvalidArgument,
					"A pointer names the row %s of class %s, which was not found.", names.SpellID(id), class)
			}
		}
	}
	return nil
}

func idsByClass(pointers []security.Pointer) map[string][]string {
	byClass := map[string][]string{}
	seen := map[security.Pointer]bool{}
	for _, pointer := range pointers {
		if !seen[pointer] {
			seen[pointer] = true
			byClass[pointer.Class] = append(byClass[pointer.Class], pointer.ID)
		}
	}
	return byClass
}

// locate returns those of the rows that are within the view, by id. It asks Parse Server whatever
// the class's route, since that is where the change will go and a replica may lag behind.
func (c *Call) locate(ctx context.Context, class string, ids, keys []string) (map[string]*loadedRow, error) {
	rest, err := c.rest()
	if err != nil {
		return nil, err
	}
	view, err := c.access.Locating(class, len(ids))
	if err != nil {
		return nil, err
	}
	q, err := firstRows(view, nil, keys, len(ids))
	if err != nil {
		return nil, err
	}
	if view.Operation() == security.Get {
		q.Limit = 1
	}
	rows := map[string]*loadedRow{}
	altered := c.agent.app.parse.Triggers(ctx, view.Class()).After
	held := load.NewHold(ctx, load.Rows)
	for batch := range slices.Chunk(ids, q.Limit) {
		q.Where = security.IDs(batch...)
		var refusal error
		err := findInTurn(ctx, rest, q, func(row security.Row) bool {
			// It is kept as it came, and as it is shown.
			refusal = held.KeepRow(2 * len(row))
			if refusal != nil {
				return false
			}
			if shown, admitted := q.Select.Shape(row); admitted {
				rows[row.ID()] = &loadedRow{view: view, id: row.ID(), stored: row, shown: shown, mayBeAltered: altered}
			}
			return true
		})
		if refusal != nil {
			return nil, refusal
		}
		if err != nil {
			return nil, err
		}
	}
	if altered {
		return rows, c.keepStoredInView(ctx, view, rows)
	}
	return rows, nil
}
