package tools

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	opCount    = "count"
	opDistinct = "distinct"
	opSum      = "sum"
	opAvg      = "avg"
	opMin      = "min"
	opMax      = "max"
	opMedian   = "median"

	maxMeasures = 12
	// soleMeasure is the name of the measure that the operation argument asks for.
	soleMeasure = "value"
)

var operationsByName = map[string]string{
	opCount: opCount, opSum: opSum, "total": opSum, opAvg: opAvg, "average": opAvg, "mean": opAvg,
	opMin: opMin, "minimum": opMin, opMax: opMax, "maximum": opMax, opMedian: opMedian,
	opDistinct: opDistinct, "countdistinct": opDistinct, "distinctcount": opDistinct, "unique": opDistinct,
}

var (
	percentileName = regexp.MustCompile(`^(?:p|percentile)(100|\d\d?(?:\.\d{1,6})?)$`)
	// measureAlias finds the name in "sum:cost as total".
	measureAlias = regexp.MustCompile(`(?i)^(.+)\s+as\s+(\w+)$`)
	// measureForms find the operation and the field in "count(distinct a)", "sum(a)", "sum:a" and "sum_a".
	measureForms = []*regexp.Regexp{
		regexp.MustCompile(`(?i)^count\s*\(\s*(distinct)\s+(.+?)\s*\)$`),
		regexp.MustCompile(`(?i)^count[\s:_]+(distinct)[\s:_]+(.+)$`),
		regexp.MustCompile(`^([$\w.]+)\s*\(\s*(.*?)\s*\)$`),
		regexp.MustCompile(`^([$\w.]+)[\s:]+(.+)$`),
		regexp.MustCompile(`^([a-zA-Z\d.]+)_(.+)$`),
	}
)

// measure is one figure that is worked out for each group.
type measure struct {
	name      string
	index     int
	operation string
	// percent is set for a median or a percentile.
	percent string
	// of is nil for a count of rows.
	of *measured
	// unlisted marks one that only having or sort names.
	unlisted bool
}

// measured is a place whose values feed measures, and what those need kept of them.
type measured struct {
	place *place
	index int

	counts, adds, ranks, tellsApart bool
	keepsLeast, keepsGreatest       bool
}

// needsNumbers reports whether any other value is an error.
func (m *measured) needsNumbers() bool {
	return m.adds || m.ranks || m.place.field.Type == security.TypeNumber && (m.keepsLeast || m.keepsGreatest)
}

// writtenMeasure is a measure as the caller gave it, with the operation in its one spelling.
type writtenMeasure struct{ operation, field, alias string }

// readOperation returns an operation's one spelling, or "" if there is none such.
func readOperation(written string) string {
	name := strings.ToLower(strings.NewReplacer("_", "", " ", "", "$", "").Replace(written))
	if parts := percentileName.FindStringSubmatch(name); parts != nil {
		percent, _ := strconv.ParseFloat(parts[1], 64) // The pattern admits only numbers.
		return "p" + strconv.FormatFloat(percent, 'f', -1, 64)
	}
	return operationsByName[name]
}

// parseMeasure reads "sum:cost" and its variants. The operation is empty if the text is none of them.
func parseMeasure(text string) writtenMeasure {
	text = strings.TrimSpace(text)
	parts := measureAlias.FindStringSubmatch(text)
	if parts == nil || readOperation(text) != "" {
		return parseUnnamedMeasure(text)
	}
	written := parseUnnamedMeasure(strings.TrimSpace(parts[1]))
	written.alias = parts[2]
	return written
}

func parseUnnamedMeasure(text string) writtenMeasure {
	if operation := readOperation(text); operation != "" {
		return writtenMeasure{operation: operation}
	}
	for _, form := range measureForms {
		if parts := form.FindStringSubmatch(text); parts != nil && readOperation(parts[1]) != "" {
			return writtenMeasure{operation: readOperation(parts[1]), field: parts[2]}
		}
	}
	field, operation, _ := strings.Cut(text, ":")
	return writtenMeasure{operation: readOperation(operation), field: field}
}

