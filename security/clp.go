package security

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Operation is what a class-level permission governs.
type Operation string

// The operations.
const (
	Get    Operation = "get"
	Find   Operation = "find"
	Count  Operation = "count"
	Create Operation = "create"
	Update Operation = "update"
	Delete Operation = "delete"
)

// returnedByFunction stands for no permission of the class, and is held only to each row's ACL.
const returnedByFunction Operation = "returned"

var operations = []Operation{Get, Find, Count, Create, Update, Delete}

func (op Operation) reads() bool { return op == Get || op == Find || op == Count }

const (
	everyone        = "*"
	authenticated   = "authenticated"
	rolePrefix      = "role:"
	userFieldPrefix = "userField:"
)

// ClassPermissions is a class's class-level permissions, decoded from Parse's JSON form. The
// zero value stands for a class that stores none, which allows everyone everything.
type ClassPermissions struct {
	grants          map[Operation]grant
	readUserFields  []string
	writeUserFields []string
	protectedFields map[string][]string
}

// grant is the entry of one operation.
type grant struct {
	subjects      []string
	authenticated bool
	pointerFields []string
}

// UnmarshalJSON reads Parse's classLevelPermissions. An operation that is left out is denied.
func (p *ClassPermissions) UnmarshalJSON(data []byte) error {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(asObject(data), &entries); err != nil || entries == nil {
		return err
	}
	*p = ClassPermissions{grants: map[Operation]grant{}}
	for key, entry := range entries {
		var err error
		switch op := Operation(key); {
		case key == "readUserFields":
			err = json.Unmarshal(entry, &p.readUserFields)
		case key == "writeUserFields":
			err = json.Unmarshal(entry, &p.writeUserFields)
		case key == "protectedFields":
			err = json.Unmarshal(asObject(entry), &p.protectedFields)
		case slices.Contains(operations, op):
			p.grants[op], err = parseGrant(entry)
		}
		if err != nil {
			return fmt.Errorf("class-level permission %s: %w", key, err)
		}
	}
	return nil
}

// asObject reads [] as {}, as Parse Server does. PHP, for one, writes an empty map that way.
func asObject(data []byte) []byte {
	var list []json.RawMessage
	if json.Unmarshal(data, &list) == nil && list != nil && len(list) == 0 {
		return []byte("{}")
	}
	return data
}

func parseGrant(data []byte) (grant, error) {
	var entries map[string]json.RawMessage
	var g grant
	if err := json.Unmarshal(asObject(data), &entries); err != nil {
		return g, err
	}
	for key, value := range entries {
		switch {
		case key == "pointerFields":
			if err := json.Unmarshal(value, &g.pointerFields); err != nil {
				return g, err
			}
		case string(value) != "true":
			// Only true grants anything.
		case key == "requiresAuthentication":
			g.authenticated = true
		default:
			g.subjects = append(g.subjects, key)
		}
	}
	slices.Sort(g.subjects)
	return g, nil
}

// allow decides an operation as Parse Server does. If it returns owner fields, only rows on
// which one of them names the caller are within reach.
func (p *ClassPermissions) allow(op Operation, who *Principal, subjects []string) (ownerFields []string, ok bool) {
	g := p.grants[op]
	if p.grants == nil || containsAny(subjects, g.subjects) {
		return nil, true
	}
	if op == Create {
		return nil, g.authenticated && who.signedIn()
	}
	shared := p.writeUserFields
	if op.reads() {
		shared = p.readUserFields
	}
	ownerFields = slices.Concat(g.pointerFields, shared)
	if g.authenticated {
		return ownerFields, who.signedIn()
	}
	return ownerFields, len(ownerFields) > 0
}

// permittedRows returns the rows that Parse Server lets the principal reach, or its refusal.
func (a *Access) permittedRows(class *Class, op Operation) (Filter, error) {
	who := &a.principal
	if who.Master {
		return nil, nil
	}
	if op == returnedByFunction {
		return ACL{Subjects: a.subjects}, nil
	}
	ownerFields, ok := class.Permissions.allow(op, who, a.subjects)
	if !ok || !clientsMay(class.Name, op, who) {
		return nil, errNotPermitted(class.Name, op)
	}
	var rows Filter
	if op != Create {
		rows = ACL{Subjects: a.subjects, Write: !op.reads()}
	}
	if class.Name == sessionClass {
		rows = And(rows, ownedRows(class, []string{"user"}, who.UserID))
	}
	if len(ownerFields) > 0 {
		rows = And(rows, ownedRows(class, ownerFields, who.UserID))
	}
	return rows, nil
}

func errNotPermitted(class string, op Operation) error {
	return Denied(CLPDenied, "The permissions of class %s do not let you %s.", class, op)
}

// clientsMay holds the rules that Parse Server hard-codes for its own classes.
func clientsMay(class string, op Operation, who *Principal) bool {
	switch class {
	case sessionClass:
		return who.UserID != ""
	case installationClass:
		return op != Find && op != Count && op != Delete
	}
	return !isMasterOnly(class)
}

// ownedRows matches rows on which one of the fields points at the user.
func ownedRows(class *Class, fields []string, userID string) Filter {
	owned := Any{}
	for _, name := range fields {
		if field, ok := class.Field(name); ok && userID != "" {
			owned = append(owned, Condition{Path{Field: field}, Equal, []Value{Pointer{userClass, userID}}})
		}
	}
	return owned
}

// Permissions lists who may do what on the class: "public", "authenticated", "role:<name>",
// "user:<id>" and "field:<name>" for pointer permissions. Only a master principal learns of
// roles and users other than itself.
func (v *View) Permissions() map[Operation][]string {
	listed := map[Operation][]string{}
	permissions := &v.class.Permissions
	for op, g := range permissions.grants {
		who := []string{}
		for _, subject := range g.subjects {
			if v.access.principal.Master || slices.Contains(v.access.subjects, subject) {
				who = append(who, describeSubject(subject))
			}
		}
		if g.authenticated {
			who = append(who, authenticated)
		}
		ownerFields, _ := permissions.allow(op, &Principal{}, nil)
		for _, name := range ownerFields {
			if v.shows(name) {
				who = append(who, "field:"+name)
			}
		}
		listed[op] = who
	}
	return listed
}

func describeSubject(subject string) string {
	switch {
	case subject == everyone:
		return "public"
	case strings.HasPrefix(subject, rolePrefix):
		return subject
	}
	return "user:" + subject
}
