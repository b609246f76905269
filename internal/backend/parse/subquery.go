package parse

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/bounds"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Parse Server cuts the rows of a sub-query without a word, at its subqueryLimit or a trigger's
// limit, and a trigger can replace its where. So sub-queries are run from here, and their results
// sent as lists. Only one that is large, and shown to be whole, is left to Parse Server.

// maxListBytes bounds the values of one sub-query, well under the 20 MB that Parse Server accepts.
const maxListBytes = 4 << 20

// listCopies is how many times its length a list takes: its values, the where, and the request.
const listCopies = 4

// errLongList stops the read of a sub-query that has more results than were asked for.
var errLongList = errors.New("the sub-query has more results")

// SubQueryBudget bounds the rows that are read for all the sub-queries and Relations of a filter, however
// deep, and apart from those the rows whose numbers are judged here. It is not safe for concurrent use.
type SubQueryBudget struct {
	limit, spent, spentOnNumbers int
	// hasTestedNumbers is set once [renderer.selectUnread] has had Parse Server go through whole classes.
	hasTestedNumbers bool
}

// NewSubQueryBudget returns a budget of so many rows.
func NewSubQueryBudget(rows int) *SubQueryBudget { return &SubQueryBudget{limit: rows} }

// spend counts one more row of a read that has had some before. A first page is never refused, nor
// the row that shows it to be only the first: that much decides who runs a sub-query. The nil budget
// bounds nothing.
func (b *SubQueryBudget) spend(class string, before int) error {
	if b == nil {
		return nil
	}
	b.spent++
	if b.spent > b.limit && before > maxPageRows {
		return b.errSpent(class)
	}
	return nil
}

func (b *SubQueryBudget) left() int { return max(b.limit-b.spent, 0) }

// spendOnNumbers reports whether one more row may be judged.
func (b *SubQueryBudget) spendOnNumbers() bool {
	b.spentOnNumbers++
	return b.spentOnNumbers <= b.limit
}

func (b *SubQueryBudget) leftForNumbers() int { return max(b.limit-b.spentOnNumbers, 0) }

func (b *SubQueryBudget) errSpent(class string) error {
	return fault.LimitScanRows.Errorf(fault.InvalidQuery,
		"A sub-query or Relation finds more of %s than one call can take here: max_scan_rows allows %d rows for all "+
			"of them together, and each may take %d MiB. Narrow it, or use fewer in one call and combine the answers.",
		class, b.limit, maxListBytes>>20)
}

type subQuery struct {
	ClassName string `json:"className"`
	Where     clause `json:"where"`
}

type selection struct {
	Query subQuery `json:"query"`
	Key   string   `json:"key"`
}

// inner is a sub-query.
type inner struct {
	search
	// read yields its rows, of which want are likely to be taken.
	read func(want int, yield rowFunc) error
	// key is the dotted path of the value taken from each row. With none, it is a pointer to the row.
	key     string
	negated bool
}

func (r renderer) subQuery(ctx context.Context, node security.SubQuery) (clause, error) {
	if !bounds.HasPlainKeys(node.Path) || node.Key != nil && !bounds.HasPlainKeys(*node.Key) {
		return nil, fault.Errorf(fault.InvalidQuery, "Through Parse Server, a sub-query takes only keys of letters, "+
			"digits and underscores. Run it as a query of its own, and compare %s with $in.", node.Path)
	}
	if err := r.reader.checkNestedSelect(ctx, node); err != nil {
		return nil, err
	}
	q := security.Query{View: node.View, Where: node.Where, Limit: everyRow}
	sub := inner{negated: node.Negated}
	keys := append(node.View.NarrowingColumns(), "objectId")
	if node.Key != nil {
		sub.key = node.Key.String()
		keys = append(keys, node.Key.Field.Name)
	}
	params := url.Values{"order": {"objectId"}}
	setKeys(params, keys)
	var err error
	sub.search, err = r.reader.search(ctx, q, params)
	if err != nil {
		return nil, err
	}
	sub.read = func(want int, yield rowFunc) error {
		if sub.triggers.Any() {
			return r.reader.findScreened(ctx, sub.search, q, yield)
		}
		return sub.each(ctx, 0, want, yield)
	}
	if node.Key != nil && mayHoldNumbers(node.Path) && mayHoldNumbers(*node.Key) {
		return r.selectNumbers(ctx, node, sub)
	}
	return r.compareAsSent(ctx, node.Path, sub)
}

