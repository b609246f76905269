package tools

import (
	"context"
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxKeysOfRow bounds what the lists of one row multiply to.
	maxKeysOfRow = 100_000
	// maxStepsOfRow bounds the values that its measures go through, under all its keys.
	maxStepsOfRow = 5_000_000
	// maxWaitingBytes bounds the rows that wait for their related rows.
	maxWaitingBytes = 4 << 20
)

// rowSet is one row, or several that MongoDB found alike in every column that is still to be read.
type rowSet struct {
	columns gjson.Result
	count   int64
	// summary holds the periods and the totals that MongoDB has worked out, if any.
	summary gjson.Result
}

// walker finds the keys and the measured values of rows, and adds them to a tally.
type walker struct {
	*tally
	plan    summaryPlan
	related *relatedRows

	// entered holds the parts of related rows that the present search for wanted rows has been in.
	entered map[relatedRow]bool

	waiting      []rowSet
	waitingBytes int
	// rowMemory counts the rows that wait, and the parsed lists of one.
	rowMemory *load.Hold

	// rows is being walked. For each place on the way to a key, whole is its value, and chosen is the
	// member of that value whose turn it is.
	rows          rowSet
	whole, chosen []gjson.Result
	keysOfRow     int
	stepsOfRow    int
	// counted holds the groups that the row is in already, for a facet.
	counted map[*group]bool
}

func newWalker(ctx context.Context, call *agent.Call, plan summaryPlan) *walker {
	return &walker{
		tally:   newTally(ctx, plan.grouping),
		plan:    plan,
		related: newRelatedRows(ctx, call, plan.view.Access()),
		whole:   make([]gjson.Result, len(plan.places)),
		chosen:  make([]gjson.Result, len(plan.places)),
		counted: map[*group]bool{},
		entered: map[relatedRow]bool{},

		rowMemory: load.NewHold(ctx, load.Groups),
	}
}

// release lets go of all but the tally.
func (w *walker) release() {
	w.rowMemory.Release()
	w.related.memory.Release()
}

// add walks rows at once, or holds them back until their related rows are read.
func (w *walker) add(ctx context.Context, rows rowSet) error {
	w.sawRow = true
	if err := w.rowMemory.Cover(w.waitingBytes + load.ParsedSize(rows.columns.Raw)); err != nil {
		return err
	}
	clear(w.entered)
	isReady := w.wantRelated(w.row, rows.columns)
	if isReady {
		return w.walk(ctx, rows)
	}
	w.waiting = append(w.waiting, rows)
	w.waitingBytes += len(rows.columns.Raw) + len(rows.summary.Raw)
	if w.waitingBytes < maxWaitingBytes && w.related.wantedCount < relatedRowsEachRead {
		return nil
	}
	return w.flush(ctx)
}

// flush reads the related rows of those that wait, one hop at a time, and then walks them.
func (w *walker) flush(ctx context.Context) error {
	for w.related.wantedCount > 0 {
		if err := w.related.read(ctx); err != nil {
			return err
		}
		clear(w.entered)
		for _, rows := range w.waiting {
			w.wantRelated(w.row, rows.columns)
		}
	}
	for _, rows := range w.waiting {
		if err := w.walk(ctx, rows); err != nil {
			return err
		}
	}
	w.waiting = nil
	w.waitingBytes = 0
	w.related.trim()
	return nil
}

// wantRelated asks for the related rows below a value that are not at hand, and reports whether all are.
func (w *walker) wantRelated(at *place, value gjson.Result) bool {
	ready := true
	for _, part := range at.parts {
		if len(part.parts) == 0 && at == w.row {
			continue
		}
		for _, holder := range holdersOf(value, part) {
			isPartReady := w.wantBelow(holder, part)
			ready = ready && isPartReady
		}
	}
	return ready
}

// wantBelow is wantRelated for one part of one value.
func (w *walker) wantBelow(holder gjson.Result, part *place) bool {
	pointer, isReference := referenceIn(holder)
	isRelated := isReference && !part.isColumn()
	if isRelated && !w.related.has(part.parent, pointer) {
		w.related.want(part.parent, pointer)
		return false
	}
	if len(part.parts) == 0 {
		return true
	}
	if isRelated {
		// Lists of pointers lead to one row in ever more ways. The first has told what it lacks.
		row := relatedRow{part, pointer}
		if w.entered[row] {
			return true
		}
		w.entered[row] = true
	}
	return w.wantRelated(part, w.valueIn(holder, part))
}

// holdersOf returns the values in which to look for a part: the members of a list, or the value itself.
func holdersOf(value gjson.Result, part *place) []gjson.Result {
	if _, isPosition := part.position(); isPosition || !value.IsArray() {
		return []gjson.Result{value}
	}
	return value.Array()
}

// valueIn returns what one value holds at a part. Through a pointer, that is a column of the related row.
func (w *walker) valueIn(holder gjson.Result, part *place) gjson.Result {
	if part.isColumn() {
		return extjson.Member(holder, part.field.Name)
	}
	if position, isPosition := part.position(); isPosition && holder.IsArray() {
		if members := holder.Array(); position < len(members) {
			return members[position]
		}
	}
	if pointer, isReference := referenceIn(holder); isReference {
		return w.related.value(part, pointer)
	}
	if !holder.IsObject() || isBlanked(holder) {
		return gjson.Result{}
	}
	return extjson.Member(holder, part.field.Name)
}

