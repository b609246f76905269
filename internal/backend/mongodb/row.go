package mongodb

import (
	"bytes"
	"encoding/base64"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// projection returns the stored columns that hold the given fields. Nil means all, both ways.
func projection(view *security.View, fields []string) []string {
	// Each of these two may be stored under either of two names.
	if fields == nil || slices.Contains(fields, "lastUsed") || slices.Contains(fields, "timesUsed") {
		return nil
	}
	columns := []string{"_id", "_created_at", "_updated_at"}
	for _, name := range fields {
		if field, ok := view.Schema().Field(name); ok {
			columns = append(columns, mongolayout.Column(security.Path{Field: field}))
		}
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// rowWriter turns stored rows of one class into Parse's REST JSON for one principal. It leaves
// out the ACL, credentials and columns that the schema lacks, which no caller is ever shown.
type rowWriter struct {
	view      *security.View
	relations []security.Field
	cells     []cell
	out       []byte
}

type cell struct {
	name  string
	kind  security.FieldType
	value bson.RawValue
}

func newRowWriter(view *security.View) *rowWriter {
	w := &rowWriter{view: view, cells: make([]cell, 0, len(view.Schema().Fields))}
	for _, field := range view.Schema().Fields {
		if field.Type == security.TypeRelation {
			w.relations = append(w.relations, field)
		}
	}
	return w
}

// write returns a row's JSON, which is valid until the next write.
func (w *rowWriter) write(row bson.Raw) []byte {
	w.collect(row)
	protected := w.view.ProtectedOn(w.names)
	w.out = append(slices.Grow(w.out[:0], len(row)), '{')
	for _, c := range w.cells {
		if !slices.Contains(protected, c.name) {
			w.out = c.appendTo(appendKey(w.out, []byte(c.name)))
		}
	}
	for _, field := range w.relations {
		if !slices.Contains(protected, field.Name) {
			w.out = append(appendKey(w.out, []byte(field.Name)), `{"__type":"Relation","className":`...)
			w.out = append(appendString(w.out, []byte(field.TargetClass)), '}')
		}
	}
	w.out = append(w.out, '}')
	return w.out
}

// collect finds the field of each stored column. Where two columns hold one field, Parse Server
// shows the later value in the earlier place.
func (w *rowWriter) collect(row bson.Raw) {
	w.cells = w.cells[:0]
	for key, value := range members(row) {
		field, ok := w.fieldOf(key, value)
		if !ok {
			continue
		}
		if i := slices.IndexFunc(w.cells, func(c cell) bool { return c.name == field.Name }); i >= 0 {
			w.cells[i] = cell{field.Name, field.Type, value}
		} else {
			w.cells = append(w.cells, cell{field.Name, field.Type, value})
		}
	}
}

// renamedField returns the field that a column of another name holds, or "".
func renamedField(column []byte) string {
	switch string(column) {
	case "_expiresAt":
		return "expiresAt"
	case "_last_used":
		return "lastUsed"
	case "times_used":
		return "timesUsed"
	}
	return mongolayout.DefaultField(column)
}

func (w *rowWriter) fieldOf(column []byte, value bson.RawValue) (security.Field, bool) {
	class := w.view.Schema()
	if name := renamedField(column); name != "" {
		return class.Field(name)
	}
	name, isPointer := bytes.CutPrefix(column, []byte("_p_"))
	field, ok := class.Field(string(name))
	switch {
	case !ok, field.Type == security.TypeRelation, field.Type == security.TypeACL, field.Name[0] == '_':
		return field, false
	case isPointer:
		target, _, ok := splitPointer(value)
		return field, ok && field.Type == security.TypePointer && string(target) == field.TargetClass
	case field.Type == security.TypePointer:
		// Under its bare name the value is shown as it is stored.
		field.Type = security.TypeObject
	}
	return field, true
}

func splitPointer(value bson.RawValue) (class, id []byte, ok bool) {
	text, _ := textOf(value)
	class, id, ok = bytes.Cut(text, []byte("$"))
	id, _, _ = bytes.Cut(id, []byte("$"))
	return class, id, ok
}

// names reports whether a field of the row in hand holds an id, or a pointer with that id.
func (w *rowWriter) names(field, id string) bool {
	i := slices.IndexFunc(w.cells, func(c cell) bool { return c.name == field })
	if i < 0 {
		return false
	}
	switch c := w.cells[i]; {
	case field == "objectId":
		text, _ := textOf(c.value)
		return string(text) == id
	case c.kind == security.TypePointer:
		_, target, _ := splitPointer(c.value)
		return string(target) == id
	case c.value.Type == bson.TypeArray:
		for _, item := range members(c.value.Value) {
			if hasObjectID(item, id) {
				return true
			}
		}
		return false
	default:
		return hasObjectID(c.value, id)
	}
}

func hasObjectID(value bson.RawValue, id string) bool {
	return value.Type == bson.TypeEmbeddedDocument && holdsText(value.Value, "objectId", id)
}

func (c cell) appendTo(out []byte) []byte {
	switch c.name {
	case "objectId":
		if c.value.IsNumber() {
			return append(appendValue(append(out, '"'), c.value), '"')
		}
	case "createdAt", "updatedAt", "lastUsed":
		if at, ok := instant(c.value); ok {
			return appendISO(out, at)
		}
	case "expiresAt":
		if at, ok := instant(c.value); ok {
			return appendDate(out, at)
		}
	}
	if typed, ok := c.appendTyped(out); ok {
		return typed
	}
	return appendValue(out, c.value)
}

// instant reads a column that Parse Server takes for a date by its name, whatever it holds.
func instant(value bson.RawValue) (time.Time, bool) {
	switch value.Type {
	case bson.TypeDateTime:
		return value.Time(), true
	case bson.TypeString:
		return security.ParseTime(value.StringValue())
	}
	ms, isNumber := value.AsInt64OK()
	return time.UnixMilli(ms), isNumber || value.Type == bson.TypeNull
}

// appendTyped appends a value whose type only the schema shows, if it is stored as that type.
func (c cell) appendTyped(out []byte) ([]byte, bool) {
	text, isText := textOf(c.value)
	switch {
	case c.kind == security.TypePointer:
		class, id, _ := splitPointer(c.value)
		out = appendString(append(out, `{"__type":"Pointer","className":`...), class)
		return append(appendString(append(out, `,"objectId":`...), id), '}'), true
	case c.kind == security.TypeFile && isText:
		return append(appendString(append(out, `{"__type":"File","name":`...), text), '}'), true
	case c.kind == security.TypeBytes && isText:
		_, err := base64.StdEncoding.AppendDecode(nil, text)
		return append(appendString(append(out, `{"__type":"Bytes","base64":`...), text), '}'), err == nil
	case c.kind == security.TypeGeoPoint:
		longitude, latitude, ok := pair(c.value)
		out = appendValue(append(out, `{"__type":"GeoPoint","latitude":`...), latitude)
		return append(appendValue(append(out, `,"longitude":`...), longitude), '}'), ok
	case c.kind == security.TypePolygon && c.value.Type == bson.TypeEmbeddedDocument:
		return appendPolygon(out, c.value.Value)
	}
	return nil, false
}

func pair(value bson.RawValue) (first, second bson.RawValue, ok bool) {
	count := 0
	if value.Type == bson.TypeArray {
		for _, item := range members(value.Value) {
			first = second
			second = item
			count++
		}
	}
	return first, second, count == 2
}

func appendPolygon(out []byte, shape bson.Raw) ([]byte, bool) {
	ring := shape.Lookup("coordinates", "0")
	if ring.Type != bson.TypeArray || !holdsText(shape, "type", "Polygon") {
		return nil, false
	}
	out = append(out, `{"__type":"Polygon","coordinates":[`...)
	for _, point := range members(ring.Value) {
		longitude, latitude, ok := pair(point)
		if !ok {
			return nil, false
		}
		out = appendValue(append(separate(out), '['), latitude)
		out = append(appendValue(append(out, ','), longitude), ']')
	}
	return append(out, "]}"...), true
}