// parseMeasures reads one entry of measures: text, {"op": "sum", "field": "cost", "as": "total"},
// {"sum": "cost"}, {"total": "sum:cost"} or {"total": {"$sum": "$cost"}}.
func parseMeasures(entry gjson.Result) []writtenMeasure {
	if !entry.IsObject() {
		return []writtenMeasure{parseMeasure(entry.Str)}
	}
	if operation := extjson.MemberText(entry, "operation", "op", "function", "type"); operation != "" {
		written := parseMeasure(operation)
		field := extjson.MemberText(entry, "field", "value_field")
		written.field = cmp.Or(field, written.field)
		written.alias = extjson.MemberText(entry, "as", "name", "alias")
		if len(entry.Map()) > countSet(operation, field, written.alias) {
			// A member that is not understood could have changed the meaning.
			return []writtenMeasure{{}}
		}
		return []writtenMeasure{written}
	}
	var all []writtenMeasure
	for key, value := range entry.ForEach {
		all = append(all, parseMeasureMember(key.Str, value))
	}
	return all
}

func parseMeasureMember(key string, value gjson.Result) writtenMeasure {
	if value.IsObject() {
		inner := parseMeasures(value)
		if len(inner) != 1 {
			return writtenMeasure{}
		}
		inner[0].alias = key
		return inner[0]
	}
	written := parseMeasure(value.Str)
	operation := readOperation(key)
	switch {
	case operation == opSum && value.Raw == "1":
		return writtenMeasure{operation: opCount}
	case operation != "" && !strings.ContainsAny(value.Str, ":("):
		return writtenMeasure{operation: operation, field: value.Str}
	case written.field == "" && written.operation != opCount:
		written.field = key
	default:
		written.alias = key
	}
	return written
}

func countSet(texts ...string) int {
	return len(slices.DeleteFunc(texts, func(text string) bool { return text == "" }))
}

func errNoSuchMeasure(written string) error {
	return invalidArgument(`%s is not a measure. Give measures like ["count", "sum:cost", "p90:cost"]. `+
		"The operations are count, distinct, sum, avg, min, max, median, and p0 to p100.", names.Quote(written))
}

func (g *grouping) readMeasures(args groupArgs) error {
	if args.ValueField != "" {
		// A count of rows ignores the field, which must be one that the caller may use all the same.
		if _, err := newGrouping(g.view, nil).placeAt(args.ValueField); err != nil {
			return err
		}
	}
	entries := args.Measures
	if args.Operation != "" {
		entries = slices.Insert(entries, 0, json.RawMessage(gjson.AppendJSONString(nil, args.Operation)))
	}
	for _, raw := range entries {
		if err := g.readMeasureEntry(gjson.ParseBytes(raw), args.ValueField); err != nil {
			return err
		}
	}
	if len(entries) > 0 && len(g.measures) == 0 {
		return errNoSuchMeasure("{}")
	}
	if len(args.Measures) == 0 && len(g.measures) == 1 {
		sole := g.measures[0]
		sole.name = soleMeasure
		g.Operation = sole.operation
		if sole.of != nil {
			g.ValueField = sole.of.place.path
		}
	}
	return nil
}

func (g *grouping) readMeasureEntry(entry gjson.Result, valueField string) error {
	for _, written := range parseMeasures(entry) {
		if written.operation == "" {
			return errNoSuchMeasure(entry.String())
		}
		if written.operation != opCount {
			written.field = cmp.Or(written.field, valueField)
		}
		if _, err := g.addMeasure(written); err != nil {
			return err
		}
	}
	return nil
}

