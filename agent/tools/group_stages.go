package tools

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// maxProjectedDepth keeps a projection well inside the limits of a pipeline. Deeper places come whole.
const maxProjectedDepth = 5

// typeMembers tell a pointer, a blanked value or a typed one from a plain object.
var typeMembers = []string{"__type", "className", "objectId", "__redacted"}

// groupStages return the stages that follow the filter, up to the one that gives the summaries.
func (p summaryPlan) groupStages() []any {
	summary := expression{summaryCount: expression{"$sum": 1}}
	for _, source := range p.measured {
		if p.reducesValues(source) {
			source.accumulate(summary)
		}
	}
	if !p.isFinal() {
		summary["_id"] = p.alikeRows()
		return append(p.narrowingStages(), expression{"$group": summary})
	}
	summary["_id"] = p.keys[0].expression()
	if by := p.firstOrder(); by.measure != nil && by.measure.of != nil {
		summary[soleMeasure] = by.measure.accumulator()
	}
	return append(p.unwindingStages(), expression{"$group": summary})
}

// accumulate adds what a summary must hold of a column.
func (m *measured) accumulate(summary expression) {
	value := "$" + m.place.path
	if m.counts {
		summary[m.member(summaryValues)] = countOfValues(value)
	}
	if m.adds {
		summary[m.member(summarySum)] = expression{"$sum": value}
	}
	if m.keepsLeast {
		summary[m.member(summaryLeast)] = expression{"$min": value}
	}
	// $sum skips what is no number. All of that sorts above the numbers, so the greatest value shows it.
	if m.keepsGreatest || m.needsNumbers() {
		summary[m.member(summaryGreatest)] = expression{"$max": value}
	}
}

func countOfValues(value string) expression {
	isSet := expression{"$gt": []any{value, nil}}
	return expression{"$sum": expression{"$cond": []any{isSet, 1, 0}}}
}

// accumulator returns MongoDB's own form of a measure that it can reduce.
func (m *measure) accumulator() expression {
	switch {
	case m.of == nil:
		return expression{"$sum": 1}
	case m.operation == opCount:
		return countOfValues("$" + m.of.place.path)
	}
	return expression{"$" + m.operation: "$" + m.of.place.path}
}

func (k groupKey) expression() any {
	switch {
	case k.period != nil:
		return k.period.expression("$" + k.place.path)
	case k.place.isConcealedPointer():
		return nil
	}
	return "$" + k.place.path
}

func (g *grouping) unwindingStages() []any {
	if !g.keys[0].flattens {
		return nil
	}
	return []any{stage{Unwind: "$" + g.keys[0].place.path}}
}

// alikeRows returns the _id under which rows differ in nothing that the walker reads.
func (p summaryPlan) alikeRows() expression {
	id := expression{}
	for i, key := range p.keys {
		if p.reducesKey(key) {
			id[periodMember(i)] = key.expression()
		}
	}
	row := expression{}
	for _, column := range p.row.parts {
		if len(column.parts) > 0 || p.walks(column) {
			row[column.path] = "$" + column.path
		}
	}
	id["row"] = row
	return id
}

// walks reports whether the walker reads the whole value of a place.
func (p summaryPlan) walks(at *place) bool {
	isKey := slices.ContainsFunc(p.keys, func(key groupKey) bool { return key.place == at && !p.reducesKey(key) })
	isReadHere := func(source *measured) bool { return source.place == at && !p.reducesValues(source) }
	return isKey || slices.ContainsFunc(p.measured, isReadHere)
}

// narrowingStages cut Objects and lists down to the parts that are read, which makes more rows alike.
func (p summaryPlan) narrowingStages() []any {
	if !slices.ContainsFunc(p.row.parts, p.narrows) {
		return nil
	}
	kept := expression{}
	for _, column := range p.row.parts {
		p.project(kept, column, 1)
	}
	return []any{stage{Project: kept}}
}

