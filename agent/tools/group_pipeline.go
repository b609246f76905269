package tools

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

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
var scalarTypes = []security.FieldType{
	security.TypeString,
	security.TypeNumber,
	security.TypeBoolean,
	security.TypeDate,
	security.TypePointer,
}

// stagesToRun leaves the cut to MongoDB only for scalar keys. Others may still merge, as objects
// do whose members are in another order, so the tally needs every group.
func (g *grouping) stagesToRun() []stage {
	stages := g.stages()
	at := slices.IndexFunc(stages, func(s stage) bool { return s.Group != nil })
	if g.Operation == opAvg {
		value := "$" + g.ValueField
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
	return append(stages,
		stage{Group: &groupStage{ID: g.keyExpression(), Value: g.accumulator()}},
		stage{Sort: order},
		stage{Limit: g.Limit + 1},
	)
}

type dateToString struct {
	Date     string `json:"date"`
	Format   string `json:"format"`
	Timezone string `json:"timezone"`
}

func (g *grouping) keyExpression() any {
	switch {
	case g.period != nil:
		return expression{"$dateToString": dateToString{
			Date:     "$" + g.Field,
			Format:   periodFormats[g.Interval].mongo,
			Timezone: g.period.zone.String(),
		}}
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