// compareAsSent compares a path with a sub-query's results, as Parse Server sends them.
func (r renderer) compareAsSent(ctx context.Context, path security.Path, sub inner) (clause, error) {
	operators, err := r.resolve(ctx, sub)
	if err != nil {
		return nil, err
	}
	return r.onPath(ctx, path, operators)
}

// apart has Parse evaluate a clause in a query of its own.
func (r renderer) apart(ctx context.Context, where clause) (clause, error) {
	class := r.view.Class()
	own := search{
		client:   r.reader.client,
		as:       r.reader.as,
		class:    class,
		triggers: r.reader.client.Triggers(ctx, class),
		where:    r.reader.client.relationCriteria(ctx, where),
		params:   url.Values{"order": {"objectId"}, "keys": {"objectId"}},
		budget:   r.reader.budget,
	}
	sub := inner{search: own.unprojected(), key: "objectId"}
	sub.read = func(want int, yield rowFunc) error { return sub.each(ctx, 0, want, yield) }
	operators, err := r.resolve(ctx, sub)
	return clause{"objectId": operators}, err
}

// resolve returns the operators that compare a field with a sub-query's results.
func (r renderer) resolve(ctx context.Context, sub inner) (clause, error) {
	if !sub.triggers.Any() {
		// No limit cuts a sub-query of the master key.
		if sub.as.Master {
			return sub.delegated(), nil
		}
		operators, err := sub.listed(ctx, maxPageRows-1)
		if !errors.Is(err, errLongList) {
			return operators, err
		}
		whole, err := sub.isWhole(ctx)
		if err != nil || whole {
			return sub.delegated(), err
		}
	}
	operators, err := sub.listed(ctx, r.reader.maxScanRows)
	if errors.Is(err, errLongList) {
		return nil, r.reader.budget.errSpent(sub.class)
	}
	return operators, err
}

// listed runs the sub-query, and returns its results as $in or $nin.
func (sub inner) listed(ctx context.Context, maxRows int) (clause, error) {
	values := []any{}
	size := 0
	want := maxRows + 1
	if maxRows >= maxPageRows {
		want = everyRow
	}
	err := sub.read(want, func(row security.Row) (bool, error) {
		value, bytes := sub.valueOf(row)
		values = append(values, value)
		size += bytes
		if len(values) > maxRows || size > maxListBytes {
			return false, errLongList
		}
		return true, load.KeepFilter(ctx, listCopies*bytes)
	})
	if sub.negated {
		return clause{"$nin": values}, err
	}
	return clause{"$in": values}, err
}

// valueOf returns what the sub-query takes from a row, and its size as JSON.
func (sub inner) valueOf(row security.Row) (value any, bytes int) {
	if sub.key == "" {
		id := strings.Clone(row.ID())
		return newPointer(sub.class, id), len(`{"__type":"Pointer","className":"","objectId":""},`) + len(sub.class+id)
	}
	found := gjson.Get(string(row), sub.key)
	if !found.Exists() {
		return nil, len("null,")
	}
	return json.RawMessage(found.Raw), len(found.Raw)
}

// delegated returns the operators that have Parse Server run the sub-query.
func (sub inner) delegated() clause {
	query := subQuery{sub.class, sub.where.clause(sub.triggers)}
	switch {
	case sub.key == "" && sub.negated:
		return clause{"$notInQuery": query}
	case sub.key == "":
		return clause{"$inQuery": query}
	case sub.negated:
		return clause{"$dontSelect": selection{query, sub.key}}
	}
	return clause{"$select": selection{query, sub.key}}
}

// isWhole reports whether Parse Server would run the sub-query to its end. If not, some row matches
// the where, and yet is not among the sub-query's results.
func (sub inner) isWhole(ctx context.Context) (bool, error) {
	others := inner{search: sub.search, key: "objectId", negated: true}.delegated()
	missed, err := sub.and(clause{"objectId": others}).firstID(ctx, 1)
	return missed == "", err
}
