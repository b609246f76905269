package livequery

import (
	"encoding/json"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Query is a subscription as LiveQuery gets it. Equal values are one subscription.
type Query struct {
	master bool
	token  string
	// trimmed is the query's JSON, and whole is the same without its list of keys.
	trimmed, whole string
}

type constraint struct {
	In []any `json:"$in,omitempty"`
	// NotIn is always empty, and so true of every row: see NewQuery.
	NotIn [0]any `json:"$nin"`
}

type pointer struct {
	Type      string `json:"__type"`
	ClassName string `json:"className"`
	ObjectID  string `json:"objectId"`
}

// NewQuery returns a query for at least the rows of a View, as the master key or a session token,
// or with neither as anyone. LiveQuery has a matcher of its own, which reads many operators
// differently from the database. So it gets only lists of ids and strings, such as tenants, and
// [Event.Within] decides.
func NewQuery(view *security.View, master bool, sessionToken string) (Query, error) {
	where := map[string]constraint{}
	keys := []string{"objectId"}
	for _, column := range view.NarrowingColumns() {
		// Naming a column makes LiveQuery refuse if it would strip that column from its events.
		where[column] = constraint{}
		keys = append(keys, column)
	}
	conditions, isAll := view.Narrowing().(security.All)
	if !isAll {
		conditions = security.All{view.Narrowing()}
	}
	for _, filter := range conditions {
		if condition, ok := filter.(security.Condition); ok {
			if values := listedValues(condition); values != nil {
				where[condition.Path.Field.Name] = constraint{In: values}
			}
		}
	}
	slices.Sort(keys)
	query := struct {
		ClassName string                `json:"className"`
		Where     map[string]constraint `json:"where"`
		Keys      []string              `json:"keys,omitempty"`
	}{view.Class(), where, slices.Compact(keys)}
	trimmed, err := json.Marshal(query)
	if err != nil {
		return Query{}, err
	}
	query.Keys = nil
	whole, err := json.Marshal(query)
	return Query{master, sessionToken, string(trimmed), string(whole)}, err
}

// listedValues returns the values of a plain list on a String or Pointer column, and else nil.
func listedValues(c security.Condition) []any {
	plainColumn := c.Path.Field.Type == security.TypeString || c.Path.Field.Type == security.TypePointer
	if !plainColumn || (c.Op != security.In && c.Op != security.Equal) {
		return nil
	}
	var values []any
	for _, value := range c.Values {
		switch v := value.(type) {
		case string:
			values = append(values, v)
		case security.Pointer:
			values = append(values, pointer{"Pointer", v.Class, v.ID})
		default:
			return nil
		}
	}
	return values
}
