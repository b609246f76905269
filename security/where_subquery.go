package security

import (
	"strings"

	"github.com/tidwall/gjson"
)

func (p whereParser) inQuery(path Path, operator string, operand gjson.Result) (Filter, error) {
	target := path.Field.TargetClass
	if target != "" && p.view.access.Conceals(target) {
		return nil, p.view.access.refusePointer(target, path)
	}
	sub, err := p.subQuery(operator, operand)
	if err != nil {
		return nil, err
	}
	sub.Path = path
	sub.Negated = operator == "$notInQuery"
	switch {
	case target != "" && target != sub.View.Class():
		return nil, Errorf(PointerShapeMismatch, "%s points to %s, not to %s.", path, target, sub.View.Class())
	case target == "" && !path.Nested() && path.Field.Type != "":
		return nil, Errorf(InvalidQuery, "%s applies to pointers, and %s is a %s. Use $select.",
			operator, path, path.Field.Type)
	}
	return sub, nil
}

func (p whereParser) selectKey(path Path, operator string, operand gjson.Result) (Filter, error) {
	if err := onlyKeys(operator, operand, "query", "key"); err != nil {
		return nil, err
	}
	if target := path.Field.TargetClass; target != "" && p.view.access.Conceals(target) {
		return nil, p.view.access.refusePointer(target, path)
	}
	sub, err := p.subQuery("the query of "+operator, member(operand, "query"))
	if err != nil {
		return nil, err
	}
	key, keyType, err := sub.View.selectedKey(member(operand, "key").Str)
	if err != nil {
		return nil, err
	}
	if !canHold(path, key, keyType) {
		return nil, Errorf(InvalidQuery,
			"%s can never equal %s of class %s, which holds another type. For a pointer, use $inQuery.",
			path, key, sub.View.Class())
	}
	sub.Path = path
	sub.Negated = operator == "$dontSelect"
	sub.Key = &key
	return sub, nil
}

// selectedKey resolves the key of a $select, and the type of its values if that is known.
func (v *View) selectedKey(dotted string) (Path, FieldType, error) {
	column, isID := strings.CutSuffix(dotted, "."+objectIDField)
	key, err := v.path(column)
	if err != nil {
		return key, "", err
	}
	field := key.Field
	switch {
	case field.TargetClass != "" && v.access.Conceals(field.TargetClass):
		return key, "", v.access.refusePointer(field.TargetClass, key)
	case isID && field.Type == TypePointer:
		return Path{field, []string{objectIDField}}, TypeString, nil
	case isID || !canSelect(key):
		return key, "", Errorf(InvalidQuery,
			"%s cannot be the key of a $select. Use a string, number, boolean, date or pointer field of the app's own.",
			dotted)
	case key.Nested():
		return key, "", nil
	}
	return key, key.Field.Type, nil
}

// canSelect reports whether a $select can take its values from the path.
func canSelect(key Path) bool {
	field := key.Field
	if field.Name == createdAtField || field.Name == updatedAtField {
		return false
	}
	isWholeObject := field.Type == TypeObject && len(key.Inside) == 0
	return field.Type != TypeRelation && !isWholeObject
}

// canHold reports whether values selected at key could ever match the path.
func canHold(path, key Path, keyType FieldType) bool {
	switch {
	case path.Nested() && key.Nested():
		// Both sides could hold pointers that the caller only sees blanked.
		return false
	case path.Nested() || path.Field.Type == "" || keyType == "":
		return path.Field.Type != TypeRelation
	case keyType == TypePointer:
		return path.Field.TargetClass == key.Field.TargetClass
	case keyType == TypeString && path.Field.Type == TypePointer:
		return true
	}
	return keyType == path.Field.Type
}

// subQuery parses {className, where} under the named class's own View.
func (p whereParser) subQuery(what string, query gjson.Result) (SubQuery, error) {
	if err := onlyKeys(what, query, "className", "where"); err != nil {
		return SubQuery{}, err
	}
	view, err := p.secondView(member(query, "className").Str, Find)
	if err != nil {
		return SubQuery{}, err
	}
	sub := SubQuery{View: view}
	if where := member(query, "where"); where.Type != gjson.Null {
		p.view = view
		sub.Where, err = p.filter(where)
	}
	return sub, err
}

func (p whereParser) secondView(class string, op Operation) (*View, error) {
	p.spent.subQueries++
	if p.spent.subQueries > maxSubQueries {
		return nil, Errorf(InvalidQuery, "The filter has more than %d sub-queries.", maxSubQueries)
	}
	return p.view.access.View(class, op)
}

func (p whereParser) relatedTo(operand gjson.Result) (Filter, error) {
	if p.byOperator {
		return nil, errNotInPolicy("$relatedTo")
	}
	if err := onlyKeys("$relatedTo", operand, "object", "key"); err != nil {
		return nil, err
	}
	value, err := p.pointerValue(Field{Name: "$relatedTo.object"}, member(operand, "object"))
	if err != nil {
		return nil, err
	}
	pointer, _ := value.(Pointer)
	owner, err := p.secondView(pointer.Class, Get)
	if err != nil {
		return nil, err
	}
	field, err := owner.Comparable(member(operand, "key").Str)
	if err != nil {
		return nil, err
	}
	leadsHere := field.Type == TypeRelation && field.TargetClass == p.view.Class()
	if field.Type != "" && !leadsHere {
		return nil, Errorf(InvalidQuery, "%s of class %s is not a Relation to %s.",
			field.Name, owner.Class(), p.view.Class())
	}
	return RelatedTo{owner, pointer.ID, field}, nil
}
