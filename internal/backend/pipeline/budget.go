package pipeline

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/regexcost"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// MongoDB cannot stop inside an expression, and bounds little of what one builds. So each stage gets an
// estimate of its bytes and its work for one row, as an [amount]. If that is too much for any row, the
// pipeline is refused. If it is a small multiple of the row, the stage runs as it is. Otherwise a guard
// before the stage computes the estimate for each row, which by then holds only the View.

const (
	maxRowBytes = 16 << 20
	maxRowSteps = 5_000_000
	// maxRowsOfRow bounds what lists that are unwound together make of one row.
	maxRowsOfRow = 250_000
	// maxKeptOfRow bounds the constants that all stages together keep of those rows.
	maxKeptOfRow = 32 << 20
	// maxGatheringBranches bounds how often a $facet can take MongoDB's memory for one stage.
	maxGatheringBranches = 4
	// maxKeptBytes bounds what constants add to each row that a stage keeps.
	maxKeptBytes     = 64 << 10
	maxComputedRange = 10_000
	maxBranches      = 32

	// Up to these, a stage needs no guard.
	freeCopies       = 4
	freeBytes        = 1 << 20
	freeStepsPerByte = 1
	// gatheredCopies stands for a list of many rows, which only MongoDB's own limit bounds.
	gatheredCopies = 3
	// assumedRows stands for the size of a class that is joined with no key.
	assumedRows = 1000
)

// budget is what the stages of one call have taken, whatever the rows.
type budget struct {
	// bytes and steps are summed, since MongoDB computes the constants of all stages before it starts.
	bytes, steps float64
	branches     int
	// keptBytes is what all stages keep of the constants and ranges that one row gives.
	keptBytes float64
	effort    int
	patterns  regexcost.Budget
	// joins and loops count those around what is being compiled.
	joins, loops int
	// amplifies is set if the stages can make much more than they read.
	amplifies bool
}

// extent is what is known of the size of the rows between two stages.
type extent struct {
	// A row has at most so many copies of the largest stored row, and so many further bytes.
	copies, added float64
	// fields are those whose size constants decide.
	fields map[string]size
	// rows is how many constants have made of one stored row.
	rows float64
}

func (s *source) extent() extent {
	fields := map[string]size{}
	for _, column := range s.columns {
		switch column.Type {
		case security.TypeNumber, security.TypeBoolean, security.TypeDate:
			fields[column.Name] = scalarSize()
		default:
		}
	}
	return extent{copies: 1, fields: fields, rows: 1}
}

// forgetting returns the extent without what it knows of the field that holds a path.
func (x extent) forgetting(path string) extent {
	field, _, _ := strings.Cut(path, ".")
	x.fields = maps.Clone(x.fields)
	delete(x.fields, field)
	return x
}

func (x extent) fixedBytes() (sum float64) {
	for _, field := range x.fields {
		sum += field.bytes.least()
	}
	return sum
}

func tooCostly(format string, args ...any) error {
	return fault.LimitQueryCost.Errorf(fault.InvalidQuery, format, args...)
}

func errTooLarge(stage string) error {
	return tooCostly("%s could build more than %d MiB for one row. Use shorter ranges, repeat fewer values, "+
		"or first drop large fields with $project, or cut them with $slice or $substrCP.", stage, maxRowBytes>>20)
}

func errTooSlow(stage string) error {
	return tooCostly("%s could take more than %d steps for one row. Nest fewer loops and searches, $unwind a list "+
		"and $group it, or first cut long values with $slice or $substrCP.", stage, maxRowSteps)
}

func errTooManyRows() error {
	return tooCostly("$unwind and joins would multiply one row into more than %d. Unwind one list at a time with a "+
		"$group between, $filter the lists first, or join by localField and foreignField.", maxRowsOfRow)
}

func checkKept(stage string, bytes float64) error {
	if bytes > maxKeptBytes {
		return tooCostly("%s would keep more than %d KiB of constants and ranges for each row. "+
			"Build them after it.", stage, maxKeptBytes>>10)
	}
	return nil
}

// keep counts a stage that holds on to so many bytes of constants, in each of the rows that one row gives.
func (e *estimator) keep(stage string, bytes, rows float64) error {
	if err := checkKept(stage, bytes); err != nil {
		return err
	}
	e.keptBytes += bytes * rows
	if e.keptBytes > maxKeptOfRow {
		return tooCostly("Up to %s, the pipeline would keep more than %d MiB of constants and ranges for one row. "+
			"Unwind fewer, or build them afterwards.", stage, maxKeptOfRow>>20)
	}
	return nil
}

// demand is what a stage asks for each row.
type demand struct {
	// cost has the bytes of its new values.
	cost
	// keepsRow is set if those are added to the row. joined is the copies that a join then adds.
	keepsRow bool
	joined   float64
	// rows is what a run of $unwind makes of the row, if that is a product.
	rows amount
}

