package agent

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultMaxBulkRows = 10_000
	// targetBytes is what a row of a plan takes in memory, with its copy in the journal's record.
	targetBytes = 300
)

// BulkRequest asks for a change to many rows of a class.
type BulkRequest struct {
	Class string `json:"class_name"`
	// Either Where or IDs chooses the rows of an update or a delete.
	Where json.RawMessage `json:"where,omitempty"`
	IDs   []string        `json:"ids,omitempty"`
	// Data is what an update gives each row, and Rows are the new ones of a create.
	Data json.RawMessage   `json:"data,omitempty"`
	Rows []json.RawMessage `json:"rows,omitempty"`
	// DryRun makes every check, and gives the counts and a sample in place of a change.
	DryRun bool `json:"dry_run,omitempty"`
}

// CreateMany is [Call.Create] for many rows, and needs the [Bulk] switch too. It gives a [*Change], or
// else the result for the tool to return.
func (c *Call) CreateMany(ctx context.Context, request BulkRequest) (any, error) {
	b, err := c.openBulk(ctx, journal.Create, request.Class, nil)
	if err != nil {
		return nil, err
	}
	if len(request.Rows) == 0 {
		return nil, security.Errorf(security.InvalidArgument, `rows is empty. Give a list such as [{"title": "A"}].`)
	}
	if len(request.Rows) > b.maxRows() {
		return nil, b.errTooMany("rows has", "Split it into several calls.")
	}
	if err := load.Keep(ctx, load.Arguments, len(request.Rows)*targetBytes); err != nil {
		return nil, err
	}
	b.plan = &journal.Plan{At: b.view.Access().Now()}
	for _, data := range request.Rows {
		b.plan.Targets = append(b.plan.Targets, journal.Target{Data: data})
	}
	return b.propose(ctx, request.DryRun)
}

// UpdateMany is [Call.Update] for many rows, as [Call.CreateMany] is for new ones.
func (c *Call) UpdateMany(ctx context.Context, request BulkRequest) (any, error) {
	return c.changeMany(ctx, journal.Update, request)
}

// DeleteMany is [Call.Delete] for many rows, as [Call.CreateMany] is for new ones.
func (c *Call) DeleteMany(ctx context.Context, request BulkRequest) (any, error) {
	return c.changeMany(ctx, journal.Delete, request)
}

func (c *Call) changeMany(ctx context.Context, kind journal.Kind, request BulkRequest) (any, error) {
	b, err := c.openBulk(ctx, kind, request.Class, nil)
	if err != nil {
		return nil, err
	}
	if kind == journal.Update && isEmptyObject(request.Data) {
		return nil, security.Errorf(security.InvalidArgument,
			"data is empty. Give the fields to change and their new values.")
	}
	asked, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if err := b.recall(ctx, asked); err != nil {
		return nil, err
	}
	if b.plan != nil {
		return b.propose(ctx, request.DryRun)
	}
	b.plan = &journal.Plan{At: b.view.Access().Now(), Data: request.Data}
	refusal, err := b.choose(ctx, request)
	switch {
	case err != nil:
		return nil, err
	case refusal != nil:
		return refusal, nil
	}
	return b.propose(ctx, request.DryRun)
}

func isEmptyObject(object json.RawMessage) bool { return len(gjson.ParseBytes(object).Map()) == 0 }

// A bulk is a change to many rows, as one caller may make it at one moment.
type bulk struct {
	*planner
	kind   journal.Kind
	opened time.Time
	plan   *journal.Plan
	// isBound is set if the plan is one that a person has been shown, or that is under way.
	isBound bool
	// digest identifies what was asked for, and offer is what an earlier call showed for that.
	digest string
	offer  *journal.Offer
	// source is what an undo takes back.
	source *undoSource
}

// openBulk passes the gates of a change to many rows. The source is nil unless it is an undo.
func (c *Call) openBulk(ctx context.Context, kind journal.Kind, class string, source *undoSource) (*bulk, error) {
	var view *security.View
	var err error
	switch kind {
	case journal.Create:
		view, err = c.viewToChange(ctx, class, security.Create, Write, WriteTools, RawCRUD, Bulk)
	case journal.Update:
		view, err = c.viewToChange(ctx, class, security.Update, Write, WriteTools, RawCRUD, Bulk)
	case journal.Delete:
		view, err = c.viewToChange(ctx, class, security.Delete, Admin, WriteTools, RawCRUD, Bulk)
	default:
		view, err = c.viewToUndo(ctx, source.Change)
	}
	if err != nil {
		return nil, err
	}
	return &bulk{planner: c.newPlanner(view), kind: kind, opened: time.Now(), source: source}, nil
}

