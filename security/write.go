package security

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	// maxEdits is as many as a person is shown when asked to approve them.
	maxEdits = 64
	// maxGivenKeys also counts the columns that are sent unchanged.
	maxGivenKeys = 1000
)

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
	// Unchanged are the paths that were given the value they have. They are not among the Edits.
	Unchanged []string
	// Inferred has a line for each place where a string was read as a Date or a pointer.
	Inferred []string
	// RelativeDates are the times that texts such as "tomorrow" were read as.
	RelativeDates []time.Time
	// Rewrites is set if Body holds more of the row than the caller sent. It is right only for as long
	// as the row stays as it was.
	Rewrites bool

	view     *View
	evidence Evidence
	columns  map[string]*heldColumn
	// sent, unless nil, is what Parse Server is sent in place of the Edits.
	sent []Edit
}

// Edit changes one column, or one key inside an Object.
type Edit struct {
	Path Path
	// Op is one of Parse's __op names, or empty to set the value.
	Op string
	// Value is in Parse's JSON form, and includes the __op.
	Value json.RawMessage
	// Upload, if set, must be stored, and its name given to [Write.NameFile], before the Write is sent.
	Upload *Upload

	// old is what the caller can read at the path, next the value that is set, and operands the
	// objects of an operation on a list.
	old, next *part
	operands  []*part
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

// Write checks a JSON object of columns and their new values. It needs the schema. Inside a list or
// an Object, a string stays a string.
func (v *View) Write(data json.RawMessage) (*Write, error) { return v.WriteWith(data, Evidence{}) }

// WriteWith is [View.Write], and takes back what results print: a value that the row holds keeps its
// type, and another string gets the type that its place holds. Given a row, it also runs
// [Write.CheckAgainst].
func (v *View) WriteWith(data json.RawMessage, evidence Evidence) (*Write, error) {
	if v.access.schema == nil || (v.op != Create && v.op != Update) {
		return nil, Errorf(InternalError, "A write needs the schema, and a View that creates or updates.")
	}
	if v.isClosedToWrites() {
		return nil, Denied(FieldDenied,
			"Class %s is Parse's own, and the operator has made none of its fields writable.", v.Class())
	}
	w := &Write{view: v, evidence: evidence, columns: map[string]*heldColumn{}}
	if err := w.readData(gjson.ParseBytes(data)); err != nil {
		return nil, err
	}
	if v.op == Create {
		return w, w.stamp()
	}
	if len(w.Edits) == 0 && len(w.Unchanged) == 0 {
		return nil, Errorf(InvalidArgument, "data is empty. Give the fields to change and their new values.")
	}
	if evidence.Row == "" {
		return w, nil
	}
	if err := w.CheckAgainst(evidence.Row); err != nil {
		return nil, err
	}
	return w, w.planRequest()
}

func (w *Write) readData(data gjson.Result) error {
	values := valueWriter{access: w.view.access, evidence: w.evidence}
	var given []Path
	for key, value := range data.ForEach {
		path, isEcho, err := w.resolveKey(key.Str, value)
		if err != nil {
			return err
		}
		if err := checkGivenOnce(given, path, key.Str); err != nil {
			return err
		}
		given = append(given, path)
		if isEcho {
			w.Unchanged = append(w.Unchanged, path.String())
			continue
		}
		if err := w.addEdit(&values, path, value); err != nil {
			return err
		}
	}
	w.Targets = values.targets
	w.Inferred = values.inferred
	w.RelativeDates = values.relativeDates
	return values.checkGuesses()
}

func (w *Write) addEdit(values *valueWriter, path Path, value gjson.Result) error {
	if len(w.Edits) == maxEdits {
		return Errorf(InvalidArgument, "data takes at most %d fields.", maxEdits)
	}
	edit, err := w.edit(values, path, value)
	if err != nil {
		return err
	}
	if edit.changesNothing() && !w.mayDifferFromShown(edit) {
		w.Unchanged = append(w.Unchanged, path.String())
		return nil
	}
	if err := w.checkSurvivesTriggers(edit); err != nil {
		return err
	}
	w.Edits = append(w.Edits, edit)
	return nil
}

func (e Edit) changesNothing() bool {
	if e.Upload != nil {
		return false
	}
	return e.old.isSameAs(e.next) || (e.Op == "AddUnique" && len(e.operands) == 0)
}

// mayDifferFromShown is true of a value that is spelled otherwise than an afterFind gave it. That is
// how a caller stores the very value that the trigger shows.
func (w *Write) mayDifferFromShown(edit Edit) bool {
	isRespelled := edit.old != edit.next && edit.old.isLeaf()
	return (w.evidence.Altered && isRespelled) || w.mayMoveTenant(edit.Path.Field)
}

// mayMoveTenant is true where an afterFind may show another tenant than the stored one. Naming the
// shown one is then a move, to be checked as one.
func (w *Write) mayMoveTenant(field Field) bool {
	return w.evidence.Altered && w.view.isTenantColumn(field) && w.view.canWrite(field.Name)
}

// resolveKey resolves a key of the data to a path that may be written. An echo is a column that is
// sent as it was read, which need not be writable.
func (w *Write) resolveKey(key string, value gjson.Result) (path Path, isEcho bool, err error) {
	isEcho, err = w.isEcho(key, value)
	if isEcho || err != nil {
		return Path{Field: Field{Name: key}}, isEcho, err
	}
	segments := strings.Split(key, ".")
	field, err := w.view.writableColumn(segments[0])
	if err != nil {
		return Path{}, false, err
	}
	path = Path{Field: field, Inside: segments[1:]}
	if len(path.Inside) > 0 {
		return path, false, w.view.checkDotted(path)
	}
	return path, false, nil
}

// sourceKey is where a result says which row it quotes.
const sourceKey = "_source"

func (w *Write) isEcho(key string, value gjson.Result) (bool, error) {
	if w.evidence.Row == "" {
		return false, nil
	}
	if key == sourceKey && value.IsObject() {
		return true, nil
	}
	field, exists := w.view.class.Field(key)
	if !exists {
		return false, nil
	}
	column, err := w.held(field)
	if err != nil {
		return false, err
	}
	isEcho := column.shown.printsAs(readPrinted(value, 0))
	if key == updatedAtField && !isEcho {
		return false, Errorf(SecurityBlocked, "The key %s is reserved, and this is not its value: the row may have "+
			"changed since you read it. Read it again, or send only the fields to change.", names.Quote(key))
	}
	return isEcho && (column.shown.blanked || !w.mayMoveTenant(field)), nil
}

func checkGivenOnce(given []Path, path Path, key string) error {
	for _, earlier := range given {
		if overlap(earlier, path) {
			return Errorf(InvalidArgument, "data changes %s twice, also as %s. Keep one.", earlier, names.Quote(key))
		}
	}
	if len(given) == maxGivenKeys {
		return Errorf(InvalidArgument, "data takes at most %d fields.", maxEdits)
	}
	return nil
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
		if !canFollowDot(key) {
			return Errorf(SecurityBlocked, "%s cannot follow a dot. Give the value around it whole.", names.Quote(key))
		}
	}
	return nil
}

func canFollowDot(key string) bool {
	// Changing one half of a stored pointer would aim it at a row that nobody checked.
	return names.IsKey(key) && !isReservedInside(key) && key != objectIDField && key != "className"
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
	column, err := w.held(path.Field)
	if err != nil {
		return Edit{}, err
	}
	if !w.view.isTenantColumn(path.Field) || w.view.tenantColumn == "" {
		return values.edit(path, value, column)
	}
	edit, err := w.view.tenantEdit(path.Field, value)
	if err != nil {
		return Edit{}, err
	}
	edit.old = column.shown
	edit.next = values.partOf(edit.Value)
	return edit, nil
}

// Body returns what Parse Server is sent. filesURL is where it serves the app's files: it stores
// only a File's name, but exits if a trigger meets one that has no url.
func (w *Write) Body(filesURL string) map[string]json.RawMessage {
	body := make(map[string]json.RawMessage, len(w.Edits)+1)
	sent := w.sent
	if sent == nil {
		sent = w.Edits
	}
	for _, edit := range sent {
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
