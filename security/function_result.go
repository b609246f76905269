package security

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// ResultShaper shows a function's result under the policy.
type ResultShaper struct {
	access   *Access
	promises []promise
	// trustsRows is set for a method with no Returns, in whose result only Parse objects count as rows.
	trustsRows bool
	// blanksStrays is set if the operator has said where the rows are, and has not chosen the fields.
	blanksStrays bool
}

// A promise is a [Returned], on the way down its path.
type promise struct {
	Returned
	view *View
	keys []string
}

// ResultShaper returns the shaper of a function's results, or a refusal if the principal can see no
// row of a class that it returns.
func (a *Access) ResultShaper(m Method) (*ResultShaper, error) {
	// A function may well return the row that it has just archived.
	s := &ResultShaper{access: a.WithoutCanonicalFilters(), trustsRows: m.class != "" && len(m.Returns) == 0}
	s.blanksStrays = len(m.Returns) > 0 && len(m.ResultFields) == 0
	for _, returned := range m.Returns {
		view, err := s.access.openReturned(returned.Class)
		if err != nil {
			return nil, err
		}
		keys := strings.FieldsFunc(returned.Path, func(r rune) bool { return r == '.' })
		s.promises = append(s.promises, promise{Returned: returned, view: view, keys: keys})
	}
	return s, nil
}

// openReturned makes the View under which [Access.Shape] shows the rows of a class. An app closes a
// class to clients so that its functions are the only way in, so class permissions do not refuse it.
func (a *Access) openReturned(class string) (*View, error) {
	view, err := a.View(class, Get)
	if isDenial(err, CLPDenied) {
		view, err = a.View(class, Find)
	}
	if isDenial(err, CLPDenied) && !isSystem(a.unalias(class)) {
		view, err = a.newView(class, returnedByFunction)
	}
	if err != nil {
		return nil, err
	}
	a.views[viewKey{view.Class(), Get}] = viewOrError{view: view}
	return view, nil
}

// Shape returns a result as the caller may see it, with each row as a Parse object. It fails if the
// result is not as the method promises. That error is for the operator, and holds no value. unjudged
// names the classes, not promised, whose rows are all left out because policy cannot be applied to them.
func (s *ResultShaper) Shape(result json.RawMessage) (shaped json.RawMessage, unjudged []string, err error) {
	if s.trustsRows {
		return s.access.Shape(result), nil, nil
	}
	marker := rowMarker{
		ResultShaper: s, lacked: map[*View][]string{}, admitted: map[*View]bool{}, outer: map[string]*View{},
	}
	marked, err := marker.value(gjson.ParseBytes(result), rowPlace{promises: s.promises})
	if err != nil {
		return nil, nil, err
	}
	for _, p := range s.promises {
		// To leave them all out would pass for an empty answer.
		if marker.cannotJudge(p.view) {
			return nil, nil, fmt.Errorf("its rows of %s lack %s, which the policy needs",
				p.Class, marker.lacked[p.view][0])
		}
	}
	for _, class := range slices.Sorted(maps.Keys(marker.outer)) {
		if view := marker.outer[class]; view == nil || marker.cannotJudge(view) {
			unjudged = append(unjudged, class)
		}
	}
	return s.access.Shape(json.RawMessage(marked)), unjudged, nil
}

// rowMarker spells each row in a result as a Parse object, so that [Access.Shape] knows it for one.
// Its methods return JSON, or "" for what is left out.
type rowMarker struct {
	*ResultShaper
	// lacked holds, for each View, the columns that say whose a row is and that none of its rows has had.
	lacked   map[*View][]string
	admitted map[*View]bool
	// outer holds the View of each class that has a row outside any other, or nil if it is closed to the caller.
	outer map[string]*View
}

func (m *rowMarker) cannotJudge(view *View) bool { return len(m.lacked[view]) > 0 && !m.admitted[view] }

