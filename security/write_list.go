package security

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/operation"
)

// listOperands reads the objects of an Add, an AddUnique or a Remove. Where the row shows the list,
// it leaves out those that would change nothing.
func (w *valueWriter) listOperands(edit Edit, at *place, objects gjson.Result, isKnown bool) ([]*part, error) {
	storedByPrint := groupByPrint(edit.old.items())
	present := identities(edit.old.items())
	var operands []*part
	for _, object := range objects.ForEach {
		written := readPrinted(object, 0)
		operand, err := w.operand(edit.Op, at, written, storedByPrint[written.digest])
		if err != nil {
			return nil, err
		}
		isPresent := present[operand.identity]
		changesNothing := (edit.Op == "Remove" && !isPresent) || (edit.Op == "AddUnique" && isPresent)
		if !isKnown || !changesNothing {
			operands = append(operands, operand)
		}
	}
	removesAny := slices.ContainsFunc(operands, func(operand *part) bool { return present[operand.identity] })
	if edit.Op == "Remove" && !removesAny && (isKnown || edit.old.isList()) {
		return nil, Errorf(InvalidArgument,
			"Remove would change nothing: %s holds none of %s. Read the row, and give members as it shows them, whole.",
			at, names.Quote(objects.Raw))
	}
	return operands, nil
}

// operand reads one member. alike are the stored ones that print as it does.
func (w *valueWriter) operand(op string, at *place, written *printedValue, alike []*part) (*part, error) {
	if len(alike) == 0 || written.value.Type == gjson.String {
		return w.nested(at.item(), written, nil, 1)
	}
	if !allSame(alike) || (alike[0].blanked && op != "Remove") {
		return nil, errAlike(at, written, alike)
	}
	return alike[0], nil
}

func identities(parts []*part) map[digest]bool {
	set := make(map[digest]bool, len(parts))
	for _, p := range parts {
		if !p.hidden {
			set[p.identity] = true
		}
	}
	return set
}

// after returns what the edit leaves of a value, or nil if it unsets it.
func (e Edit) after(old *part) *part {
	switch e.Op {
	case "":
		return e.next
	case "Delete":
		return nil
	case "Increment":
		return incremented(old, gjson.ParseBytes(e.Value))
	}
	items := slices.Clone(old.items())
	if e.Op == "Remove" {
		removed := identities(e.operands)
		return newList(slices.DeleteFunc(items, func(item *part) bool { return removed[item.identity] }))
	}
	present := identities(items)
	for _, operand := range e.operands {
		if e.Op == "Add" || !present[operand.identity] {
			items = append(items, operand)
			present[operand.identity] = true
		}
	}
	return newList(items)
}

// incremented keeps the type of the old number, as the database does.
func incremented(old *part, op gjson.Result) *part {
	sum := part{kind: valueKind{Type: TypeNumber}}
	if old != nil {
		sum = part{raw: old.raw, kind: old.kind, fragile: old.fragile}
	}
	value := operation.After("Increment", gjson.Parse(sum.raw), op)
	sum.raw = value.Raw
	sum.identity = readPrinted(value, 0).digest
	sum.prints = [2]digest{sum.identity, sum.identity}
	return &sum
}
