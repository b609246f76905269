package security

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

// This file reads the two ways to name the user behind a call: the operator's and the caller's.

// UserIDPlaceholder stands for the principal's user in [Principal.Filters], as a whole string value
// that a column is tested to equal or not. A principal with no user is denied a class that has such
// a filter, and a write cannot leave a row outside it.
const UserIDPlaceholder = "{parse_mcp.user_id}"

// pointerToMe is how a caller names themselves. A user whose id really is "me" is "_User$me".
var pointerToMe = Pointer{userClass, "me"}

func (a *Access) me() (Value, error) {
	if a.principal.UserID == "" {
		return nil, Denied(NoUser, `"me" stands for your Parse user, and you are not signed in as one. `+
			"Give a user's object id.")
	}
	return Pointer{userClass, a.principal.UserID}, nil
}

// namesUserID reports whether a filter holds the placeholder, however JSON escapes it.
func namesUserID(where json.RawMessage) bool {
	mayHold := bytes.Contains(where, []byte(UserIDPlaceholder)) || bytes.Contains(where, []byte(`\u`))
	return mayHold && countUserIDs(gjson.ParseBytes(where)) > 0
}

// countUserIDs counts the placeholders in a value, those in keys and in parts of strings included.
func countUserIDs(value gjson.Result) int {
	if value.Type != gjson.JSON {
		return strings.Count(value.Str, UserIDPlaceholder)
	}
	count := 0
	for key, child := range value.ForEach {
		count += countUserIDs(key) + countUserIDs(child)
	}
	return count
}

func errMisplacedUserID() error {
	return Errorf(InvalidQuery, `%s must be a whole value that a field equals or does not, as in {"owner": "%[1]s"}: `+
		"it cannot be part of a string, a key, a pattern or a bound.", UserIDPlaceholder)
}

// isUserID reports whether an operand is the placeholder, bare or as the id of a pointer to a user.
func (p whereParser) isUserID(operand gjson.Result) bool {
	if !p.takesUserID || extjson.TextOrMember(operand, objectIDField, "id") != UserIDPlaceholder {
		return false
	}
	class := memberText(operand, "className", "class")
	return operand.Type == gjson.String || class == userClass || class == "User"
}

func (p whereParser) comparedWithUser(path Path, op Operator, operand gjson.Result) (Filter, error) {
	if op != Equal && op != NotEqual {
		return nil, errMisplacedUserID()
	}
	values, err := p.userValues(path, operand)
	switch {
	case err != nil:
		return nil, err
	case len(values) == 1:
		return Condition{path, op, values}, nil
	case op == Equal:
		return Condition{path, In, values}, nil
	}
	return Condition{path, NotIn, values}, nil
}

// userValues returns each form in which the path may hold the principal's user.
func (p whereParser) userValues(path Path, operand gjson.Result) ([]Value, error) {
	p.spent.userIDs++
	id := p.view.access.principal.UserID
	pointer := Pointer{userClass, id}
	field := path.Field
	isBare := operand.Type == gjson.String
	switch {
	case !holdsUser(path) || (field.Type == TypeString && !isBare):
		return nil, Errorf(InvalidQuery, "%s is compared with %s, and cannot hold that: "+
			"use a Pointer to _User, a String or an Array", path, UserIDPlaceholder)
	case field.Type == TypeString:
		return []Value{id}, nil
	case !path.Nested() && strings.Contains(id, "$"):
		// Over MongoDB, Parse Server reads a pointer to ann$x back as one to ann.
		return nil, Denied(NoUser, "Your user id holds a $, at which Parse Server cuts pointers, "+
			"so your rows cannot be told from another user's.")
	case field.Type == TypePointer || !isBare:
		return []Value{pointer}, nil
	}
	return []Value{pointer, id}, nil
}

// holdsUser reports whether a user, or a user's id, can be stored at the path.
func holdsUser(path Path) bool {
	switch path.Field.Type {
	case TypePointer:
		return path.Field.TargetClass == userClass
	case TypeObject:
		return len(path.Inside) > 0
	case TypeString, TypeArray, "":
		return true
	}
	return false
}