// bind takes up a plan that was made earlier, whose relative dates keep their meaning.
func (b *bulk) bind(plan *journal.Plan) {
	b.plan = plan
	b.isBound = true
	b.view = b.view.AsOf(plan.At)
}

func (b *bulk) maxRows() int { return b.call.agent.app.config.MaxBulkRows }

func (b *bulk) errTooMany(subject, advice string) error {
	return fault.LimitBulkRows.Errorf(security.InvalidArgument,
		"%s more than %d rows, which is max_bulk_rows. Nothing was changed. %s", subject, b.maxRows(), advice)
}

// choose fills the plan with the rows that the request names.
func (b *bulk) choose(ctx context.Context, request BulkRequest) (*ScanRefusal, error) {
	hasWhere := !isEmptyObject(request.Where)
	switch {
	case hasWhere && len(request.IDs) > 0:
		return nil, security.Errorf(security.InvalidArgument, "Give where or ids, and not both.")
	case hasWhere:
		return b.chooseMatching(ctx, request.Where)
	case len(request.IDs) == 0:
		return nil, errEveryRow()
	}
	seen := map[string]bool{}
	for _, id := range request.IDs {
		if !names.IsObjectID(id) {
			return nil, security.Errorf(security.InvalidArgument, "%s in ids is not an object id.", names.Quote(id))
		}
		if !seen[id] {
			b.plan.Targets = append(b.plan.Targets, journal.Target{ID: id})
		}
		seen[id] = true
	}
	if len(seen) > b.maxRows() {
		return nil, b.errTooMany("ids has", "Split it into several calls.")
	}
	return nil, load.Keep(ctx, load.Arguments, len(seen)*targetBytes)
}

func errEveryRow() error {
	return security.Errorf(security.InvalidArgument, "Give ids, or a where that has a condition, such as "+
		`{"status": "open"}. An empty where would match every row. Nothing was changed.`)
}

// chooseMatching takes the rows that query_class would give for the same where.
func (b *bulk) chooseMatching(ctx context.Context, written json.RawMessage) (*ScanRefusal, error) {
	c := b.call
	view, err := b.view.Access().View(b.view.Class(), security.Find)
	if err != nil {
		return nil, err
	}
	where, err := view.Where(written)
	if err != nil {
		return nil, err
	}
	if asksNothing(where) {
		return nil, errEveryRow()
	}
	if err := c.checkPaths(ctx, security.Query{View: view, Where: where}); err != nil {
		return nil, err
	}
	if refusal := c.RefuseScan(ctx, view, where); refusal != nil {
		return refusal, nil
	}
	var full error
	seen := map[string]bool{}
	err = c.findIDs(ctx, view, where, b.maxRows()+1, func(row security.Row) bool {
		if seen[row.ID()] {
			return true
		}
		target := journal.Target{ID: strings.Clone(row.ID()), State: matchedState(row)}
		seen[target.ID] = true
		b.plan.Targets = append(b.plan.Targets, target)
		full = load.Keep(ctx, load.Rows, targetBytes)
		return full == nil
	})
	switch {
	case full != nil:
		return nil, full
	case err != nil:
		return nil, err
	case len(seen) > b.maxRows():
		return nil, b.errTooMany("where matches", "Narrow it, for instance to a range of createdAt.")
	}
	return nil, nil
}

// asksNothing reports whether a filter has no condition that any row could fail.
func asksNothing(filter security.Filter) bool {
	switch node := filter.(type) {
	case nil:
		return true
	case security.All:
		return !slices.ContainsFunc(node, func(part security.Filter) bool { return !asksNothing(part) })
	case security.Any:
		return slices.ContainsFunc(node, asksNothing)
	case security.None:
		return !slices.ContainsFunc(node, func(part security.Filter) bool { return !listsNothing(part, security.In) })
	}
	return listsNothing(filter, security.NotIn)
}

func listsNothing(filter security.Filter, op security.Operator) bool {
	condition, isCondition := filter.(security.Condition)
	return isCondition && condition.Op == op && len(condition.Values) == 0
}

// findIDs yields the ids and times of a filter's rows. Like [Call.locate], it asks Parse Server.
func (c *Call) findIDs(
	ctx context.Context, view *security.View, where security.Filter, limit int, yield func(security.Row) bool,
) error {
	rest, err := c.rest()
	if err != nil {
		return err
	}
	q, err := firstRows(view, where, []string{"objectId"}, limit)
	if err != nil {
		return err
	}
	return findInTurn(ctx, rest, q, func(row security.Row) bool {
		_, admitted := q.Select.Shape(row)
		return !admitted || yield(row)
	})
}