// admit charges a stage's demand, and returns the guards that must run before it.
func (e *estimator) admit(stage string, d demand, x *extent) (bson.A, error) {
	if e.refusal != nil {
		return nil, e.refusal
	}
	bytes := greatest(d.bytes, d.held)
	e.bytes += bytes.least()
	e.steps += d.work.least()
	switch {
	case e.bytes > maxRowBytes:
		return nil, errTooLarge(stage)
	case e.steps > maxRowSteps:
		return nil, errTooSlow(stage)
	case d.rows.least() > maxRowsOfRow:
		return nil, errTooManyRows()
	}
	multiple := e.multiple(d.bytes)
	if d.keepsRow {
		multiple++
		bytes = total(bytes, e.unknown(measure{kind: bytesOf, root: current}))
	}
	copies, added := x.copies*multiple+d.joined, x.added*multiple+d.bytes[""]
	grows := copies > max(freeCopies, x.copies) || added > freeBytes

	var bounds []bound
	if grows || e.multiple(d.held)*max(x.copies, 1) > freeCopies {
		bounds = append(bounds, bound{bytes, maxRowBytes, errTooLarge(stage)})
		copies, added = 1+d.joined, 0
		e.amplifies = true
	}
	if e.multiple(d.work) > freeStepsPerByte {
		bounds = append(bounds, bound{d.work, maxRowSteps, errTooSlow(stage)})
	}
	if !d.rows.isFixed() {
		bounds = append(bounds, bound{d.rows, maxRowsOfRow, errTooManyRows()})
	}
	x.copies, x.added = copies, added
	if added > maxKeptBytes/scalarBytes {
		e.amplifies = true
	}
	return e.guards(bounds), nil
}

// bound is a limit that a guard holds an amount to.
type bound struct {
	amount  amount
	limit   float64
	refusal error
}

// guards returns the stages that fail on a row that passes a bound.
func (e *estimator) guards(bounds []bound) bson.A {
	if bounds == nil {
		return nil
	}
	var variables bson.D
	readsVariables := false
	byName := func(i rune) any {
		name := "m" + strconv.Itoa(int(i))
		if !slices.ContainsFunc(variables, func(v bson.E) bool { return v.Key == name }) {
			variables = with(variables, name, e.measures[i].expression())
		}
		readsVariables = readsVariables || e.measures[i].root != current
		return "$$" + name
	}
	failure := e.failPast(bounds, byName)
	var guards flow
	if readsVariables {
		// To MongoDB a join's variables are constants, and what only they decide it computes before any
		// row. It does the same with this guard, which comes first.
		guards.check(e.failPast(bounds, e.withoutRow))
	}
	guards.check(letAll(append(bson.D{}, variables...), failure))
	return guards.stages
}

// withoutRow spells a measure so that it depends only on a join's variables.
func (e *estimator) withoutRow(i rune) any {
	m := e.measures[i]
	if m.root == current {
		return 1
	}
	if m.kind == largestOf {
		// MongoDB computes no loop in advance.
		m.kind = bytesOf
	}
	return m.expression()
}

func (e *estimator) failPast(bounds []bound, spell func(rune) any) bson.D {
	failures := bson.A{}
	for _, b := range bounds {
		isPast := op("$gt", formula(b.amount, spell), b.limit)
		failures = append(failures, e.failIf(isPast, "", func(string) error { return b.refusal }))
	}
	return op("$add", failures)
}

// cappedRange returns a $range of computed arguments, which fails if it is long.
func (c *compiler) cappedRange(arguments bson.A) bson.D {
	var step any = 1
	if len(arguments) > 2 {
		step = arguments[2]
	}
	span := op("$abs", op("$subtract", "$$end", "$$start"))
	isLong := op("$gt", span, op("$multiply", maxComputedRange, op("$max", 1, op("$abs", "$$step"))))
	failure := c.failIf(isLong, "", func(string) error {
		return tooCostly("A $range with computed ends has more than %d members. Use a larger step, "+
			"or number the members of a list with the includeArrayIndex of $unwind.", maxComputedRange)
	})
	capped := op("$range", "$$start", op("$cond", failure, "$$start", "$$end"), "$$step")
	return letAll(document("start", arguments[0], "end", arguments[1], "step", step), capped)
}

// computedRange compiles a $range whose length the rows may decide.
func (c *compiler) computedRange(in scope, items []gjson.Result) (any, *shape, error) {
	if len(items) < 2 || len(items) > 3 {
		return nil, nil, invalid(`$range takes a start, an end and perhaps a step, like {"$range": [0, 10]}.`)
	}
	arguments, _, err := c.expressions(in, items)
	if err != nil {
		return nil, nil, err
	}
	return c.cappedRange(arguments), nil, nil
}
