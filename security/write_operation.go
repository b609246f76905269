package security

import (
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

// edit reads a new value, or an operation on the old one.
func (w *valueWriter) edit(path Path, value gjson.Result) (Edit, error) {
	field := path.Field
	if len(path.Inside) > 0 {
		field = Field{Name: path.String()}
	}
	if field.Type == TypePolygon && value.Type == gjson.Null {
		// Parse Server would store the null, and then fail every read that meets the row.
		return Edit{Path: path, Op: "Delete", Value: encode(fieldOperation{Op: "Delete"})}, nil
	}
	if !member(value, "__op").Exists() {
		read, err := w.column(field, value)
		return Edit{Path: path, Value: encode(read)}, err
	}
	op, err := w.operation(field, value)
	return Edit{Path: path, Op: op.Op, Value: encode(op)}, err
}

// operation reads one of Parse's __op forms.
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
		amount, ok := readAs(TypeNumber, member(value, "amount"))
		if !ok {
			return op, Errorf(InvalidArgument, `Write {"__op": "Increment", "amount": <number>} for %s.`, field.Name)
		}
		op.Amount = amount
	case needs == TypeRelation:
		op.Objects, err = operands(field, value, "objects", func(item gjson.Result) (any, error) {
			return w.pointer(field, item)
		})
	case needs == TypeArray:
		op.Objects, err = operands(field, value, "objects", func(item gjson.Result) (any, error) {
			return w.loose(field.Name, item, 1)
		})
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

func operands(field Field, op gjson.Result, key string, read func(gjson.Result) (any, error)) ([]any, error) {
	list := member(op, key)
	if !list.IsArray() || !list.Get("0").Exists() {
		return nil, Errorf(InvalidArgument, "The __op on %s needs %q, a list that is not empty.", field.Name, key)
	}
	return eachOf(list, read)
}
