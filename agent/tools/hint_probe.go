package tools

import (
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxHintQueries = 12
	// maxProbeBytes ends the read of one query.
	maxProbeBytes = 256 << 10
)

// outcome is what a probe found.
type outcome int

const (
	// notKnown is the outcome of a probe that failed, or that the bounds or the scan guard ruled out.
	notKnown outcome = iota
	noRows
	someRows
)

// prober runs the queries of one hint, as the caller and on one Find View.
type prober struct {
	call *agent.Call
	view *security.View
	// queriesLeft is shared with the probers of other Views.
	queriesLeft *int
	// known holds the outcome of each conjunction that was tried.
	known map[string]outcome
}

func newProber(call *agent.Call, view *security.View) *prober {
	return &prober{call: call, view: view, queriesLeft: new(maxHintQueries), known: map[string]outcome{}}
}

// on returns a prober of another View, which draws on the same queries.
func (p *prober) on(view *security.View) *prober {
	return &prober{call: p.call, view: view, queriesLeft: p.queriesLeft, known: map[string]outcome{}}
}

// canQuery reports whether there is a query left, and time for it. A slow filter is not run again.
func (p *prober) canQuery(ctx context.Context) bool {
	return *p.queriesLeft > 0 && ctx.Err() == nil && !load.From(ctx).HadHeavyQuery()
}

// spend takes one query, if it can.
func (p *prober) spend(ctx context.Context) bool {
	if !p.canQuery(ctx) {
		return false
	}
	*p.queriesLeft--
	return true
}

// find learns whether any row meets all the conditions.
func (p *prober) find(ctx context.Context, conditions []condition) outcome {
	key := ""
	for _, c := range conditions {
		key += string(c.filter())
	}
	if found, tried := p.known[key]; tried {
		return found
	}
	if !p.canQuery(ctx) {
		return notKnown
	}
	where, err := p.parse(conditions)
	if err != nil {
		return notKnown
	}
	_, p.known[key] = p.read(ctx, where, "objectId", 1)
	return p.known[key]
}

func (p *prober) parse(conditions []condition) (security.Filter, error) {
	if len(conditions) == 0 {
		return nil, nil
	}
	var all conjunction
	for _, c := range conditions {
		all.And = append(all.And, c.filter())
	}
	written, err := json.Marshal(all)
	if err != nil {
		return nil, err
	}
	return p.view.Where(written)
}

// read returns one column of the first rows that match, as a result would show them.
func (p *prober) read(ctx context.Context, where security.Filter, column string, limit int) ([]gjson.Result, outcome) {
	q, err := p.query(where, column, limit)
	if err != nil {
		return nil, notKnown
	}
	if !p.spend(ctx) {
		return nil, notKnown
	}
	if p.call.RefuseScan(ctx, p.view, where) != nil {
		return nil, notKnown
	}
	var rows []gjson.Result
	size := 0
	for row, err := range p.call.Find(ctx, q) {
		if err != nil {
			return nil, notKnown
		}
		rows = append(rows, gjson.ParseBytes(row))
		size += len(row)
		if size > maxProbeBytes {
			break
		}
	}
	if rows == nil {
		return nil, noRows
	}
	return rows, someRows
}

func (p *prober) query(where security.Filter, column string, limit int) (security.Query, error) {
	selection, err := p.view.Select([]string{column}, nil)
	if err != nil {
		return security.Query{}, err
	}
	order, err := p.view.Order("", where)
	return security.Query{View: p.view, Where: where, Order: order, Select: selection, Limit: limit}, err
}
