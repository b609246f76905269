package security

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
)

const (
	bytesPreview = 50
	// maxValueDepth is past what MongoDB can store, and bounds the walk whatever a server sends.
	maxValueDepth = 256
	// maxReferenceBytes is the longest that a stored pointer can be as JSON, with all of it escaped.
	maxReferenceBytes = len(`\u0024`)*names.MaxReferenceLength + len(`""`)
)

// Shape returns a row as the caller may see it: projected, with every included row checked and
// projected under its own View, pointers to concealed classes blanked, and values normalised.
// It reports false for a row that the View does not admit.
func (s *Selection) Shape(row Row) (json.RawMessage, bool) {
	parsed := gjson.Parse(string(row))
	if !parsed.IsObject() {
		return nil, false
	}
	// Following a pointer to an unreadable row removes it. The reader checked such a row before that.
	if !s.followsNarrowingColumn() && !matches(s.view.narrowing, parsed) {
		return nil, false
	}
	w := shaper{access: s.view.access, out: make([]byte, 0, len(row))}
	w.out = append(w.out, '{')
	w.columns(s.view, s.root, parsed)
	return w.out, true
}

// followsNarrowingColumn reports whether a column that the View's narrowing reads is included.
func (s *Selection) followsNarrowingColumn() bool {
	return len(s.root.included) > 0 && slices.ContainsFunc(columnsOf(s.view.narrowing), s.root.follows)
}

// Shape returns any value in Parse's JSON form as the caller may see it, treating the rows in
// it as [Selection.Shape] treats included ones.
func (a *Access) Shape(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage("null")
	}
	w := shaper{access: a, out: make([]byte, 0, len(value))}
	written := w.value(gjson.ParseBytes(value).Raw, nil)
	if !written {
		return json.RawMessage("null")
	}
	return w.out
}

// WithWholeBytes returns an Access under which rows show all of a Bytes value, and not only its start.
func (a *Access) WithWholeBytes() *Access {
	whole := *a
	whole.wholeBytes = true
	whole.views = nil
	return &whole
}

// shaper copies JSON text, and so leaves strings and numbers exactly as they came.
type shaper struct {
	access *Access
	out    []byte
	depth  int
}

func (w *shaper) write(parts ...string) {
	for _, part := range parts {
		w.out = append(w.out, part...)
	}
}

// columns writes the visible members of a row, and closes the object.
func (w *shaper) columns(view *View, b *branch, row gjson.Result) {
	protected := view.protection.onRead(row, b)
	for key, value := range compactjson.Members(row.Raw) {
		name := compactjson.Unquote(key)
		if returnsColumn(view, b, protected, name) {
			w.member(key, value, b.below(name))
		}
	}
	w.write("}")
}

// returnsColumn reports whether the caller asked for a column, and may see it on a row with these
// protected fields.
func returnsColumn(view *View, b *branch, protected []string, name string) bool {
	if isDefaultField(name) {
		return true
	}
	if name == "className" || !b.keeps(name) {
		return false
	}
	return view.shows(name) && !slices.Contains(protected, name)
}

// member writes one member of an object or, with no key, of an array, unless it is withheld.
func (w *shaper) member(rawKey, value string, b *branch) {
	start := len(w.out)
	if last := w.out[start-1]; last != '{' && last != '[' {
		w.write(",")
	}
	if rawKey != "" {
		w.write(rawKey, ":")
	}
	written := w.value(value, b)
	if !written {
		w.out = w.out[:start]
	}
}

// value writes a value, or reports false if it is to be left out.
func (w *shaper) value(value string, b *branch) bool {
	isArray := strings.HasPrefix(value, "[")
	if !isArray && !strings.HasPrefix(value, "{") {
		w.scalar(value)
		return true
	}
	if w.depth == maxValueDepth {
		return false
	}
	w.depth++
	written := true
	if isArray {
		w.array(value, b)
	} else {
		written = w.object(gjson.Parse(value), b)
	}
	w.depth--
	return written
}

func (w *shaper) array(value string, b *branch) {
	w.write("[")
	for _, item := range compactjson.Members(value) {
		w.member("", item, b)
	}
	w.write("]")
}

// scalar writes a value as it is, unless it is the stored form of a pointer to a concealed class.
func (w *shaper) scalar(value string) {
	if len(value) <= maxReferenceBytes && mayHoldDollar(value) {
		if class, concealed := w.access.concealsReference(compactjson.Unquote(value)); concealed {
			w.write(`{"className":"`, class, `","__redacted":true}`)
			return
		}
	}
	w.write(value)
}

