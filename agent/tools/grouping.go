package tools

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const maxGroupKeys = 5

// grouping is a checked question, which MongoDB and a scan through Parse Server answer alike.
// With no measures it asks for the keys alone.
type grouping struct {
	groupParameters
	view  *security.View
	where security.Filter

	// row is the root of places, in which each comes after its parent.
	row    *place
	places []*place

	keys     []groupKey
	measures []*measure
	// measured holds each place that the measures read, once.
	measured []*measured
	having   *groupTest
	order    []groupOrder
	filling  *filling
	// isFacet counts a row once under each key, and allows a column that is protected on some rows.
	isFacet bool
}

// groupKey is one of the things that rows are grouped by.
type groupKey struct {
	place *place
	// period is set when the values are dates to be bucketed.
	period *period
	// flattens makes each member of a list a key, in place of the list.
	flattens bool
}

func newGrouping(view *security.View, where security.Filter) *grouping {
	return &grouping{view: view, where: where, row: &place{target: view}}
}

func (args groupArgs) grouping(ctx context.Context, call *agent.Call) (*grouping, error) {
	view, err := args.view(ctx, call, security.Find)
	if err != nil {
		return nil, err
	}
	view, err = inZone(view, args.Timezone)
	if err != nil {
		return nil, err
	}
	where, err := view.Where(args.Where)
	if err != nil {
		return nil, err
	}
	g := newGrouping(view, where)
	g.groupParameters = groupParameters{
		Interval: args.Interval, Timezone: args.Timezone, FlattenArrays: args.FlattenArrays, Limit: args.Limit,
	}
	if err := g.readKeys(args); err != nil {
		return nil, err
	}
	if err := g.readMeasures(args); err != nil {
		return nil, err
	}
	if err := g.readHaving(args.Having); err != nil {
		return nil, err
	}
	return g, g.readSort(args.Sort)
}

func (g *grouping) listsKeysOnly() bool { return len(g.measures) == 0 }

func (g *grouping) readKeys(args groupArgs) error {
	fields, err := fieldNames(args.Field)
	if err != nil {
		return err
	}
	more, err := fieldNames(args.By)
	if err != nil {
		return err
	}
	if len(fields)+len(more) > maxGroupKeys {
		return invalidArgument("Group by at most %d fields.", maxGroupKeys)
	}
	var spelled []string
	for _, written := range slices.Concat(fields, more) {
		name, err := g.readKey(written)
		if err != nil {
			return err
		}
		spelled = append(spelled, name)
	}
	g.Field = strings.Join(spelled, ",")
	if g.Interval == "" {
		return nil
	}
	if len(fields) == 0 {
		return invalidArgument(`Argument field must name a date, like "createdAt".`)
	}
	// Of several fields, the interval belongs to the first that is known to be a date.
	isDate := func(key groupKey) bool { return key.period == nil && key.place.field.Type == security.TypeDate }
	index := max(slices.IndexFunc(g.keys[:len(fields)], isDate), 0)
	if args.FillEmpty {
		allowed := dateRange{path: g.keys[index].place.path, now: g.view.Access().Now()}
		g.filling = &filling{key: index, spans: allowed.ofFilter(gjson.ParseBytes(args.Where))}
	}
	if own := g.keys[index].period; own != nil && own.interval != g.Interval {
		return invalidArgument("Field %s has two intervals. Write it without :%s.",
			g.keys[index].place.path, own.interval)
	}
	return g.bucket(&g.keys[index], g.Interval)
}

// fieldNames reads names that are joined by commas, or a list of names, which may hold commas.
func fieldNames(raw json.RawMessage) ([]string, error) {
	written := decodedText(gjson.ParseBytes(raw))
	var fields []string
	if written.Type == gjson.String {
		for name := range strings.SplitSeq(written.Str, ",") {
			if strings.TrimSpace(name) != "" {
				fields = append(fields, strings.TrimSpace(name))
			}
		}
	}
	for _, member := range written.Array() {
		if written.IsArray() && member.Type == gjson.String {
			fields = append(fields, member.Str)
		}
	}
	if written.Exists() && (len(fields) == 0 || len(fields) < len(written.Array())) {
		return nil, invalidArgument(`%s does not name fields. Write "state", or "state,client.country".`,
			names.Quote(written.String()))
	}
	return fields, nil
}

// decodedText returns the list or object that a string spells, or else the value itself.
func decodedText(value gjson.Result) gjson.Result {
	if inner := gjson.Parse(value.Str); inner.Type == gjson.JSON && gjson.Valid(value.Str) {
		return inner
	}
	return value
}

// readKey adds a key such as "state" or "due:month", and returns it as results spell it.
func (g *grouping) readKey(written string) (string, error) {
	path, interval := cutInterval(written)
	key, err := g.addKey(path, g.FlattenArrays)
	if err != nil {
		return "", err
	}
	if interval == "" {
		return key.place.path, nil
	}
	return key.place.path + ":" + interval, g.bucket(key, interval)
}

func (g *grouping) addKey(path string, flattens bool) (*groupKey, error) {
	p, err := g.placeAt(path)
	if err != nil {
		return nil, err
	}
	if isUngroupable(p.field.Type) {
		return nil, invalidArgument("Field %s is a %s, which rows cannot be grouped by.", p.path, p.field.Type)
	}
	if slices.ContainsFunc(g.keys, func(key groupKey) bool { return key.place == p }) {
		return nil, invalidArgument("Field %s is given twice. Name it once.", p.path)
	}
	key := groupKey{place: p, flattens: flattens && p.mayBeList()}
	p.leadToKey()
	if key.flattens {
		p.spreads = true
		p.isList = p.isList || p.isColumn()
	}
	g.keys = append(g.keys, key)
	return &g.keys[len(g.keys)-1], nil
}

// bucket turns a key's dates into periods. Each date of a list counts.
func (g *grouping) bucket(key *groupKey, interval string) error {
	p := key.place
	if p.field.Type != security.TypeDate && !p.mayBeList() {
		return invalidArgument("Field %s is a %s, and a period needs a Date. Use group_by with field %q.",
			p.path, p.field.Type, p.path)
	}
	zone := g.view.Access().Zone()
	key.period = &period{interval: interval, zone: zone}
	if g.Timezone == "" && zone != time.UTC {
		g.Timezone = zone.String()
	}
	if p.mayBeList() {
		key.flattens = true
		p.spreads = true
	}
	return nil
}

// run gathers the groups: all of them, or the first ones past the limit and the total of all.
func (g *grouping) run(ctx context.Context, call *agent.Call) (*tally, error) {
	if !call.AggregatesDirectly(ctx, g.view, g.where) {
		return g.scan(ctx, call)
	}
	totals, err := summaryPlan{grouping: g, reduces: true, totals: g.expectsCut()}.run(ctx, call)
	if errors.Is(err, errNeedsValues) {
		totals, err = summaryPlan{grouping: g}.run(ctx, call)
	}
	// A database that is too old for the pipeline leaves the scan.
	if errors.Is(err, errors.ErrUnsupported) {
		return g.scan(ctx, call)
	}
	return totals, err
}