// A rowPlace is where a value lies in a result.
type rowPlace struct {
	// promises are those whose paths lead here or further.
	promises []promise
	inRow    bool
	depth    int
}

// below returns the place of an object's member.
func (p rowPlace) below(key string) rowPlace {
	next := rowPlace{inRow: p.inRow, depth: p.depth + 1}
	for _, promised := range p.promises {
		if len(promised.keys) > 0 && promised.keys[0] == key {
			promised.keys = promised.keys[1:]
			next.promises = append(next.promises, promised)
		}
	}
	return next
}

func (m *rowMarker) value(value gjson.Result, at rowPlace) (string, error) {
	switch {
	case at.depth > maxValueDepth:
		return "", nil
	case value.IsArray():
		return m.list(value, at)
	case value.IsObject():
		return m.object(value, at)
	case value.Type != gjson.Null && len(at.promises) > 0:
		return "", at.promises[0].errBroken()
	}
	return value.Raw, nil
}

func (p promise) errBroken() error {
	if p.Path == "" {
		return fmt.Errorf("it is not a row or a list of rows of %s, each with its objectId", p.Class)
	}
	return fmt.Errorf("it has at %s no row or list of rows of %s, each with its objectId", p.Path, p.Class)
}

func (m *rowMarker) list(list gjson.Result, at rowPlace) (string, error) {
	at.depth++
	var items []string
	for _, item := range list.ForEach {
		marked, err := m.value(item, at)
		if err != nil {
			return "", err
		}
		if marked != "" {
			items = append(items, marked)
		}
	}
	return compactjson.Array(items), nil
}

func (m *rowMarker) object(object gjson.Result, at rowPlace) (string, error) {
	tag, class := memberText(object, "__type"), memberText(object, "className")
	hasID := memberText(object, objectIDField) != ""
	isRow := tag == "Object" || hasID && tag == "" && (at.inRow || !m.onlyNamesRow(object, class))
	if i := slices.IndexFunc(at.promises, func(p promise) bool { return len(p.keys) == 0 }); i >= 0 {
		promised := at.promises[i]
		isOther := class != "" && m.access.unalias(class) != promised.view.Class()
		if !hasID || isOther || !slices.Contains([]string{"", "Object", "Pointer"}, tag) {
			return "", promised.errBroken()
		}
		class, isRow = promised.view.Class(), true
	}
	isStray := at.inRow || m.blanksStrays && len(at.promises) == 0
	switch {
	case class != "" && hasID && tag == "Pointer":
		return pointerJSON(class, memberText(object, objectIDField)), nil
	case class != "" && isRow:
		return m.row(object, class, at)
	case isStray && hasID && member(object, createdAtField).Exists():
		// It is a row of a class that nothing names, so no policy can be found for it.
		return `{"__redacted":true}`, nil
	}
	return m.plainObject(object, at)
}

// onlyNamesRow reports whether an object says something about a row and holds none of its columns, as
// {className, objectId, ok} does.
func (m *rowMarker) onlyNamesRow(object gjson.Result, className string) bool {
	class := m.access.schema.Class(m.access.unalias(className))
	if class == nil || hasOnlyKeys(object, "className", objectIDField) {
		return false
	}
	for key := range object.ForEach {
		_, isColumn := class.Field(key.Str)
		isColumn = isColumn || isDefaultField(key.Str) || key.Str == aclField || isInternalColumn(class.Name, key.Str)
		if isColumn && key.Str != objectIDField {
			return false
		}
	}
	return true
}

// plainObject marks the rows inside an object that is not one itself.
func (m *rowMarker) plainObject(object gjson.Result, at rowPlace) (string, error) {
	for _, promised := range at.promises {
		// A row may leave a column unset.
		if !at.inRow && !member(object, promised.keys[0]).Exists() {
			return "", promised.errBroken()
		}
	}
	var marked compactjson.Object
	for key, child := range object.ForEach {
		if err := m.addMember(&marked, key.Str, child, at); err != nil {
			return "", err
		}
	}
	return string(marked.Finish()), nil
}

