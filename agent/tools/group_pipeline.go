package tools

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// errNeedsValues stops a pipeline whose sum is not finite: only the values tell an infinity from an overflow.
var errNeedsValues = errors.New("the sum needs each value")

// The members of a summary, which is one result of the $group stage. Those of a measured place end in its index.
const (
	summaryCount    = "count"
	summaryValues   = "values"
	summarySum      = "sum"
	summaryLeast    = "least"
	summaryGreatest = "greatest"
)

// summaryPlan is the part of a question that MongoDB answers. It groups the rows by every column that
// it cannot reduce to a period or a total, and a walker does the rest, as it does for a scan.
type summaryPlan struct {
	*grouping
	// reduces is false where MongoDB only counts the rows that are alike, or has no part at all.
	reduces bool
	// totals has MongoDB send the total of all groups beside a list that it cuts.
	totals bool
}

// scalarTypes are those whose values MongoDB tells apart and orders as a tally does.
var scalarTypes = []security.FieldType{
	security.TypeString,
	security.TypeNumber,
	security.TypeBoolean,
	security.TypeDate,
	security.TypePointer,
}

func (p *place) isScalarColumn() bool {
	return p.isColumn() && slices.Contains(scalarTypes, p.field.Type)
}

func (p summaryPlan) reducesKey(key groupKey) bool {
	return p.reduces && key.period != nil && key.place.isScalarColumn()
}

func (p summaryPlan) reducesValues(source *measured) bool {
	return p.reduces && source.place.isScalarColumn() && !source.ranks && !source.tellsApart
}

// isFinal reports whether each summary is a group: its _id is the one key, and it has every total.
func (p summaryPlan) isFinal() bool {
	if !p.reduces || len(p.keys) != 1 || p.isFacet {
		return false
	}
	key := p.keys[0]
	isPlain := key.place.isColumn() && (key.period == nil || p.reducesKey(key))
	return isPlain && !slices.ContainsFunc(p.measured, func(source *measured) bool { return !p.reducesValues(source) })
}

// cutsInDatabase leaves the cut to MongoDB only for scalar keys. Others may still merge, as objects
// do whose members are in another order, so the tally needs every group.
func (p summaryPlan) cutsInDatabase() bool {
	if !p.isFinal() || !p.keys[0].place.isScalarColumn() || p.filling != nil || len(p.order) > 1 {
		return false
	}
	if p.having == nil {
		return true
	}
	// The values of the groups that MongoDB leaves out would go unchecked.
	_, isOnCount := p.having.onCount()
	return isOnCount && len(p.measured) == 0
}

// expectsCut reports whether the call asks for the top few. To take the total along slows a small
// pipeline by a tenth, so any other call runs again for it, and only if its list is cut after all.
func (g *grouping) expectsCut() bool { return g.Limit < defaultGroupLimit }

func (p summaryPlan) run(ctx context.Context, call *agent.Call) (*tally, error) {
	stages := p.groupStages()
	isCut := p.cutsInDatabase()
	if isCut {
		stages = append(stages, p.cutStages()...)
	}
	summaries, err := pipelineRows(ctx, call, p.view, p.where, stages)
	if err != nil {
		return nil, err
	}
	w := newWalker(ctx, call, p)
	defer w.release()
	w.related.usesPipelines = true
	isFinal := p.isFinal()
	received := 0
	for raw, err := range summaries {
		if err != nil {
			return nil, err
		}
		received++
		summary := gjson.ParseBytes(raw)
		switch {
		case isCut && p.totals:
			err = w.addCutSummary(summary)
		case isFinal:
			err = w.addFinalSummary(summary)
		default:
			count := summary.Get(summaryCount).Int()
			err = w.add(ctx, rowSet{columns: summary.Get("_id.row"), count: count, summary: summary})
		}
		if err != nil {
			return nil, err
		}
	}
	if isCut && !p.totals && received > p.Limit {
		p.totals = true
		w.memory.Release()
		return p.run(ctx, call)
	}
	if isCut && p.having != nil && !w.sawRow {
		w.sawRow, err = p.matchesRow(ctx, call)
		return w.tally, err
	}
	return w.tally, w.flush(ctx)
}

// matchesRow tells a filter that matches nothing from a having that has left no group.
func (p summaryPlan) matchesRow(ctx context.Context, call *agent.Call) (bool, error) {
	counts, err := pipelineRows(ctx, call, p.view, p.where, []any{stage{Limit: 1}, stage{Count: summaryCount}})
	if err != nil {
		return false, err
	}
	for _, err := range counts {
		return err == nil, err
	}
	return false, nil
}

// pipelineRows runs stages that a tool wrote.
func pipelineRows(
	ctx context.Context, call *agent.Call, view *security.View, where security.Filter, stages []any,
) (iter.Seq2[json.RawMessage, error], error) {
	encoded, err := json.Marshal(stages)
	if err != nil {
		return nil, err
	}
	pipeline, err := call.Pipeline(ctx, view, where, encoded)
	if err != nil {
		return nil, err
	}
	return pipeline.Rows(ctx), nil
}

// addCutSummary takes one of the first groups, which comes with the total of all.
func (t *tally) addCutSummary(result gjson.Result) error {
	t.sawRow = true
	if t.all == nil {
		all := result.Get("all.0")
		t.all = t.newGroup()
		t.allCount = int(all.Get("groups").Int())
		if err := t.addSummary(t.all, all); err != nil {
			return err
		}
	}
	return t.addFinalSummary(result.Get("first"))
}

func (t *tally) addFinalSummary(summary gjson.Result) error {
	t.sawRow = true
	return t.addSummary(t.groupOf([]gjson.Result{summary.Get("_id")}), summary)
}

func (t *tally) addSummary(g *group, summary gjson.Result) error {
	g.rows += summary.Get(summaryCount).Int()
	for i, source := range t.measured {
		if err := t.gatherSummary(&g.gathered[i], source, summary); err != nil {
			return err
		}
	}
	return t.checkSize()
}

// gatherSummary adds the totals that MongoDB took of a column.
func (t *tally) gatherSummary(into *gathered, source *measured, summary gjson.Result) error {
	into.count += summary.Get(source.member(summaryValues)).Int()
	if source.adds {
		sum, isNumber := readQuantity(summary.Get(source.member(summarySum)))
		if !isNumber || !sum.isFinite() {
			return errNeedsValues
		}
		into.sum.add(sum, 1)
	}
	for _, name := range []string{summaryLeast, summaryGreatest} {
		extreme := summary.Get(source.member(name))
		if extreme.Type == gjson.Null {
			continue
		}
		if err := source.check(extreme); err != nil {
			return err
		}
		if err := t.keepExtremes(into, source, extreme); err != nil {
			return err
		}
	}
	return nil
}

func (m *measured) member(name string) string { return name + strconv.Itoa(m.index) }

func periodMember(index int) string { return "period" + strconv.Itoa(index) }

func (p summaryPlan) keyIn(summary gjson.Result, index int) gjson.Result {
	return summary.Get("_id").Get(periodMember(index))
}