func (w *walker) walk(ctx context.Context, rows rowSet) error {
	w.rows = rows
	w.keysOfRow = 0
	w.stepsOfRow = 0
	clear(w.counted)
	if err := w.choose(ctx, 0); err != nil {
		return err
	}
	return ctx.Err()
}

// choose goes through every choice of one member from each list that spreads, from this place on.
func (w *walker) choose(ctx context.Context, index int) error {
	if index == len(w.places) {
		return w.addChoice(ctx)
	}
	at := w.places[index]
	if !at.onKeyPath {
		return w.choose(ctx, index+1)
	}
	value := w.valueIn(w.holderOf(at), at)
	w.whole[index] = value
	w.note(at, value)
	if !at.spreads || !value.IsArray() && !at.isList {
		w.chosen[index] = value
		return w.choose(ctx, index+1)
	}
	members := value.Array()
	if !w.isFlattened(at) {
		// Only an object has parts.
		members = slices.DeleteFunc(members, func(member gjson.Result) bool { return !member.IsObject() })
	}
	if len(members) == 0 {
		// The choices so far make no key, but took the work of one.
		return w.countKey(ctx)
	}
	for _, member := range members {
		w.chosen[index] = member
		if err := w.choose(ctx, index+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) countKey(ctx context.Context) error {
	w.keysOfRow++
	if w.keysOfRow > maxKeysOfRow {
		return security.Errorf(security.InvalidQuery,
			"The lists of one row make more than %d keys. Group by the parts of one list at a time.", maxKeysOfRow)
	}
	return ctx.Err()
}

func (w *walker) isFlattened(at *place) bool {
	for _, key := range w.keys {
		if key.place == at {
			return key.flattens
		}
	}
	return false
}

// holderOf returns the value that holds a part whose parent is the row, or on the way to a key.
func (w *walker) holderOf(part *place) gjson.Result {
	if part.isColumn() {
		return w.rows.columns
	}
	whole := w.whole[part.parent.index]
	if _, isPosition := part.position(); isPosition {
		return whole
	}
	return w.chosen[part.parent.index]
}

func (w *walker) note(at *place, value gjson.Result) {
	if value.Type != gjson.Null {
		w.sawValue[at.index] = true
	}
	size := math.Abs(value.Num)
	isPaged := !w.related.usesPipelines || w.related.paged > 0
	if isPaged && size >= numbers.MaxSafe && size <= math.MaxInt64 {
		number, _ := readQuantity(value)
		w.mayBeRounded = w.mayBeRounded || number.exact == nil
	}
}

// addChoice adds the rows to the group that the chosen members make.
func (w *walker) addChoice(ctx context.Context) error {
	if err := w.countKey(ctx); err != nil {
		return err
	}
	keys := make([]gjson.Result, len(w.keys))
	for i := range w.keys {
		var err error
		keys[i], err = w.keyAt(i)
		if err != nil {
			return err
		}
	}
	g := w.groupOf(keys)
	if w.counted[g] {
		return nil
	}
	if w.isFacet {
		w.counted[g] = true
	}
	g.rows += w.rows.count
	for i, source := range w.measured {
		if err := w.measure(ctx, &g.gathered[i], source); err != nil {
			return err
		}
	}
	return w.checkSize()
}

func (w *walker) keyAt(index int) (gjson.Result, error) {
	key := w.keys[index]
	if w.plan.reducesKey(key) {
		return w.plan.keyIn(w.rows.summary, index), nil
	}
	value := w.whole[key.place.index]
	if key.flattens {
		value = w.chosen[key.place.index]
	}
	if key.period == nil || value.Type == gjson.Null {
		return value, nil
	}
	label, isDate := key.period.of(value)
	if !isDate {
		return label, invalidArgument("Field %s holds values that are not dates. group_by with field %[1]q shows them.",
			key.place.path)
	}
	return label, nil
}

func (w *walker) measure(ctx context.Context, into *gathered, source *measured) error {
	if w.plan.reducesValues(source) {
		return w.gatherSummary(into, source, w.rows.summary)
	}
	return w.visitValuesAt(ctx, source.place, func(whole gjson.Result) error {
		// A list gives its members.
		values := whole.Array()
		if err := w.countSteps(ctx, len(values)); err != nil {
			return err
		}
		for _, value := range values {
			w.note(source.place, value)
			if err := w.gather(into, source, value, w.rows.count); err != nil {
				return err
			}
		}
		return nil
	})
}

// visitValuesAt goes through the values of a place that belong to the chosen members.
func (w *walker) visitValuesAt(ctx context.Context, at *place, visit func(gjson.Result) error) error {
	if at.onKeyPath {
		return visit(w.chosen[at.index])
	}
	visitInside := func(parent gjson.Result) error {
		holders := holdersOf(parent, at)
		if err := w.countSteps(ctx, len(holders)); err != nil {
			return err
		}
		for _, holder := range holders {
			if err := visit(w.valueIn(holder, at)); err != nil {
				return err
			}
		}
		return nil
	}
	if at.isColumn() || at.parent.onKeyPath {
		return visitInside(w.holderOf(at))
	}
	return w.visitValuesAt(ctx, at.parent, visitInside)
}

func (w *walker) countSteps(ctx context.Context, steps int) error {
	w.stepsOfRow += steps
	if w.stepsOfRow > maxStepsOfRow {
		return security.Errorf(security.InvalidQuery,
			"The lists of one row lead to more than %d values. Measure through fewer lists.", maxStepsOfRow)
	}
	return ctx.Err()
}
