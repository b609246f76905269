package security

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// This file picks one of a string's [Readings] from the evidence, or refuses.

var (
	textKind = valueKind{Type: TypeString}
	dateKind = valueKind{Type: TypeDate}
)

// guess is a string whose reading holds only if a row can, or cannot, be found.
type guess struct {
	at     *place
	text   string
	target Pointer
	// isPointer is false where the string was left as text.
	isPointer bool
}

// text reads a string by the same value at its place in the row, else by what the place holds in the
// row, else by what it holds in the class.
func (w *valueWriter) text(at *place, value gjson.Result) (*part, error) {
	readings := w.access.Readings(value.Str)
	held := heldReadings(at, readings)
	if len(held) == 1 {
		return held[0], nil
	}
	if slices.ContainsFunc(held, func(p *part) bool { return p.fragile }) {
		return mostFragile(held), nil
	}
	if len(held) > 1 {
		return nil, errTwoReadings(at, value.Str, kindsOf(held))
	}
	kinds := kindsOfText(at.kinds)
	isOfRow := len(kinds) > 0
	if !isOfRow {
		contents, err := w.evidence.contents()
		if err != nil {
			return nil, err
		}
		kinds = kindsOfText(at.within(contents).seen())
		if others := w.spelledKinds(readings); others != nil && at.isUnlearnt(contents) {
			return nil, errTwoReadings(at, value.Str, others)
		}
	}
	if built, ok := extjson.Constructed(value.Str); ok && !slices.Equal(kinds, []valueKind{textKind}) {
		return w.constructed(at, value.Str, built)
	}
	if !isOfRow && slices.Contains(kinds, textKind) {
		// One row with a pointer among its words must not close the place to words on every other.
		w.doubtPointers(at, readings, kinds)
		kinds = slices.DeleteFunc(kinds, isPointerKind)
	}
	return w.textAmong(at, value, kinds)
}

// spelledKinds returns what a string could be other than text, going by its spelling alone.
func (w *valueWriter) spelledKinds(readings Readings) []valueKind {
	switch {
	case readings.IsDate:
		return []valueKind{dateKind}
	case w.access.knows(readings.Pointer.Class) && !w.access.Conceals(readings.Pointer.Class):
		return []valueKind{{Type: TypePointer, Class: readings.Pointer.Class}}
	}
	return nil
}

// heldReadings returns the different values at a place that a string can stand for.
func heldReadings(at *place, readings Readings) []*part {
	held := slices.Clone(at.byPrint[digestOfText(readings.Text)])
	others := []*part{at.held(digestOfPointer(readings.Pointer), TypePointer)}
	if readings.IsDate {
		others = append(others, at.held(digestOfText(FormatTime(readings.Date)), TypeDate))
	}
	for _, other := range others {
		if other != nil && !slices.ContainsFunc(held, other.isSameAs) {
			held = append(held, other)
		}
	}
	return held
}

// kindsOfText returns the kinds that a string can be read as.
func kindsOfText(kinds []valueKind) []valueKind {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind valueKind) bool {
		return kind != textKind && kind != dateKind && !isPointerKind(kind)
	})
}

func isPointerKind(kind valueKind) bool { return kind.Type == TypePointer }

// textAmong reads a string for a place that holds these kinds.
func (w *valueWriter) textAmong(at *place, value gjson.Result, kinds []valueKind) (*part, error) {
	readings := w.access.Readings(value.Str)
	if slices.Equal(kinds, []valueKind{dateKind}) {
		return w.textAmongDates(at, value)
	}
	possible := slices.DeleteFunc(slices.Clone(kinds), func(kind valueKind) bool {
		return !w.canReadAs(kind, readings)
	})
	switch {
	case len(kinds) == 0 || slices.Equal(possible, []valueKind{textKind}):
		return w.partOf(value.Str), nil
	case slices.Equal(possible, []valueKind{dateKind}):
		return w.textAmongDates(at, value)
	case len(possible) == 1 && possible[0].Class != "":
		return w.textAsPointer(at, value, possible[0])
	case len(possible) == 0 && w.access.knows(readings.Pointer.Class):
		// It names a row of another class than the place holds.
		kinds = []valueKind{{Type: TypePointer, Class: readings.Pointer.Class}}
	}
	return nil, errTwoReadings(at, value.Str, kinds)
}

func (w *valueWriter) canReadAs(kind valueKind, readings Readings) bool {
	switch {
	case kind == textKind:
		return true
	case kind == dateKind:
		return readings.IsDate
	case w.access.knows(readings.Pointer.Class):
		return kind.Class == readings.Pointer.Class
	}
	return readings.IsID && !readings.IsDate
}

