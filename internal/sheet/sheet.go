// Package sheet writes rows of cells as files that spreadsheets open, a row at a time. Text stays text in
// them: no cell is ever a formula.
//
// It must keep no row, in memory or on disk.
package sheet

import (
	"strings"
	"unicode"
)

// Kind is the type of a [Cell].
type Kind int

// The kinds.
const (
	// Empty has no value.
	Empty Kind = iota
	// Text is the app's own text, or JSON. A boolean is text too, since LibreOffice would make it a formula.
	Text
	// Number is spelled as in JSON.
	Number
	// Date is a date if it is spelled like 2025-01-31T09:30:00.000Z, and otherwise Text.
	Date
)

// A Cell is one value of a row.
type Cell struct {
	Kind Kind
	Text string
}

// A Writer writes one file. Without Close, what it has written is incomplete.
type Writer interface {
	// Write adds a row, which has a cell for each header.
	Write(row []Cell) error
	Close() error
}

// ReadsAsFormula reports whether a spreadsheet could take a text for a formula. Some drop the spaces and
// control characters at its start.
func ReadsAsFormula(text string) bool {
	isDropped := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	return startsWithAny(text, "\t\r") || startsWithAny(strings.TrimLeftFunc(text, isDropped), "=+-@")
}

func startsWithAny(text, characters string) bool {
	return text != "" && strings.IndexByte(characters, text[0]) >= 0
}

func textCells(texts []string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i] = Cell{Kind: Text, Text: text}
	}
	return cells
}
