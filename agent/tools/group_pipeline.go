package tools

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// stage is one stage of a grouping's pipeline, in API names.
type stage struct {
	Match  json.RawMessage `json:"$match,omitempty"`
	Unwind string          `json:"$unwind,omitempty"`
	Group  *groupStage     `json:"$group,omitempty"`
	Sort   *sortStage      `json:"$sort,omitempty"`
	Limit  int             `json:"$limit,omitempty"`
}

type groupStage struct {
	ID    any        `json:"_id"`
	Value expression `json:"value,omitempty"`
	// Sum and Count are the parts of an average, which unlike it can be merged.
	Sum   expression `json:"sum,omitempty"`
	Count expression `json:"count,omitempty"`
}

type sortStage struct {
	Value int `json:"value,omitempty"`
	ID    int `json:"_id"`
}

// expression is an operator with its operand.
type expression map[string]any

// aggregate has MongoDB gather the groups.
func (g *grouping) aggregate(ctx context.Context, call *agent.Call, totals *tally) error {
	stages, err := json.Marshal(g.stagesToRun())
	if err != nil {
		return err
	}
	pipeline, err := call.Pipeline(ctx, g.view, g.where, stages)
	if err != nil {
		return err
	}
	for row, err := range pipeline.Rows(ctx) {
		if err != nil {
			return err
		}
		parts := gjson.ParseBytes(row)
		value := parts.Get("value")
		if g.Operation == opAvg {
			value = parts.Get("sum")
		}
		if err := totals.add(parts.Get("_id"), value, parts.Get("count").Int()); err != nil {
			return err
		}
	}
	return nil
}

// scalarTypes are those whose values MongoDB tells apart and orders as a tally does.
var scalarTypes = []security.FieldType{security.TypeString, security.TypeNumber, security.TypeBoolean, security.TypeDate, security.TypePointer}

// stagesToRun leaves the cut to MongoDB only for scalar keys. Others may still merge, as objects
// do whose members are in another order, so the tally needs every group.
func (g *grouping) stagesToRun() []stage {
	stages := g.stages()
	at := slices.IndexFunc(stages, func(s stage) bool { return s.Group != nil })
	if value := "$" + g.ValueField; g.Operation == opAvg {
		stages[at].Group.Sum = expression{"$sum": value}
		stages[at].Group.Count = expression{"$sum": expression{"$cond": []any{expression{"$isNumber": value}, 1, 0}}}
	}
	if slices.Contains(scalarTypes, g.key.Type) {
		return stages
	}
	return stages[:at+1]
}

// stages returns the pipeline that follows the filter.
func (g *grouping) stages() []stage {
	var stages []stage
	if g.flattens() {
		stages = append(stages, stage{Unwind: "$" + g.Field})
	}
	order := &sortStage{ID: g.direction()}
	if g.sortsByValue() {
		order = &sortStage{Value: g.direction(), ID: 1}
	}
	return append(stages, stage{Group: &groupStage{ID: g.keyExpression(), Value: g.accumulator()}}, stage{Sort: order}, stage{Limit: g.Limit + 1})
}

func (g *grouping) keyExpression() any {
	switch {
	case g.period != nil:
		return expression{"$dateToString": struct {
			Date     string `json:"date"`
			Format   string `json:"format"`
			Timezone string `json:"timezone"`
		}{"$" + g.Field, periodFormats[g.Interval].mongo, g.period.zone.String()}}
	case g.key.Type == security.TypePointer && g.view.Access().Conceals(g.key.TargetClass):
		return nil
	}
	return "$" + g.Field
}

func (g *grouping) accumulator() expression {
	switch g.Operation {
	case "":
		return nil
	case opCount:
		return expression{"$sum": 1}
	}
	return expression{"$" + g.Operation: "$" + g.ValueField}
}

// shownStages returns the question as a pipeline: the caller's own filter, and no order that they
// did not ask for.
func (g *grouping) shownStages(where json.RawMessage) []stage {
	var shown []stage
	if g.where != nil {
		shown = append(shown, stage{Match: where})
	}
	for _, s := range g.stages() {
		if s.Sort == nil || g.Sort != "" {
			shown = append(shown, s)
		}
	}
	return shown
}