// textAmongDates leaves a word such as "never" as text under a key, where it is no attempt at a date.
func (w *valueWriter) textAmongDates(at *place, value gjson.Result) (*part, error) {
	date, err := w.readDate(Field{Name: at.String()}, value)
	if err == nil {
		w.noteReading(at, dateKind)
		return w.partOf(inParseForm(date)), nil
	}
	_, isPeriod := calendar.Read(value.Str, w.access.now)
	if !at.isItem && !isPeriod && !strings.ContainsAny(value.Str, "0123456789") {
		return w.partOf(value.Str), nil
	}
	return nil, Errorf(InvalidArgument, "%s To store it as text, write %s.",
		AsError(err).Message, spellAs(textKind, value.Str))
}

func (w *valueWriter) textAsPointer(at *place, value gjson.Result, kind valueKind) (*part, error) {
	pointer, err := w.nestedPointer(at, Field{Name: at.String(), TargetClass: kind.Class}, value)
	if err != nil {
		return nil, err
	}
	w.noteReading(at, kind)
	if target := pointer.pointer(); slices.Contains(w.targets, target) {
		w.guesses = append(w.guesses, guess{at: at, text: value.Str, target: target, isPointer: true})
	}
	return pointer, nil
}

// doubtPointers notes the rows that a string would name, were it a pointer.
func (w *valueWriter) doubtPointers(at *place, readings Readings, kinds []valueKind) {
	for _, kind := range kinds {
		if kind.Class == "" || !w.canReadAs(kind, readings) {
			continue
		}
		target := Pointer{kind.Class, readings.Text}
		if readings.Pointer.Class == kind.Class {
			target = readings.Pointer
		}
		w.guesses = append(w.guesses, guess{at: at, text: readings.Text, target: target})
	}
}

// maxGuesses bounds the look-ups for the strings of one write.
const maxGuesses = 5 * maxTargets

// checkGuesses refuses a pointer that names no row, and text that names one.
func (w *valueWriter) checkGuesses() error {
	if len(w.guesses) > maxGuesses {
		return w.guesses[maxGuesses].errEither()
	}
	var targets []Pointer
	for _, g := range w.guesses {
		targets = append(targets, g.target)
	}
	found, err := w.evidence.readable(targets)
	if err != nil {
		return err
	}
	for _, g := range w.guesses {
		isFound := slices.Contains(found, g.target)
		if g.isPointer && !isFound {
			return Errorf(InvalidArgument,
				"%s holds pointers, and the row %s of class %s was not found. Give an object id or, to store text, %s.",
				g.at, names.Quote(g.target.ID), g.target.Class, spellAs(textKind, g.text))
		}
		if !g.isPointer && isFound {
			return g.errEither()
		}
	}
	return nil
}

func (g guess) errEither() error {
	return errTwoReadings(g.at, g.text, []valueKind{{Type: TypePointer, Class: g.target.Class}})
}

func (w *valueWriter) noteReading(at *place, kind valueKind) {
	line := fmt.Sprintf("%s: text is read as %s", at, nameOfKind(kind))
	if !slices.Contains(w.inferred, line) {
		w.inferred = append(w.inferred, line)
	}
}

func nameOfKind(kind valueKind) string {
	if kind.Class != "" {
		return "Pointer to " + kind.Class
	}
	return string(kind.Type)
}

func errTwoReadings(at *place, text string, kinds []valueKind) error {
	var spellings []string
	for _, kind := range kinds {
		if kind == dateKind || kind.Class != "" {
			spellings = append(spellings, spellAs(kind, text))
		}
	}
	if len(spellings) == 0 {
		return Errorf(InvalidArgument,
			"%s holds pointers to a class that is not available. To store %s there as text, write %s.",
			at, names.Quote(text), spellAs(textKind, text))
	}
	return Errorf(InvalidArgument, "What %s holds does not settle the type of %s. Write %s or %s.",
		at, names.Quote(text), strings.Join(spellings, ", "), spellAs(textKind, text))
}

// spellAs shows how a caller states a string's type.
func spellAs(kind valueKind, text string) string {
	switch kind.Type {
	case TypeDate:
		return fmt.Sprintf(`{"__type": "Date", "iso": %s}`, names.Quote(text))
	case TypePointer:
		id := strings.TrimPrefix(text, kind.Class+"$")
		return fmt.Sprintf(`{"__type": "Pointer", "className": %q, "objectId": %s}`, kind.Class, names.Quote(id))
	}
	return fmt.Sprintf(`{"__type": "String", "value": %s}`, names.Quote(text))
}
