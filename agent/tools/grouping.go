package tools

import (
	"context"
	"errors"
	"math"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	opCount   = "count"
	opSum     = "sum"
	opAvg     = "avg"
	opAverage = "average"
	opMin     = "min"
	opMax     = "max"

	byValueDesc = "value_desc"
	byValueAsc  = "value_asc"
	byKeyDesc   = "key_desc"
	byKeyAsc    = "key_asc"
)

// unknownType is the type of every field where the schema cannot be read.
const unknownType security.FieldType = ""

// grouping is a checked question, which MongoDB and a scan through Parse Server answer alike.
// With no Operation it asks for the keys alone.
type grouping struct {
	groupParameters
	view  *security.View
	where security.Filter
	key   security.Field
	// period is set when the keys are dates to be bucketed.
	period *period
}

func (args groupArgs) grouping(ctx context.Context, call *agent.Call) (*grouping, error) {
	q, err := args.query(ctx, call, security.Find)
	if err != nil {
		return nil, err
	}
	g := &grouping{groupParameters: args.groupParameters, view: q.View, where: q.Where}
	if err := g.resolveKey(); err != nil {
		return nil, err
	}
	return g, g.resolveValue()
}

func (g *grouping) resolveKey() error {
	key, err := g.view.Comparable(g.Field)
	if err != nil {
		return err
	}
	g.key = key
	g.Field = key.Name
	if g.Interval != "" {
		return g.resolvePeriod()
	}
	switch key.Type {
	case security.TypeRelation, security.TypeFile, security.TypeBytes:
		return invalidArgument("Field %s is a %s, which rows cannot be grouped by.", g.Field, key.Type)
	}
	return nil
}

func (g *grouping) resolvePeriod() error {
	if g.key.Type != security.TypeDate && g.key.Type != unknownType {
		return invalidArgument("Field %s is a %s, and group_by_date needs a Date. Use group_by.", g.Field, g.key.Type)
	}
	var err error
	g.period, err = newPeriod(g.Interval, g.Timezone)
	return err
}

func (g *grouping) resolveValue() error {
	needed := g.Operation != opCount && g.Operation != ""
	if g.ValueField == "" {
		if needed {
			return invalidArgument("Operation %s needs value_field, the field to take it of.", g.Operation)
		}
		return nil
	}
	field, err := g.view.Comparable(g.ValueField)
	if err != nil {
		return err
	}
	if !needed {
		g.ValueField = ""
		return nil
	}
	g.ValueField = field.Name
	return g.checkValueType(field)
}

func (g *grouping) checkValueType(field security.Field) error {
	if field.Type == security.TypeNumber || field.Type == unknownType {
		return nil
	}
	if g.adds() {
		return invalidArgument("Operation %s needs a Number, and %s is a %s.", g.Operation, field.Name, field.Type)
	}
	if field.Type != security.TypeDate && field.Type != security.TypeString {
		return invalidArgument("Operation %s needs a Number, a Date or a String, and %s is a %s.",
			g.Operation, field.Name, field.Type)
	}
	return nil
}

func (g *grouping) adds() bool { return g.Operation == opSum || g.Operation == opAvg }

func (g *grouping) flattens() bool {
	return g.FlattenArrays && (g.key.Type == security.TypeArray || g.key.Type == unknownType)
}

func (g *grouping) sortsByValue() bool { return g.Sort == byValueAsc || g.Sort == byValueDesc }

// direction is that of the first sort key: 1 or -1.
func (g *grouping) direction() int {
	if g.Sort == byValueDesc || g.Sort == byKeyDesc || g.Sort == "desc" {
		return -1
	}
	return 1
}

// run returns the groups in order: all of them, or at least one more than the limit.
func (g *grouping) run(ctx context.Context, call *agent.Call) ([]*group, error) {
	if call.AggregatesDirectly(ctx, g.view, g.where) {
		totals := newTally(g)
		err := g.aggregate(ctx, call, totals)
		if err == nil {
			return totals.sorted(), nil
		}
		// A database that is too old for the pipeline leaves the scan.
		if !errors.Is(err, errors.ErrUnsupported) {
			return nil, err
		}
	}
	totals := newTally(g)
	if err := g.scan(ctx, call, totals); err != nil {
		return nil, err
	}
	return totals.sorted(), nil
}

// scan pages through the rows as the caller.
func (g *grouping) scan(ctx context.Context, call *agent.Call, totals *tally) error {
	q, err := g.scanQuery()
	if err != nil {
		return err
	}
	scanned := 0
	for row, err := range call.Find(ctx, q) {
		if err != nil {
			return err
		}
		scanned++
		if scanned > call.MaxScanRows() {
			return g.errTooManyRows(call.MaxScanRows())
		}
		if err := g.addRow(totals, gjson.ParseBytes(row)); err != nil {
			return err
		}
		if scanned%rowsEachProgress == 0 {
			call.Progress(scanned, 0)
		}
	}
	return nil
}

// scanQuery asks for the key and the value of every matching row.
func (g *grouping) scanQuery() (security.Query, error) {
	order, err := g.view.Order("objectId", g.where)
	if err != nil {
		return security.Query{}, err
	}
	keys := []string{g.Field}
	if g.ValueField != "" {
		keys = append(keys, g.ValueField)
	}
	selection, err := g.view.Select(keys, nil)
	if err != nil {
		return security.Query{}, err
	}
	// No limit: the reader's would count rows that the View then drops, and end the scan unnoticed.
	return security.Query{View: g.view, Where: g.where, Order: order, Select: selection, Limit: math.MaxInt32}, nil
}

func (g *grouping) errTooManyRows(limit int) error {
	return security.Errorf(security.InvalidQuery,
		"More than %d rows of %s match, which is more than one call can group here. "+
			"Narrow where, for instance to a range of createdAt, and combine the answers.",
		limit, g.view.Class())
}

func (g *grouping) addRow(totals *tally, row gjson.Result) error {
	key := row.Get(g.Field)
	// A count is a sum of ones.
	value := gjson.Parse("1")
	if g.ValueField != "" {
		value = row.Get(g.ValueField)
	}
	// Only without a schema can these two mistakes get this far.
	if g.adds() && value.Type != gjson.Number && value.Type != gjson.Null {
		return invalidArgument("Operation %s needs a Number, and %s holds other values.", g.Operation, g.ValueField)
	}
	if g.period != nil && key.Type != gjson.Null {
		periodKey, isDate := g.period.of(key.Str)
		if !isDate {
			return invalidArgument("Field %s holds values that are not dates. Use group_by.", g.Field)
		}
		key = periodKey
	}
	keys := []gjson.Result{key}
	if g.flattens() {
		keys = key.Array()
	}
	for _, key := range keys {
		if err := totals.add(key, value, 1); err != nil {
			return err
		}
	}
	return nil
}
