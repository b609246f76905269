package sheet

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// These are the positions of the cell formats in xlsx/styles.xml.
const (
	stylePlain  = ""
	styleHeader = ` s="1"`
	styleDate   = ` s="2"`
	// styleWhole shows every digit, where Excel would switch to an exponent.
	styleWhole = ` s="3"`
	// styleQuoted keeps a text from becoming a formula when its cell is edited.
	styleQuoted = ` s="4"`
)

const (
	// maxDigits is how many a spreadsheet keeps of a number, and plainDigits how many it shows unasked.
	maxDigits   = 15
	plainDigits = 11

	dateLayout = "2006-01-02T15:04:05.000Z"
	dayMillis  = 24 * 60 * 60 * 1000
)

var (
	// dayZero is what the number of a date counts from.
	dayZero = time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	// firstDate follows the 29 February 1900 that only Excel has.
	firstDate = time.Date(1900, time.March, 1, 0, 0, 0, 0, time.UTC)
)

// appendValue appends a cell's other attributes, and its value.
func appendValue(line []byte, cell Cell) []byte {
	switch cell.Kind {
	case Number:
		return appendNumber(line, cell.Text)
	case Date:
		if day, ok := dayNumber(cell.Text); ok {
			line = appendAll(line, styleDate, "><v>")
			line = strconv.AppendFloat(line, day, 'f', -1, 64)
			return append(line, "</v>"...)
		}
	}
	if ReadsAsFormula(cell.Text) {
		return appendText(line, styleQuoted, cell.Text)
	}
	return appendText(line, stylePlain, cell.Text)
}

// appendNumber writes a whole number as text if a spreadsheet would change its last digits.
func appendNumber(line []byte, number string) []byte {
	digits := len(strings.TrimPrefix(number, "-"))
	switch {
	case digits <= plainDigits, strings.ContainsAny(number, ".eE"):
		return appendAll(line, "><v>", number, "</v>")
	case digits <= maxDigits:
		return appendAll(line, styleWhole, "><v>", number, "</v>")
	}
	return appendText(line, stylePlain, number)
}

// dayNumber reports false for a date that a spreadsheet cannot hold.
func dayNumber(text string) (float64, bool) {
	if len(text) != len(dateLayout) || !strings.HasSuffix(text, "Z") {
		return 0, false
	}
	// Go parses this layout fastest, and the length has settled the rest.
	at, err := time.Parse(time.RFC3339, text)
	if err != nil || at.Before(firstDate) {
		return 0, false
	}
	return float64(at.UnixMilli()-dayZero.UnixMilli()) / dayMillis, true
}

func appendText(line []byte, style, text string) []byte {
	line = appendAll(line, style, ` t="inlineStr"><is><t xml:space="preserve">`)
	for i, r := range text {
		switch {
		case r == '<':
			line = append(line, "&lt;"...)
		case r == '>':
			line = append(line, "&gt;"...)
		case r == '&':
			line = append(line, "&amp;"...)
		case needsEscape(r), r == '_' && spellsEscape(text[i:]):
			line = fmt.Appendf(line, "_x%04X_", r)
		default:
			line = utf8.AppendRune(line, r)
		}
	}
	return append(line, "</t></is>"...)
}

// needsEscape reports whether XML cannot hold a character, or would change it.
func needsEscape(r rune) bool {
	if r < ' ' {
		return r != '\t' && r != '\n'
	}
	return r == 0xFFFE || r == 0xFFFF
}

// spellsEscape reports whether a text starts like _x000D_, which readers take for one character. What
// follows the digits does not count, since it may be written as an escape too.
func spellsEscape(text string) bool {
	const start = len("_x000D")
	if len(text) <= start || text[1] != 'x' {
		return false
	}
	_, err := strconv.ParseUint(text[2:start], 16, 16)
	return err == nil
}

func utf16Length(text string) int {
	length := 0
	for _, r := range text {
		length += utf16.RuneLen(r)
	}
	return length
}

func appendAll(line []byte, parts ...string) []byte {
	for _, part := range parts {
		line = append(line, part...)
	}
	return line
}