// addMeasure returns the measure that is there already, if there is one of that name and meaning.
func (g *grouping) addMeasure(written writtenMeasure) (*measure, error) {
	m := &measure{name: written.operation, index: len(g.measures), operation: written.operation}
	if m.operation == opMedian {
		m.percent = "50"
	} else if percent, isPercentile := strings.CutPrefix(m.operation, "p"); isPercentile {
		m.percent = percent
	}
	if written.field != "" && written.field != "*" {
		if err := g.takeOf(m, written.field); err != nil {
			return nil, err
		}
		m.name += ":" + m.of.place.path
	}
	if m.of == nil && m.operation != opCount {
		return nil, invalidArgument(`Operation %s needs value_field, the field to take it of, `+
			`or measures like ["%[1]s:cost"].`, m.operation)
	}
	m.name = cmp.Or(written.alias, m.name)
	for _, other := range g.measures {
		if other.operation == m.operation && other.of == m.of && (written.alias == "" || other.name == m.name) {
			return other, nil
		}
	}
	isTaken := slices.ContainsFunc(g.measures, func(other *measure) bool { return other.name == m.name })
	if isTaken || m.name == "key" || m.name == "group_count" || written.alias != "" && !names.IsField(m.name) {
		return nil, invalidArgument(`%s cannot name this measure. Choose another, like "sum:cost as spent".`,
			names.Quote(m.name))
	}
	if len(g.measures) == maxMeasures {
		return nil, invalidArgument("One call takes at most %d measures.", maxMeasures)
	}
	g.measures = append(g.measures, m)
	return m, nil
}

// takeOf checks the field that a measure is taken of, and notes what to keep of its values.
func (g *grouping) takeOf(m *measure, field string) error {
	p, err := g.placeAt(field)
	if err != nil {
		return err
	}
	if err := m.checkType(p); err != nil {
		return err
	}
	index := slices.IndexFunc(g.measured, func(source *measured) bool { return source.place == p })
	if index < 0 {
		index = len(g.measured)
		g.measured = append(g.measured, &measured{place: p, index: index})
	}
	m.of = g.measured[index]
	switch m.operation {
	case opCount:
		m.of.counts = true
	case opDistinct:
		m.of.tellsApart = true
	case opSum:
		m.of.adds = true
	case opAvg:
		m.of.adds = true
		m.of.counts = true
	case opMin:
		m.of.keepsLeast = true
	case opMax:
		m.of.keepsGreatest = true
	default:
		m.of.ranks = true
	}
	return nil
}

func (m *measure) isExtreme() bool { return m.operation == opMin || m.operation == opMax }

func (m *measure) checkType(p *place) error {
	kind := p.field.Type
	switch {
	case kind == security.TypeNumber || p.mayBeList():
		return nil
	case isUngroupable(kind):
		return invalidArgument("Field %s is a %s, which cannot be measured.", p.path, kind)
	case m.operation == opCount || m.operation == opDistinct:
		return p.checkTarget()
	case !m.isExtreme():
		return invalidArgument(`Operation %s needs a Number, and %s is a %s.%s`, m.operation, p.path, kind, m.advice(p))
	case kind != security.TypeDate && kind != security.TypeString:
		return invalidArgument("Operation %s needs a Number, a Date or a String, and %s is a %s.%s",
			m.operation, p.path, kind, m.advice(p))
	}
	return nil
}

// advice gives a measure that the place's type allows.
func (m *measure) advice(p *place) string {
	if p.isConcealedPointer() {
		return ""
	}
	if p.field.Type == security.TypeObject || p.field.Type == security.TypePointer {
		return ` Name a part of it, like measures ["` + m.operation + ":" + p.path + `.amount"].`
	}
	return ` To count its values, use measures ["distinct:` + p.path + `"].`
}

// measureNamed returns the measure that having or sort means, and adds it if the call lacks it.
// It returns nil if the name is no measure's.
func (g *grouping) measureNamed(name string) (*measure, error) {
	if i := slices.IndexFunc(g.measures, func(m *measure) bool { return m.name == name }); i >= 0 {
		return g.measures[i], nil
	}
	if name == soleMeasure {
		return g.measures[0], nil
	}
	written := parseMeasure(name)
	// A bare operation, or a bare field, stands for the only measure that has it.
	meant := slices.DeleteFunc(slices.Clone(g.measures), func(m *measure) bool {
		isBare := written.field == "" && m.operation != opCount && m.operation == written.operation
		return m.unlisted || !isBare && (m.of == nil || m.of.place.path != name)
	})
	if len(meant) == 1 {
		return meant[0], nil
	}
	if written.operation == "" || written.field == "" && written.operation != opCount {
		return nil, nil
	}
	known := len(g.measures)
	written.alias = ""
	m, err := g.addMeasure(written)
	if len(g.measures) > known {
		m.unlisted = true
	}
	return m, err
}
