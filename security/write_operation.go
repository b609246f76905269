package security

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// operationTypes gives each of Parse's __op forms the type of column that it changes.
var operationTypes = map[string]FieldType{
	"Delete": "", "Increment": TypeNumber,
	"Add": TypeArray, "AddUnique": TypeArray, "Remove": TypeArray,
	"AddRelation": TypeRelation, "RemoveRelation": TypeRelation, "Batch": TypeRelation,
}

type fieldOperation struct {
	Op      string `json:"__op"`
	Amount  any    `json:"amount,omitempty"`
	Objects []any  `json:"objects,omitempty"`
	Ops     []any  `json:"ops,omitempty"`
}

func deletion(path Path) Edit {
	return Edit{Path: path, Op: "Delete", Value: encode(fieldOperation{Op: "Delete"})}
}

// edit reads a new value, or an operation on the old one.
func (w *valueWriter) edit(path Path, value gjson.Result, column *heldColumn) (Edit, error) {
	field := path.Field
	if len(path.Inside) > 0 {
		field = Field{Name: path.String()}
	}
	at, old := column.at(path)
	edit := Edit{Path: path, old: old}
	if field.Type == TypePolygon && value.Type == gjson.Null {
		// Parse Server would store the null, and then fail every read that meets the row.
		edit = deletion(path)
		edit.old = old
		return edit, nil
	}
	if asksForUpload(field, value) {
		return w.uploading(edit, value)
	}
	if !member(value, "__op").Exists() {
		return w.setting(edit, field, at, readPrinted(value, 0))
	}
	op, err := w.operation(field, value)
	if err != nil {
		return Edit{}, err
	}
	edit.Op = op.Op
	if operationTypes[op.Op] == TypeArray {
		edit.operands, err = w.listOperands(edit, at, member(value, "objects"), w.showsList(column, edit))
	}
	op.Objects = append(op.Objects, rawValues(edit.operands)...)
	edit.Value = encode(op)
	return edit, err
}

func rawValues(parts []*part) (values []any) {
	for _, p := range parts {
		values = append(values, json.RawMessage(p.raw))
	}
	return values
}

// showsList reports whether the row shows the very list that an operation will meet.
func (w *valueWriter) showsList(column *heldColumn, edit Edit) bool {
	isUnsetColumn := edit.old == nil && len(edit.Path.Inside) == 0
	return column.isVisible && !w.evidence.Altered && (edit.old.isList() || isUnsetColumn)
}

// setting completes an edit that sets a value.
func (w *valueWriter) setting(edit Edit, field Field, at *place, written *printedValue) (Edit, error) {
	var err error
	isObject := written.value.IsObject() && isPlainObject(written, edit.old) && wrappedType(written) == ""
	isList := written.value.IsArray()
	switch {
	case edit.old.printsAs(written):
		edit.next = edit.old
	case field.Type == "" || (field.Type == TypeObject && isObject) || (field.Type == TypeArray && isList):
		edit.next, err = w.nested(at, written, edit.old, 0)
	case field.Type == TypePointer && written.value.Type != gjson.Null:
		edit.next, err = w.nestedPointer(at, field, written.value)
	default:
		edit.next, err = w.typedPart(field, written.value)
	}
	if err != nil {
		return Edit{}, err
	}
	edit.Value = json.RawMessage(edit.next.raw)
	return edit, w.checkKeepsUnread(edit, written)
}

// operation reads one of Parse's __op forms, all but the members of an operation on a list.
func (w *valueWriter) operation(field Field, value gjson.Result) (fieldOperation, error) {
	op := fieldOperation{Op: member(value, "__op").String()}
	needs, known := operationTypes[op.Op]
	if !known {
		all := strings.Join(slices.Sorted(maps.Keys(operationTypes)), ", ")
		return op, Errorf(InvalidArgument, "There is no __op %s. Use one of: %s.", names.Quote(op.Op), all)
	}
	if !operationApplies(needs, field.Type) {
		return op, Errorf(InvalidArgument, "%s does not apply to the type of %s.", op.Op, field.Name)
	}
	var err error
	switch {
	case op.Op == "Batch":
		op.Ops, err = operands(field, value, "ops", func(part gjson.Result) (any, error) {
			if member(part, "__op").Str == "Batch" {
				return nil, Errorf(InvalidArgument, "A Batch on %s cannot hold another.", field.Name)
			}
			return w.operation(field, part)
		})
	case needs == TypeNumber:
		op.Amount, err = readAmount(field, member(value, "amount"))
	case needs == TypeRelation:
		op.Objects, err = operands(field, value, "objects", func(item gjson.Result) (any, error) {
			return w.pointer(field, item)
		})
	case needs == TypeArray:
		err = checkOperands(field, value, "objects")
	}
	return op, err
}

// operationApplies reports whether an __op for one type can change a column of another. An empty
// type fits any, except that Relations and their operations go only with each other.
func operationApplies(needs, column FieldType) bool {
	if needs == TypeRelation || column == TypeRelation {
		return needs == column
	}
	return needs == "" || column == "" || needs == column
}

func checkOperands(field Field, op gjson.Result, key string) error {
	list := member(op, key)
	if !list.IsArray() || !list.Get("0").Exists() {
		return Errorf(InvalidArgument, "The __op on %s needs %q, a list that is not empty.", field.Name, key)
	}
	return nil
}

func operands(field Field, op gjson.Result, key string, read func(gjson.Result) (any, error)) ([]any, error) {
	if err := checkOperands(field, op, key); err != nil {
		return nil, err
	}
	var items []any
	for _, item := range member(op, key).ForEach {
		value, err := read(item)
		if err != nil {
			return nil, err
		}
		items = append(items, value)
	}
	return items, nil
}