// narrows reports whether a projection can name just the parts of a place that are read.
func (p summaryPlan) narrows(at *place) bool {
	if len(at.parts) == 0 || at.target != nil || p.walks(at) {
		return false
	}
	return !slices.ContainsFunc(at.parts, func(part *place) bool {
		return !names.IsField(part.field.Name) || slices.Contains(typeMembers, part.field.Name)
	})
}

func (p summaryPlan) project(kept expression, at *place, depth int) {
	if depth == maxProjectedDepth || !p.narrows(at) {
		kept[at.path] = 1
		return
	}
	for _, name := range typeMembers {
		kept[at.path+"."+name] = 1
	}
	for _, part := range at.parts {
		p.project(kept, part, depth+1)
	}
}

// firstOrder returns what the groups are sorted by before all else.
func (g *grouping) firstOrder() groupOrder {
	if len(g.order) == 0 {
		return groupOrder{direction: 1}
	}
	return g.order[0]
}

// cutStages give the first groups, each beside the total of all if the plan asks for that.
func (p summaryPlan) cutStages() []any {
	var stages []any
	if p.having != nil {
		match, _ := p.having.onCount()
		stages = append(stages, stage{Match: match})
	}
	by := p.firstOrder()
	order := &sortStage{ID: by.direction}
	if by.measure != nil && by.measure.of == nil {
		order = &sortStage{Count: by.direction, ID: 1}
	} else if by.measure != nil {
		order = &sortStage{Value: by.direction, ID: 1}
	}
	first := []any{stage{Sort: order}, stage{Limit: p.Limit + 1}}
	if !p.totals {
		return append(stages, first...)
	}
	branches := expression{
		"first": first,
		"all":   []expression{{"$group": p.totalOfSummaries()}},
	}
	// One result could not hold many long keys.
	return append(stages, expression{"$facet": branches}, stage{Unwind: "$first"})
}

func (p summaryPlan) totalOfSummaries() expression {
	total := expression{
		"_id":        nil,
		"groups":     expression{"$sum": 1},
		summaryCount: expression{"$sum": "$" + summaryCount},
	}
	merging := map[string]string{
		summaryValues: "$sum", summarySum: "$sum", summaryLeast: "$min", summaryGreatest: "$max",
	}
	for _, source := range p.measured {
		held := expression{}
		source.accumulate(held)
		for name, operator := range merging {
			if member := source.member(name); held[member] != nil {
				total[member] = expression{operator: "$" + member}
			}
		}
	}
	return total
}

// isOnePipeline reports whether wholePipeline can spell the question.
func (g *grouping) isOnePipeline() bool {
	isPlain := g.having == nil && g.filling == nil && len(g.order) <= 1
	if !isPlain || len(g.measures) > 1 || len(g.measures) == 1 && g.measures[0].name != soleMeasure {
		return false
	}
	isKept := func(m *measured) bool { return m.ranks || m.tellsApart || m.place.isList }
	if len(g.keys) != 1 || slices.ContainsFunc(g.measured, isKept) {
		return false
	}
	return !slices.ContainsFunc(g.places, func(p *place) bool { return !p.isColumn() })
}

// wholePipeline returns the question as a caller would write it, with no order that they did not ask for.
func (g *grouping) wholePipeline() []any {
	grouped := &groupStage{ID: g.keys[0].expression()}
	if !g.listsKeysOnly() {
		grouped.Value = g.measures[0].accumulator()
	}
	stages := append(g.unwindingStages(), stage{Group: grouped})
	if by := g.firstOrder(); by.measure != nil {
		stages = append(stages, stage{Sort: &sortStage{Value: by.direction, ID: 1}})
	} else if len(g.order) > 0 {
		stages = append(stages, stage{Sort: &sortStage{ID: by.direction}})
	}
	return append(stages, stage{Limit: g.Limit + 1})
}
