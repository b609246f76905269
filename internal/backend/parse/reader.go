package parse

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// DefaultMaxScanRows is the most rows that are paged through to compute one answer.
const DefaultMaxScanRows = 50_000

// Reader reads rows as one caller, so that Parse Server applies its own rules and triggers. It does
// not trust a trigger with the query: the rows that it yields match the filter and the View.
type Reader struct {
	client      *Client
	as          Credential
	maxScanRows int
	// budget is set in the Reader that runs the sub-queries of a filter.
	budget *SubQueryBudget
	// sharedBudget, if set, is the one that every filter's sub-queries get.
	sharedBudget *SubQueryBudget
	// onlyPlans marks a Reader whose query is explained and not answered.
	onlyPlans bool
}

// As returns a Reader with the given rights.
func (c *Client) As(credential Credential) Reader {
	return Reader{client: c, as: credential, maxScanRows: DefaultMaxScanRows}
}

// WithMaxScanRows returns the Reader with another bound than [DefaultMaxScanRows].
func (r Reader) WithMaxScanRows(rows int) Reader {
	r.maxScanRows = rows
	return r
}

// WithSubQueryBudget returns the Reader for a call with several filters. With a nil budget each has its
// own, so that a filter which is read page by page does not pay for its sub-queries again.
func (r Reader) WithSubQueryBudget(budget *SubQueryBudget) Reader {
	r.sharedBudget = budget
	return r
}

func (r Reader) subQueryBudget() *SubQueryBudget {
	return cmp.Or(r.budget, r.sharedBudget, NewSubQueryBudget(r.maxScanRows))
}

// Find yields the query's rows until yield returns false.
func (r Reader) Find(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	if q.Limit <= 0 && q.View.Operation() != security.Get {
		return nil
	}
	defer load.NewMark(ctx).Release()
	params, err := selectionParams(q.Select)
	if err != nil {
		return err
	}
	includes := r.newIncludeCheck(q.View, yield)
	nulls := &nullCheck{reader: r, view: q.View, yield: includes.add}
	err = r.findOrGet(ctx, q, params, func(row security.Row) (bool, error) { return nulls.add(ctx, row) })
	if err != nil {
		return err
	}
	if _, err := nulls.flush(ctx); err != nil {
		return err
	}
	_, err = includes.flush(ctx)
	return err
}

func (r Reader) findOrGet(ctx context.Context, q security.Query, params url.Values, give rowFunc) error {
	if q.View.Operation() != security.Get {
		return r.find(ctx, q, params, give)
	}
	id, _ := security.OnlyID(q.Where)
	row, found, err := r.get(ctx, q.View, id, params)
	if err != nil || !found || q.Skip > 0 {
		return err
	}
	_, err = give(row)
	return err
}

// rowFunc takes a row, and reports whether it wants more.
type rowFunc = func(security.Row) (bool, error)

// find yields the rows of a query, with the keys and includes that params names.
func (r Reader) find(ctx context.Context, q security.Query, params url.Values, yield rowFunc) error {
	inMemory, err := r.sortsInMemory(ctx, q)
	if err != nil {
		return err
	}
	if inMemory {
		return r.findThenSort(ctx, q, params, yield)
	}
	judgesAsRead := mayJudgeAsRead(q, params)
	parts, err := r.divide(ctx, q, !judgesAsRead)
	if err != nil {
		return err
	}
	if matches := r.matcherOf(ctx, parts); matches != nil && judgesAsRead {
		return r.findJudged(ctx, parts, params, matches, yield)
	}
	s, err := r.settledSearch(ctx, parts, params)
	if err != nil {
		return err
	}
	if !s.triggers.Any() {
		return s.each(ctx, q.Skip, q.Limit, upTo(q.Limit, yield))
	}
	if followsAny(params, slices.Concat(q.View.NarrowingColumns(), columnsOf(q.Where))) {
		return r.findThenInclude(ctx, s, q, yield)
	}
	return r.findScreened(ctx, s, q, yield)
}

// search renders a query, having judged the rows of which Parse Server cannot tell whether they match.
func (r Reader) search(ctx context.Context, q security.Query, params url.Values) (search, error) {
	parts, err := r.divide(ctx, q, true)
	if err != nil {
		return search{}, err
	}
	return r.settledSearch(ctx, parts, params)
}

// searchWhere renders a query with another filter, which Parse Server can evaluate.
func (r Reader) searchWhere(
	ctx context.Context, q security.Query, where security.Filter, params url.Values,
) (search, error) {
	compared := append(columnsOf(q.Where), q.View.NarrowingColumns()...)
	q.Where = where
	class := q.View.Class()
	s := search{client: r.client, as: r.as, class: class, triggers: r.client.Triggers(ctx, class), params: params}
	s.compared = compared
	s.budget = r.budget
	s.access = q.View.Access()
	if len(q.Order) > 0 {
		s = s.with("order", orderParam(q.Order))
	}
	s = s.unprojected()
	var err error
	s.where, err = r.where(ctx, s, q)
	return s, err
}

// unprojected drops the keys if the class has a trigger. An afterFind may decide by any column, and
// keys would add to the columns that a beforeFind selects.
func (s search) unprojected() search {
	if s.triggers.Any() {
		return s.without("keys")
	}
	return s
}

