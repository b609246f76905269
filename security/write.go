package security

import (
	"encoding/json"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// maxEdits is as many as a person is shown when asked to approve them.
const maxEdits = 64

// Write is a caller's data for one row, checked against a [Create] or [Update] View. It may be
// sent once the rows in Targets are found within the caller's view and, for an update, once
// [Write.CheckAgainst] passes.
type Write struct {
	Edits []Edit
	// Targets are the rows that the written pointers name.
	Targets []Pointer
	// Tenant and ACL are what a new row is given. Each is empty if it gets none.
	Tenant string
	ACL    json.RawMessage

	view *View
}

// Edit changes one column, or one key inside an Object.
type Edit struct {
	Path Path
	// Op is one of Parse's __op names, or empty to set the value.
	Op string
	// Value is in Parse's JSON form, and includes the __op.
	Value json.RawMessage
}

func (e Edit) setsValue() bool { return e.Op == "" }

func isNull(value json.RawMessage) bool { return gjson.ParseBytes(value).Type == gjson.Null }

// refusedKeys are Parse's to set, in a row's data and in a method's arguments.
var refusedKeys = []string{
	aclField, "acl", objectIDField, "id", createdAtField, "created_at", updatedAtField, "updated_at",
	"className", "auth_data",
}

func checkWrittenKey(key string) error {
	hasReservedPrefix := strings.HasPrefix(key, "_") || strings.HasPrefix(key, "$")
	if hasReservedPrefix || names.IsInternal(key) || slices.Contains(refusedKeys, key) {
		return Errorf(SecurityBlocked, "The key %s is reserved and cannot be sent. Leave it out.", names.Quote(key))
	}
	return nil
}

// Write checks a JSON object of columns and their new values. It needs the schema.
func (v *View) Write(data json.RawMessage) (*Write, error) {
	if v.access.schema == nil || (v.op != Create && v.op != Update) {
		return nil, Errorf(InternalError, "A write needs the schema, and a View that creates or updates.")
	}
	if v.isClosedToWrites() {
		return nil, Denied(FieldDenied,
			"Class %s is Parse's own, and the operator has made none of its fields writable.", v.Class())
	}
	w := &Write{view: v}
	values := valueWriter{access: v.access}
	for key, value := range gjson.ParseBytes(data).ForEach {
		path, err := w.resolveKey(key.Str)
		if err != nil {
			return nil, err
		}
		edit, err := w.edit(&values, path, value)
		if err != nil {
			return nil, err
		}
		if err := w.checkSurvivesTriggers(edit); err != nil {
			return nil, err
		}
		w.Edits = append(w.Edits, edit)
	}
	w.Targets = values.targets
	if v.op == Create {
		return w, w.stamp()
	}
	if len(w.Edits) == 0 {
		return nil, Errorf(InvalidArgument, "data is empty. Give the fields to change and their new values.")
	}
	return w, nil
}

// resolveKey resolves a key of the data to a path that may be written, and that no earlier key has.
func (w *Write) resolveKey(key string) (Path, error) {
	if len(w.Edits) == maxEdits {
		return Path{}, Errorf(InvalidArgument, "data takes at most %d fields.", maxEdits)
	}
	segments := strings.Split(key, ".")
	field, err := w.view.writableColumn(segments[0])
	if err != nil {
		return Path{}, err
	}
	path := Path{Field: field, Inside: segments[1:]}
	if len(path.Inside) > 0 {
		if err := w.view.checkDotted(path); err != nil {
			return Path{}, err
		}
	}
	for _, earlier := range w.Edits {
		if overlap(earlier.Path, path) {
			return Path{}, Errorf(InvalidArgument, "data changes %s twice, also as %s. Keep one.",
				earlier.Path, names.Quote(key))
		}
	}
	return path, nil
}

// overlap reports whether two paths are the same, or one lies inside the other.
func overlap(a, b Path) bool {
	first, second := a.String()+".", b.String()+"."
	return strings.HasPrefix(first, second) || strings.HasPrefix(second, first)
}

func (v *View) checkDotted(path Path) error {
	if v.op != Update || path.Field.Type != TypeObject || !v.shows(path.Field.Name) {
		return Errorf(InvalidArgument,
			"A dotted key can only update a key inside an Object that you can read. Give %s a whole value.",
			path.Field.Name)
	}
	if len(path.String()) > maxPathLength {
		return Errorf(InvalidArgument, "The key %s is too long.", names.Quote(path.String()))
	}
	for _, key := range path.Inside {
		// Changing one half of a stored pointer would aim it at a row that nobody checked.
		if !names.IsPlainKey(key) || isReservedInside(key) || key == objectIDField || key == "className" {
			return Errorf(SecurityBlocked, "%s cannot follow a dot. Give the value around it whole.", names.Quote(key))
		}
	}
	return nil
}

// checkSurvivesTriggers refuses the dotted edits that Parse Server mishandles as it builds a
// trigger's object: it stores a deeper key's value one level down, and fails on the others. Nothing
// tells whether a class has triggers.
func (w *Write) checkSurvivesTriggers(edit Edit) error {
	if len(edit.Path.Inside) == 0 {
		return nil
	}
	column := edit.Path.Field.Name
	mixed := slices.ContainsFunc(w.Edits, func(earlier Edit) bool {
		return earlier.Path.Field.Name == column && earlier.setsValue() != edit.setsValue()
	})
	switch {
	case len(edit.Path.Inside) > 1:
		return Errorf(InvalidArgument, "A key can have only one dot. Give %s.%s whole.", column, edit.Path.Inside[0])
	case isNull(edit.Value):
		return Errorf(InvalidArgument,
			`A dotted key cannot be set to null. Remove %s with {"__op": "Delete"}, or give %s whole.`,
			edit.Path, column)
	case mixed:
		return Errorf(InvalidArgument,
			"One call cannot both set keys of %s and apply an __op to others. Make two calls.", column)
	}
	return nil
}

func (w *Write) edit(values *valueWriter, path Path, value gjson.Result) (Edit, error) {
	if w.view.isTenantColumn(path.Field) && w.view.tenantColumn != "" {
		return w.view.tenantEdit(path.Field, value)
	}
	return values.edit(path, value)
}

// CheckAgainst refuses an update that the row, as it is stored, rules out.
func (w *Write) CheckAgainst(row Row) error {
	v := w.view
	stored := gjson.Parse(string(row))
	protected := v.protection.onRead(stored, nil)
	for _, edit := range w.Edits {
		field := edit.Path.Field
		if slices.Contains(protected, field.Name) {
			return v.notWritable(field.Name)
		}
		current := member(stored, field.Name)
		if v.isTenantColumn(field) && edit.changesTenant(current) {
			return Denied(TenantDenied, "A row cannot be moved to another tenant. Leave %s out.", field.Name)
		}
		if v.shows(field.Name) {
			if err := edit.checkAgainst(current); err != nil {
				return err
			}
		}
	}
	return w.checkStaysPersonal(stored)
}

// changesTenant reports whether an edit of the tenant column takes a row from the tenant that it has.
func (e Edit) changesTenant(current gjson.Result) bool {
	from := tenantOf(current)
	return from != "" && from != tenantOf(gjson.ParseBytes(e.Value))
}

// checkAgainst catches what the database would fail on, which Parse reports as a fault of its own.
func (e Edit) checkAgainst(current gjson.Result) error {
	for _, key := range e.Path.Inside {
		isPlainObject := current.IsObject() && !member(current, "__type").Exists()
		if current.Exists() && !isPlainObject {
			return Errorf(InvalidArgument,
				"%s leads through a value that is not a plain object. Give that value whole.", e.Path)
		}
		current = member(current, key)
	}
	needs := operationTypes[e.Op]
	removesInside := e.Op == "Remove" && len(e.Path.Inside) > 0
	if (current.Exists() || removesInside) && !fitsOperation(current, needs) {
		return Errorf(InvalidArgument, "%s holds no %s on this row, so %s cannot apply. Give it a whole value.",
			e.Path, needs, e.Op)
	}
	if needs == TypeNumber && math.IsInf(current.Num+gjson.GetBytes(e.Value, "amount").Num, 0) {
		return Errorf(InvalidArgument, "The Increment would take %s past the largest number.", e.Path)
	}
	return nil
}

// fitsOperation reports whether a stored value is of the type that an __op needs.
func fitsOperation(current gjson.Result, needs FieldType) bool {
	switch needs {
	case TypeNumber:
		return current.Type == gjson.Number
	case TypeArray:
		return current.IsArray()
	}
	return true
}

// CheckRow refuses a change to a row that the caller can read, where the row itself shows that
// Parse Server would refuse it. That spares a person the question; Parse still decides.
func (v *View) CheckRow(row Row) error {
	if v.op == Delete && isSystem(v.Class()) {
		return Errorf(AccessDenied, "Class %s is Parse's own, and its rows cannot be deleted here.", v.Class())
	}
	if !v.mayChange(v.permitted, gjson.Parse(string(row))) {
		return Errorf(AccessDenied, "You can read this row of %s, but its permissions do not let you %s it.",
			v.Class(), v.op)
	}
	return nil
}

// mayChange is false only where the row shows that the filter fails. An ACL or an owner that is
// withheld from the caller shows nothing.
func (v *View) mayChange(permitted Filter, row gjson.Result) bool {
	switch node := permitted.(type) {
	case All:
		return every(node, func(part Filter) bool { return v.mayChange(part, row) })
	case ACL:
		acl := member(row, aclField)
		canWrite := func(subject string) bool { return member(member(acl, subject), "write").Bool() }
		return !acl.Exists() || slices.ContainsFunc(node.Subjects, canWrite)
	}
	return slices.ContainsFunc(columnsOf(permitted), v.protection.covers) || matches(permitted, row)
}

// Body returns what Parse Server is sent. filesURL is where it serves the app's files: it stores
// only a File's name, but exits if a trigger meets one that has no url.
func (w *Write) Body(filesURL string) map[string]json.RawMessage {
	body := make(map[string]json.RawMessage, len(w.Edits)+1)
	for _, edit := range w.Edits {
		body[edit.Path.String()] = edit.withFileURL(filesURL)
	}
	if w.ACL != nil {
		body[aclField] = w.ACL
	}
	return body
}

// withFileURL returns the edit's value, with a url if it sets a File.
func (e Edit) withFileURL(filesURL string) json.RawMessage {
	if e.Path.Field.Type != TypeFile {
		return e.Value
	}
	name := gjson.GetBytes(e.Value, "name").Str
	if name == "" {
		return e.Value
	}
	return encode(typedValue{Type: TypeFile, Name: name, URL: filesURL + "/" + url.PathEscape(name)})
}

func isSystem(class string) bool { return strings.HasPrefix(class, "_") }