func (m *rowMarker) addMember(to *compactjson.Object, key string, value gjson.Result, at rowPlace) error {
	marked, err := m.value(value, at.below(key))
	if marked != "" {
		to.Add(key, marked)
	}
	return err
}

func pointerJSON(class, id string) string { return string(encode(inParseForm(Pointer{class, id}))) }

func (m *rowMarker) row(row gjson.Result, class string, at rowPlace) (string, error) {
	view, err := m.access.View(class, Get)
	if !at.inRow && (err == nil || isDenial(err, CLPDenied)) {
		m.outer[class] = view
	}
	id := memberText(row, objectIDField)
	if view == nil {
		// Access.Shape blanks it or leaves it out.
		return string(encode(typedValue{Type: TypeObject, ClassName: class, ObjectID: id})), nil
	}
	var marked compactjson.Object
	marked.Add("__type", `"Object"`)
	marked.Add("className", compactjson.String(view.Class()))
	inside := at
	inside.inRow = true
	for key, value := range row.ForEach {
		if key.Str == "__type" || key.Str == "className" {
			continue
		}
		if err := m.addMember(&marked, key.Str, inColumnForm(view, key.Str, value), inside); err != nil {
			return "", err
		}
	}
	whole := gjson.ParseBytes(marked.Finish())
	m.noteColumns(view, whole)
	switch {
	case view.mayRead(view.permitted, whole):
		return whole.Raw, nil
	case at.inRow:
		// The row around it may be judged by this pointer.
		return pointerJSON(view.Class(), id), nil
	}
	return "", nil
}

// inColumnForm gives back the type that plain JSON has lost: a Date's, and a pointer's or its row's.
func inColumnForm(view *View, name string, value gjson.Result) gjson.Result {
	field, _ := view.class.Field(name)
	switch {
	case field.Type == TypeDate && value.Type == gjson.String && !isDefaultField(name):
		return gjson.ParseBytes(encode(typedValue{Type: TypeDate, ISO: value.Str}))
	case field.Type != TypePointer || value.Type == gjson.Null:
		return value
	case names.IsObjectID(value.Str):
		return gjson.Parse(pointerJSON(field.TargetClass, value.Str))
	case memberText(value, objectIDField) == "":
		return gjson.Parse(`{"__redacted":true}`)
	case memberText(value, "__type") == "Pointer" || hasOnlyKeys(value, objectIDField):
		return gjson.Parse(pointerJSON(field.TargetClass, memberText(value, objectIDField)))
	}
	var row compactjson.Object
	row.Add("className", compactjson.String(field.TargetClass))
	for key, child := range value.ForEach {
		if key.Str != "className" && key.Str != "__type" {
			row.Copy(key, child)
		}
	}
	return gjson.ParseBytes(row.Finish())
}

func (m *rowMarker) noteColumns(view *View, row gjson.Result) {
	lacked, seen := m.lacked[view]
	if !seen {
		lacked = columnsOf(view.personal)
		if view.tenantColumn != "" {
			lacked = append(lacked, view.tenantColumn)
		}
	}
	m.lacked[view] = slices.DeleteFunc(lacked, func(column string) bool { return member(row, column).Exists() })
	if len(m.lacked[view]) > 0 && matches(view.narrowing, row) {
		m.admitted[view] = true
	}
}

// mayRead judges a row that may have been read with the master key, by its own ACL and owners.
func (v *View) mayRead(permitted Filter, row gjson.Result) bool {
	switch node := permitted.(type) {
	case All:
		return every(node, func(part Filter) bool { return v.mayRead(part, row) })
	case ACL:
		acl := member(row, aclField)
		canRead := func(subject string) bool { return member(member(acl, subject), "read").Bool() }
		return !acl.IsObject() || slices.ContainsFunc(node.Subjects, canRead)
	}
	return matches(permitted, row)
}
