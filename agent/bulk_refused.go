package agent

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxRefusedBytes is room for some 200 of Parse's own ids.
const maxRefusedBytes = 3000

// refusedRows are those that keep a change of many from being made. All are named at once, so that the
// caller need not find them one call at a time.
type refusedRows struct {
	first *security.Error
	// list has their ids, or their places among the new rows.
	list []string
	size int
}

func (r *refusedRows) add(row journal.Row, err error) {
	name := "Row " + names.SpellID(row.ID)
	listed := strconv.Quote(row.ID)
	if row.Index != nil {
		name = fmt.Sprintf("rows[%d]", *row.Index)
		listed = name
	}
	if r.first == nil {
		r.first = new(*security.AsError(err))
		r.first.Message = name + ": " + r.first.Message
	}
	r.list = append(r.list, listed)
	r.size += len(listed) + len(", ")
}

func (r *refusedRows) isFull() bool { return r.size > maxRefusedBytes }

// errRefused returns nil if the survey has refused no row.
func (b *bulk) errRefused(found *survey) error {
	refused := &found.refused
	if refused.first == nil {
		return nil
	}
	refusal := *refused.first
	refusal.Message += " No row was changed."
	list := strings.Join(refused.list, ", ")
	count := len(refused.list)
	total := len(b.plan.Targets)
	switch {
	case total == 1:
	case count == total:
		refusal.Message += fmt.Sprintf(" All %d rows are refused.", total)
	case refused.isFull():
		refusal.Message += fmt.Sprintf(" At least %d of the %d rows are refused.", count, total)
	case b.kind == journal.Create:
		refusal.Message += fmt.Sprintf(" Of the %d rows, mend or leave out %s.", total, list)
	default:
		// A key that is added to the where could take the place of one that it has, and so widen it.
		refusal.Message += fmt.Sprintf(" Refused in all: %d of the %d rows. To change the others, "+
			`leave these out of ids, or give where as {"$and": [<your where>, {"objectId": {"$nin": [%s]}}]}`,
			count, total, list)
	}
	return &refusal
}
