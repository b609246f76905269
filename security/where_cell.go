package security

import "strings"

// withoutFormulaGuard returns the text behind a cell of CSV, which puts a quote before what a
// spreadsheet would run. It reports false for any other text.
func withoutFormulaGuard(cell string) (string, bool) {
	text, isQuoted := strings.CutPrefix(cell, "'")
	return text, isQuoted && strings.IndexAny(strings.TrimLeft(text, " "), "=+-@\t\r") == 0
}

// withUnguardedCells adds the values that a caller's strings and ids stand for if they were copied from CSV.
func (p whereParser) withUnguardedCells(path Path, values []Value) []Value {
	// One id is a get, which cannot take a second.
	if p.byOperator || path.String() == objectIDField {
		return values
	}
	for _, value := range values {
		switch cell := value.(type) {
		case string:
			if text, ok := withoutFormulaGuard(cell); ok {
				values = append(values, text)
			}
		case Pointer:
			if id, ok := withoutFormulaGuard(cell.ID); ok {
				values = append(values, Pointer{cell.Class, id})
			}
		}
	}
	return values
}
