package tools

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// envelopeBytes is the room kept for everything in a result beside its rows.
const envelopeBytes = 800

// cursorBytes is the room kept for a cursor and a table's headers, where the limit is not very low.
const cursorBytes = 2000

// maxFieldsNamed bounds a list of the fields that a result leaves out.
const maxFieldsNamed = 20

// reasonTooLarge is the reason of every truncation.
const reasonTooLarge = "response_exceeded_max_bytes"

// truncation tells the model what the limit on tokens took out of a result.
type truncation struct {
	Reason         string   `json:"reason"`
	DroppedFields  []string `json:"dropped_fields"`
	MoreDropped    int      `json:"more_dropped_fields,omitempty"`
	KeptCount      int      `json:"kept_count"`
	OriginalCount  int      `json:"original_count"`
	Hint           string   `json:"hint"`
	NextSkip       *int     `json:"next_skip,omitempty"`
	NextCursor     string   `json:"next_cursor,omitempty"`
	DroppedForSize []string `json:"dropped_for_size,omitempty"`
}

// page collects rows until the limit on tokens is reached. It always keeps the first.
type page struct {
	rows   []json.RawMessage
	budget int
	// rowBudget is the size past which a row loses its heaviest fields.
	rowBudget int
	size      int
	// text prints the rows, unless they are shown as JSON.
	text *table

	offered       int
	discarded     int
	droppedFields []string
}

func newPage(call *agent.Call) *page {
	budget := call.ResultBudget()
	room := budget - envelopeBytes - min(cursorBytes, budget/10)
	// A result may repeat the arguments, in next_call.
	if canRepeat(call, call.Arguments()) {
		room -= len(call.Arguments())
	}
	p := &page{rows: []json.RawMessage{}, budget: max(room, budget/4)}
	p.rowBudget = p.budget
	return p
}

// newTextPage returns a page whose rows are printed by a table.
func newTextPage(call *agent.Call, text *table) *page {
	p := newPage(call)
	p.text = text
	p.rowBudget /= text.worstGrowth()
	return p
}

// roomForText returns how much of the app's text fits in room, since a marker grows by a tenth when it is defused.
func roomForText(room int) int { return room * 9 / 10 }

// canRepeat reports whether a result has room to repeat what the caller sent.
func canRepeat(call *agent.Call, sent json.RawMessage) bool {
	return len(sent) <= max(call.ResultBudget()/2, envelopeBytes)
}

// repeated returns a filter as a result shows it.
func repeated(call *agent.Call, filter json.RawMessage) json.RawMessage {
	if canRepeat(call, filter) {
		return filter
	}
	return json.RawMessage(`"(the filter is too long to repeat)"`)
}

// add offers a row, and reports whether to read on. Rows past the limit are only counted, and
// only for as long as that is cheap.
func (p *page) add(row json.RawMessage) bool {
	p.offered++
	if p.discarded == 0 {
		trimmed, dropped := dropHeaviest(row, p.rowBudget)
		size := p.sizeWith(trimmed, row)
		if size <= p.budget || len(p.rows) == 0 {
			p.rows = append(p.rows, trimmed)
			p.size = size
			p.droppedFields = append(p.droppedFields, dropped...)
			return true
		}
	}
	p.discarded += len(row)
	return p.discarded < agent.MaxResultBytes
}

// sizeWith returns the size of the rows as they will be printed, once a trimmed row joins them.
func (p *page) sizeWith(trimmed, whole json.RawMessage) int {
	if p.text == nil {
		return p.size + len(trimmed) + 1
	}
	// A field that is too large in the first row may fit in the others.
	p.text.chooseColumns(whole)
	return p.text.add(trimmed)
}

// cut reports whether rows were offered that did not fit.
func (p *page) cut() bool { return p.offered > len(p.rows) }

// truncation returns nil if everything fitted.
func (p *page) truncation(hint string) *truncation {
	if !p.cut() && p.droppedFields == nil {
		return nil
	}
	return p.report(hint)
}

func (p *page) report(hint string) *truncation {
	slices.Sort(p.droppedFields)
	dropped := slices.Compact(slices.Clone(p.droppedFields))
	named := dropped[:min(len(dropped), maxFieldsNamed)]
	if p.droppedFields != nil {
		hint = "Some rows were too large to show whole, and lost the dropped_fields; " +
			"get_object with field reads one in parts. " + hint
	}
	return &truncation{
		Reason:        reasonTooLarge,
		DroppedFields: append([]string{}, named...),
		MoreDropped:   len(dropped) - len(named),
		KeptCount:     len(p.rows),
		OriginalCount: p.offered,
		Hint:          hint,
	}
}

// A rowMember is a field of a row, with its value as JSON.
type rowMember struct {
	field, value string
	bytes        int
}

// dropHeaviest takes the largest fields out of a row until it fits.
func dropHeaviest(row json.RawMessage, budget int) (json.RawMessage, []string) {
	if len(row) < budget {
		return row, nil
	}
	var members []rowMember
	for key, value := range compactjson.Members(string(row)) {
		bytes := len(key) + len(value) + len(":,")
		// The clone lets the copy of the row be freed.
		members = append(members, rowMember{field: strings.Clone(compactjson.Unquote(key)), value: value, bytes: bytes})
	}
	heaviestFirst := slices.Clone(members)
	slices.SortStableFunc(heaviestFirst, func(a, b rowMember) int { return cmp.Compare(b.bytes, a.bytes) })
	var dropped []string
	isDropped := map[string]bool{}
	size := len(row)
	for _, heavy := range heaviestFirst {
		if size >= budget && !isAlwaysPresent(heavy.field) {
			dropped = append(dropped, heavy.field)
			isDropped[heavy.field] = true
			size -= heavy.bytes
		}
	}
	var kept compactjson.Object
	for _, m := range members {
		if !isDropped[m.field] {
			kept.Add(m.field, m.value)
		}
	}
	return kept.Finish(), dropped
}