// findScreened is find on a class with a trigger.
func (r Reader) findScreened(ctx context.Context, s search, q security.Query, yield rowFunc) error {
	screen := newScreen(s, q)
	// Parse Server skips stored rows, which are the answer's only if none is dropped later.
	storedSkip := 0
	if q.Skip > 0 && !s.triggers.After {
		replaced, err := screen.isReplaced(ctx)
		if err != nil {
			return err
		}
		if !replaced {
			storedSkip = q.Skip
		}
	}
	toSkip := q.Skip - storedSkip
	passed := 0
	give := upTo(q.Limit, yield)
	return s.each(ctx, storedSkip, min(toSkip, everyRow-q.Limit)+q.Limit, func(row security.Row) (bool, error) {
		admitted, err := screen.admits(ctx, row)
		if err != nil {
			return false, err
		}
		if admitted && toSkip == 0 {
			return give(row)
		}
		if admitted {
			toSkip--
		}
		passed++
		if passed > r.maxScanRows {
			return false, r.errTooMany(s.class)
		}
		return true, nil
	})
}

// findThenInclude chooses the rows before it asks for their includes, which change or remove the
// pointers that a screen reads.
func (r Reader) findThenInclude(ctx context.Context, s search, q security.Query, yield rowFunc) error {
	var ids []string
	missing := map[string]bool{}
	err := r.findScreened(ctx, s.without("include"), q, func(row security.Row) (bool, error) {
		id := strings.Clone(row.ID())
		ids = append(ids, id)
		missing[id] = true
		if len(ids) > r.maxScanRows {
			return false, r.errTooMany(s.class)
		}
		return true, nil
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	return s.and(idIn(ids)).each(ctx, 0, len(ids), func(row security.Row) (bool, error) {
		if !missing[row.ID()] {
			return true, nil
		}
		delete(missing, row.ID())
		wanted, err := yield(row)
		return wanted && len(missing) > 0, err
	})
}

// upTo ends a read after limit rows.
func upTo(limit int, yield rowFunc) rowFunc {
	given := 0
	return func(row security.Row) (bool, error) {
		given++
		wanted, err := yield(row)
		return wanted && given < limit, err
	}
}

// Scan yields all the rows of a query, and fails if they are more than the Reader's bound.
func (r Reader) Scan(ctx context.Context, q security.Query, yield func(security.Row) bool) error {
	q.Limit = everyRow
	scanned := 0
	err := r.Find(ctx, q, func(row security.Row) bool {
		scanned++
		return scanned <= r.maxScanRows && yield(row)
	})
	if scanned > r.maxScanRows {
		return r.errTooMany(q.View.Class())
	}
	return err
}

// Count returns the exact number of rows that match. Where a trigger makes Parse Server's own count
// unfit, it counts the rows that a find gives.
func (r Reader) Count(ctx context.Context, view *security.View, filter security.Filter) (int64, error) {
	if security.MatchesNothing(view.Rows()) {
		return 0, nil
	}
	defer load.NewMark(ctx).Release()
	q := security.Query{View: view, Where: filter, Limit: everyRow}
	parts, err := r.divide(ctx, q, true)
	if err != nil {
		return 0, err
	}
	if matches := r.matcherOf(ctx, parts); matches != nil {
		return r.countJudged(ctx, parts, matches)
	}
	s, err := r.settledSearch(ctx, parts, url.Values{"order": {"objectId"}})
	if err != nil {
		return 0, err
	}
	if !s.triggers.Any() {
		return s.count(ctx)
	}
	// A count of no rows has Parse Server check the permission, and shows if the where is replaced.
	stray, err := s.and(nothing()).count(ctx)
	if err != nil && !isNoCount(err) {
		return 0, err
	}
	keepsWhere := err == nil && stray == 0
	if keepsWhere && !s.triggers.After {
		return s.count(ctx)
	}
	count, err := r.countFound(ctx, s, q)
	if keepsWhere && hasCode(err, codeForbidden) {
		// The caller may count rows and find none, so no afterFind has a say.
		return s.count(ctx)
	}
	return count, err
}

func (r Reader) countFound(ctx context.Context, s search, q security.Query) (int64, error) {
	count := 0
	err := r.findScreened(ctx, s, q, func(security.Row) (bool, error) {
		count++
		if count > r.maxScanRows {
			return false, r.errTooMany(s.class)
		}
		return true, nil
	})
	return int64(count), err
}

func (r Reader) errTooMany(class string) error {
	return fault.LimitScanRows.Errorf(fault.InvalidQuery,
		"More than %d rows of %s would have to be read through Parse Server, which decides what you see of them. "+
			"Narrow where or the first $match, for instance to a range of createdAt, and combine the answers.",
		r.maxScanRows, class)
}

// Explain returns the database's plan for a query. It holds the View's filter, values and all.
func (r Reader) Explain(ctx context.Context, q security.Query) (json.RawMessage, error) {
	r.onlyPlans = true
	parts, err := r.divide(ctx, q, false)
	if err != nil {
		return nil, err
	}
	// The plan is that of the wider filter, and reads no row.
	s, err := r.searchWhere(ctx, q, parts.wider(), nil)
	if err != nil {
		return nil, err
	}
	s.params = url.Values{"explain": {"queryPlanner"}}
	var reply struct {
		Results json.RawMessage `json:"results"`
	}
	err = s.send(ctx, into(&reply))
	return reply.Results, err
}
