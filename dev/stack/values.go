package stack

import "time"

// Object is a row, or any other JSON object whose shape only the app knows.
type Object map[string]any

// ID returns the row's objectId.
func (o Object) ID() string {
	id, _ := o["objectId"].(string)
	return id
}

// Pointer returns a pointer value.
func Pointer(class, id string) Object {
	return Object{"__type": "Pointer", "className": class, "objectId": id}
}

// Date returns a date value.
func Date(t time.Time) Object {
	return Object{"__type": "Date", "iso": t.UTC().Format("2006-01-02T15:04:05.000Z")}
}

// AddRelation returns the operation that adds rows of a class to a Relation field.
func AddRelation(class string, ids ...string) Object {
	pointers := make([]Object, len(ids))
	for i, id := range ids {
		pointers[i] = Pointer(class, id)
	}
	return Object{"__op": "AddRelation", "objects": pointers}
}

// ACL maps "*", user ids and "role:<name>" to their access to a row.
type ACL map[string]Access

// Access is one entry of an ACL.
type Access struct {
	Read  bool `json:"read,omitempty"`
	Write bool `json:"write,omitempty"`
}

// ReadableBy returns an ACL that lets these subjects read and nobody write.
func ReadableBy(subjects ...string) ACL {
	acl := ACL{}
	for _, subject := range subjects {
		acl[subject] = Access{Read: true}
	}
	return acl
}
