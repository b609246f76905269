package security

import (
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/calendar"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Readings are the stored values that a string can stand for where the schema gives no type:
// inside an Object or an Array, or in a pipeline's own fields. Results print each of them as text.
type Readings struct {
	// Text is the string itself, which is always a reading.
	Text string
	// IsDate reports whether the string spells a time, which is then Date. A day is its start.
	IsDate bool
	Date   time.Time
	// IsID reports whether the string can be a bare id. It then stands for a pointer with that id to
	// any class that the Access does not conceal: see [Access.Conceals].
	IsID bool
	// Pointer is the row that "Class$id" or "me" names, or else is zero. Its class is never concealed.
	Pointer Pointer
}

// Readings returns what a string can stand for, for this principal.
func (a *Access) Readings(text string) Readings {
	readings := Readings{Text: text, IsID: names.IsObjectID(text), Pointer: a.pointerNamedBy(text)}
	if calendar.HoldsYear(text) {
		readings.Date, readings.IsDate = a.ParseTime(text)
	}
	return readings
}

// SpellsNull reports whether text also stands for a null or missing value where a filter tests for
// equality, on a field of any type. The grouping tools print the null key as that text.
func SpellsNull(text string) bool { return text == "null" }

// pointerNamedBy reads "Class$id" and "me". It returns the zero Pointer for any other text.
func (a *Access) pointerNamedBy(text string) Pointer {
	pointer := Pointer{userClass, a.principal.UserID}
	if text != pointerToMe.ID {
		class, id, _ := strings.Cut(text, "$")
		pointer = Pointer{class, id}
	}
	if !names.IsObjectID(pointer.ID) || !names.IsClass(pointer.Class) || a.Conceals(pointer.Class) {
		return Pointer{}
	}
	pointer.Class = a.unalias(pointer.Class)
	return pointer
}