func mayHoldDollar(value string) bool {
	return strings.Contains(value, "$") || strings.Contains(value, `\u0024`)
}

// object writes an object by its Parse type, or reports false if it is to be left out.
func (w *shaper) object(value gjson.Result, b *branch) bool {
	var tag, class, id gjson.Result
	for key, child := range compactjson.Members(value.Raw) {
		switch compactjson.Unquote(key) {
		case "__type":
			tag = gjson.Parse(child)
		case "className":
			class = gjson.Parse(child)
		case objectIDField:
			id = gjson.Parse(child)
		}
	}
	namesClass := class.Type == gjson.String && (tag.Exists() || id.Exists())
	switch {
	case namesClass && w.access.Conceals(class.Str):
		w.write(`{"className":`, class.Raw, `,"__redacted":true}`)
	case namesClass && tag.Str == "Object":
		return w.included(value, class, b)
	case namesClass && tag.Str == "Pointer" && id.Type == gjson.String:
		w.write(`{"_type":"Pointer","class":`, class.Raw, `,"id":`, id.Raw, "}")
	case namesClass && tag.Str == "Relation":
		w.write(`{"_type":"Relation","class":`, class.Raw, "}")
	default:
		w.typed(FieldType(tag.Str), value, b)
	}
	return true
}

// included writes a row of a second class. One that its View does not admit is left out, as
// Parse Server leaves out one that is missing, so that the two cannot be told apart.
func (w *shaper) included(row, class gjson.Result, b *branch) bool {
	view, err := w.access.View(class.Str, Get)
	if err != nil || !view.admitsIncluded(row, b) {
		return false
	}
	w.write(`{"__type":"Object","className":`, class.Raw)
	w.columns(view, b.resolved(view), row)
	return true
}

// admitsIncluded checks the narrowing, which a row that lost a column it depends on cannot pass.
func (v *View) admitsIncluded(row gjson.Result, b *branch) bool {
	protected := v.protection.onRead(row, b)
	for _, name := range columnsOf(v.narrowing) {
		if slices.Contains(protected, name) {
			return false
		}
		if b.below(name) != nil && gainsByAbsence(v.narrowing, name) {
			return false
		}
	}
	return matches(v.narrowing, row)
}

// resolved spells the keys as the class does, which Select could not where only the data shows it.
func (b *branch) resolved(view *View) *branch {
	if b == nil || b.view != nil || b.keys == nil {
		return b
	}
	return &branch{keys: view.access.columnNames(view.class, b.keys), included: b.included}
}

var typedMembers = map[FieldType][]string{
	TypeFile:     {"name", "url"},
	TypeGeoPoint: {"latitude", "longitude"},
	TypePolygon:  {"coordinates"},
}

// typed writes a value of one of Parse's other types. Anything else is a plain object.
func (w *shaper) typed(tag FieldType, value gjson.Result, b *branch) {
	switch tag {
	case TypeDate:
		if iso := member(value, "iso"); iso.Type == gjson.String {
			w.scalar(iso.Raw)
		} else {
			w.plain(value, b)
		}
	case TypeBytes:
		encoded := member(value, "base64").Str
		if !w.access.wholeBytes {
			encoded = encoded[:min(len(encoded), bytesPreview)] + "..."
		}
		w.write(`{"_type":"Bytes","base64":`)
		w.out = gjson.AppendJSONString(w.out, encoded)
		w.write("}")
	case TypeFile, TypeGeoPoint, TypePolygon:
		w.write(`{"_type":"`, string(tag), `"`)
		for _, name := range typedMembers[tag] {
			if part := member(value, name); part.Exists() {
				w.member(`"`+name+`"`, part.Raw, nil)
			}
		}
		w.write("}")
	default:
		w.plain(value, b)
	}
}

func (w *shaper) plain(value gjson.Result, b *branch) {
	if number, ok := numbers.InRow(value); ok {
		w.out = numbers.AppendJSON(w.out, number)
		return
	}
	w.write("{")
	for key, child := range compactjson.Members(value.Raw) {
		name := compactjson.Unquote(key)
		if name != aclField && !names.IsInternal(name) && b.keeps(name) {
			w.member(key, child, b.below(name))
		}
	}
	w.write("}")
}
