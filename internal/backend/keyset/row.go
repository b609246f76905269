package keyset

import (
	"encoding/hex"
	"encoding/json"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// maxTextBytes bounds the text in one position, and so the tokens that a cursor costs.
	maxTextBytes = 160
	// maxExactInteger is where a stored 64-bit integer starts to be printed rounded.
	maxExactInteger   = 1 << 53
	mongoObjectIDSize = 12
)

// Row is what paging remembers of a row that it has read.
type Row struct {
	ID        string
	UpdatedAt time.Time
	// Position is nil if a cursor cannot hold it.
	Position Position
	// Doubtful is set if the database may compare one of the values otherwise than as it is printed.
	Doubtful bool
}

// Mark recognises a row, and whether it has changed, in a few bytes.
type Mark struct {
	ID      uint32
	Version uint16
}

// Mark returns the row's Mark.
func (r Row) Mark() Mark {
	version := crc32.ChecksumIEEE([]byte(security.FormatTime(r.UpdatedAt)))
	return Mark{ID: crc32.ChecksumIEEE([]byte(r.ID)), Version: uint16(version & math.MaxUint16)}
}

// HasImportedID reports whether the id may be stored as an ObjectId or a number, which no filter of
// Parse's can name.
func (r Row) HasImportedID() bool {
	if strings.Trim(r.ID, "-.0123456789") == "" {
		return true
	}
	if len(r.ID) != hex.EncodedLen(mongoObjectIDSize) {
		return false
	}
	_, err := hex.DecodeString(r.ID)
	return err == nil
}

// TiesWith reports whether only their ids tell two rows apart.
func (r Row) TiesWith(other Row) bool {
	if r.Position == nil || other.Position == nil {
		return true
	}
	last := len(r.Position) - 1
	return slices.Equal(r.Position[:last], other.Position[:last])
}

// SharesDateWith reports whether two rows print the same date for some key.
func (r Row) SharesDateWith(other Row) bool {
	for i := range min(len(r.Position), len(other.Position)) {
		if tagOf(r.Position[i]) == timeTag && r.Position[i] == other.Position[i] {
			return true
		}
	}
	return false
}

// Read takes a row's place in the order from Parse's JSON.
func (o Order) Read(access *security.Access, stored security.Row) Row {
	parsed := gjson.Parse(string(stored))
	// The clones let the rest of the row be freed.
	row := Row{ID: strings.Clone(stored.ID())}
	row.UpdatedAt, _ = readTime(parsed.Get(updatedAt).Str)
	row.Doubtful = row.HasImportedID()
	position := slices.Grow(Position(nil), len(o.Keys))
	for _, key := range o.Keys {
		printed, value, ok := sortValue(access, parsed, key.Path)
		if !ok {
			row.Doubtful = true
			return row
		}
		row.Doubtful = row.Doubtful || isDoubtful(key.Path, printed)
		position = append(position, value)
	}
	if textBytes(position) <= maxTextBytes {
		row.Position = position
	}
	return row
}

// sortValue returns a row's value at a path, or false if that is not one which a position may hold.
func sortValue(access *security.Access, row gjson.Result, path security.Path) (gjson.Result, security.Value, bool) {
	printed, ok := valueAt(row, path)
	value, isScalar := scalarOf(path, printed)
	return printed, value, ok && isScalar && mayHold(access, path, value)
}

// valueAt follows a path through plain objects alone. A list has no one value, and the inside of
// an included row or of a typed value is not all the caller's to see.
func valueAt(row gjson.Result, path security.Path) (gjson.Result, bool) {
	value := row.Get(path.Field.Name)
	for _, key := range path.Inside {
		if value.IsArray() || value.Get("__type").Exists() || value.Get("className").Exists() {
			return value, false
		}
		if !value.IsObject() {
			return gjson.Result{}, true
		}
		value = value.Get(gjson.Escape(key))
	}
	return value, true
}

func scalarOf(path security.Path, value gjson.Result) (security.Value, bool) {
	name := path.Field.Name
	switch {
	case value.Type == gjson.Null:
		return nil, true
	case name == createdAt || name == updatedAt:
		return readTime(value.Str)
	case value.Type == gjson.String:
		return strings.Clone(value.Str), true
	case value.Type == gjson.Number:
		return value.Num, true
	case value.IsBool():
		return value.Bool(), true
	case value.Get("__type").Str == "Date":
		return readTime(value.Get("iso").Str)
	}
	id := strings.Clone(value.Get(objectID).Str)
	return security.Pointer{Class: path.Field.TargetClass, ID: id}, id != "" && path.Field.TargetClass != ""
}

func readTime(text string) (time.Time, bool) {
	at, err := time.Parse(time.RFC3339, text)
	return time.UnixMilli(at.UnixMilli()).UTC(), err == nil
}

// isDoubtful reports whether other stored values print like this one: NaN as null, a decimal as
// the nearest double, a pointer that an include removed as missing.
func isDoubtful(path security.Path, value gjson.Result) bool {
	switch {
	case isUntyped(path), path.Field.Type == security.TypePointer:
		return true
	case value.Type == gjson.Number:
		return value.Num != math.Trunc(value.Num) || math.Abs(value.Num) >= maxExactInteger
	case value.Type == gjson.String:
		return strings.ContainsRune(value.Str, utf8.RuneError)
	}
	return value.Type == gjson.Null && value.Exists()
}

// mayHold reports whether the caller could see this value at the path. It holds for whatever goes
// into a cursor, and is asked again of whatever comes out of one.
func mayHold(access *security.Access, path security.Path, value security.Value) bool {
	is := func(want security.FieldType) bool {
		return path.Field.Type == want || path.Field.Type == "" || len(path.Inside) > 0
	}
	switch v := value.(type) {
	case nil:
		return path.Field.Name != objectID
	case bool:
		return is(security.TypeBoolean)
	case float64:
		return is(security.TypeNumber) && !math.IsNaN(v) && !math.IsInf(v, 0)
	case time.Time:
		return is(security.TypeDate) && isPrintable(v)
	case string:
		return is(security.TypeString) && isText(v) && !isBlanked(access, v)
	case security.Pointer:
		return path.Field.Type == security.TypePointer && v.ID != "" && isText(v.ID)
	}
	return false
}

func isPrintable(at time.Time) bool { return at.Year() >= 0 && at.Year() <= 9999 }

func isText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// isBlanked reports whether text spells a pointer to a class that is concealed from the caller.
func isBlanked(access *security.Access, text string) bool {
	if !strings.Contains(text, "$") {
		return false
	}
	return access.Shape(json.RawMessage(compactjson.String(text)))[0] != '"'
}

func textBytes(position Position) int {
	size := 0
	for _, value := range position {
		switch v := value.(type) {
		case string:
			size += len(v)
		case security.Pointer:
			size += len(v.ID)
		}
	}
	return size
}
