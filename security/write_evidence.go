package security

import (
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

// Evidence is what [View.WriteWith] may ask about the data around a write. Each function is called
// only if the write needs its answer, and may be nil.
type Evidence struct {
	// Row is the row to update, as Parse Server gave it to the caller.
	Row Row
	// Altered is set if Row has passed an afterFind, and so may not be the stored one.
	Altered bool
	// Contents returns what the class's lists and Objects hold, in rows that the caller can read.
	Contents func() (*Contents, error)
	// Readable returns those of the pointers whose rows the caller can read.
	Readable func([]Pointer) ([]Pointer, error)
	// Exact returns Row with nothing converted. If it is from the database, each value that Parse's
	// JSON cannot carry is {"__type": "Imported", "value": what a direct read gives}.
	Exact func() (row Row, fromDatabase bool, err error)
	// Database says what is behind Parse Server. Both are false if that cannot be told.
	Database func() (mongoDB, postgreSQL bool, err error)
	// HasBeforeSave reports whether the class may have a beforeSave. It is given an Object column.
	HasBeforeSave func(column string) (bool, error)
	// Reserve is given the JSON of each stored value before it is parsed, and may refuse it for its size.
	Reserve func(value string) error
	// MaxUploadSize is the most bytes of a new file. With 0, a File column takes only a name.
	MaxUploadSize int64
}

func (e Evidence) contents() (*Contents, error) {
	if e.Contents == nil {
		return nil, nil
	}
	return e.Contents()
}

func (e Evidence) readable(pointers []Pointer) ([]Pointer, error) {
	if e.Readable == nil || len(pointers) == 0 {
		return pointers, nil
	}
	return e.Readable(pointers)
}

func (e Evidence) database() (mongoDB, postgreSQL bool, err error) {
	if e.Database == nil {
		return false, false, nil
	}
	return e.Database()
}

func (e Evidence) hasBeforeSave(column string) (bool, error) {
	if e.HasBeforeSave == nil {
		return true, nil
	}
	return e.HasBeforeSave(column)
}

func (e Evidence) reserve(values ...gjson.Result) error {
	if e.Reserve == nil {
		return nil
	}
	for _, value := range values {
		if err := e.Reserve(value.Raw); err != nil {
			return err
		}
	}
	return nil
}

// heldColumn is what the row holds in a column that is written.
type heldColumn struct {
	place *place
	// isVisible is false for a new row, and for a column that can be written but not read.
	isVisible bool
	// shown is what the caller can read, and is nil if the column is not set.
	shown *part
	// stored is what the database has, if knowsStored. Where it differs from shown, it decides what is
	// sent, and never what the caller is told.
	stored      *part
	knowsStored bool
}

// held reads a column of the row, once.
func (w *Write) held(field Field) (*heldColumn, error) {
	if column := w.columns[field.Name]; column != nil {
		return column, nil
	}
	column := &heldColumn{place: &place{key: field.Name}}
	w.columns[field.Name] = column
	row := gjson.Parse(string(w.evidence.Row))
	isProtected := slices.Contains(w.view.protection.onRead(row, nil), field.Name)
	if !row.Exists() || isProtected || !w.view.shows(field.Name) {
		return column, nil
	}
	given := member(row, field.Name)
	exact, fromDatabase, err := w.exact(field, given)
	if err != nil {
		return nil, err
	}
	reader := partReader{access: w.view.access, knowsTypes: fromDatabase}
	column.isVisible = true
	column.knowsStored = !w.evidence.Altered || fromDatabase
	trees := []gjson.Result{given}
	if w.evidence.Altered && fromDatabase {
		trees = append(trees, given, exact)
	}
	if err := w.evidence.reserve(trees...); err != nil {
		return nil, err
	}
	column.shown = reader.column(given, exact)
	column.stored = column.shown
	if w.evidence.Altered && fromDatabase {
		column.separate(reader.column(given, gjson.Result{}), reader.column(exact, exact))
	}
	column.place.learn(column.shown)
	return column, nil
}

// separate keeps the stored value apart from the one that an afterFind gave, unless they print alike
// and only the stored one shows which values are imported.
func (c *heldColumn) separate(shown, stored *part) {
	if shown == nil || stored == nil || shown.prints[0] != stored.prints[1] || !stored.fragile {
		c.shown = shown
		c.stored = stored
	}
}

// exact returns a column from [Evidence.Exact], if it can hold a value that Parse Server converts.
func (w *Write) exact(field Field, given gjson.Result) (value gjson.Result, fromDatabase bool, err error) {
	isNested := Path{Field: field}.Nested()
	isPlainNumber := given.Type == gjson.Number && math.Abs(given.Num) < numbers.MaxSafe
	mayBeImported := given.Exists() && (isNested || (field.Type == TypeNumber && !isPlainNumber))
	mayBeHidden := isNested && w.evidence.Altered
	if w.evidence.Exact == nil || (!mayBeImported && !mayBeHidden) {
		return gjson.Result{}, false, nil
	}
	row, fromDatabase, err := w.evidence.Exact()
	return member(gjson.Parse(string(row)), field.Name), fromDatabase, err
}

func (r partReader) column(given, exact gjson.Result) *part {
	if !given.Exists() {
		return nil
	}
	return r.read(given, exact, 0)
}

// at returns the place of a path in the column, and what the caller can read there.
func (c *heldColumn) at(path Path) (*place, *part) {
	at, value := c.place, c.shown
	for _, key := range path.Inside {
		at = at.member(key)
		value = value.member(key)
	}
	if value != nil && value.hidden {
		return at, nil
	}
	return at, value
}
