package security

import (
	"slices"

	"github.com/tidwall/gjson"
)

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
	if needs == TypeNumber {
		return e.checkSum(current.Num)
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

// CheckACL is [View.CheckRow] by the ACL alone, for a row whose other columns a trigger may have altered.
func (v *View) CheckACL(row Row) error {
	aclOnly := *v
	aclOnly.permitted = nil
	for _, leaf := range leaves(v.permitted) {
		if acl, isACL := leaf.(ACL); isACL {
			aclOnly.permitted = acl
		}
	}
	return aclOnly.CheckRow(row)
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
