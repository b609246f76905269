package mongodb

import (
	"context"
	"encoding/base64"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// What a sub-query or a relation finds goes into the next command, which MongoDB caps at 16 MiB.
const (
	maxFoundValues = 50_000
	maxFoundBytes  = 4 << 20
	// A value that is found takes foundValueBytes, and its text foundTextCopies times: as it is
	// kept, in the command, and in the driver's message.
	foundValueBytes = 160
	foundTextCopies = 3
)

var objectIDPath = security.Path{Field: security.Field{Name: "objectId"}}

// resolve runs a sub-query, and returns the condition that it comes to.
func (c *Client) resolve(ctx context.Context, sub security.SubQuery) (security.Condition, error) {
	resolved := security.Condition{Path: sub.Path, Op: security.In}
	if sub.Negated {
		resolved.Op = security.NotIn
	}
	key := objectIDPath
	if sub.Key != nil {
		key = *sub.Key
	}
	found, err := c.distinct(ctx, sub.View, sub.Where, key)
	for _, item := range found {
		if sub.Key == nil {
			resolved.Values = append(resolved.Values, security.Pointer{Class: sub.View.Class(), ID: item.Str})
			continue
		}
		value, ok := filterValue(item)
		if !ok {
			return resolved, fault.Errorf(fault.InvalidQuery,
				"%s of class %s holds a whole list or object, which cannot be compared. Select a key inside it.", key,
				sub.View.Class())
		}
		resolved.Values = append(resolved.Values, value)
	}
	return resolved, err
}

// distinct returns the values that rows hold at a key. As in Parse Server, a list gives its
// members, and a row without the key gives null.
func (c *Client) distinct(
	ctx context.Context, view *security.View, where security.Filter, key security.Path,
) ([]gjson.Result, error) {
	filter, err := renderer{client: c}.within(ctx, view, where)
	if err != nil {
		return nil, err
	}
	var found []gjson.Result
	seen := map[string]bool{}
	size := 0
	withinBounds := func() bool { return len(found) <= maxFoundValues && size <= maxFoundBytes }
	command := c.findCommand(view.Class(), filter, projection(view, []string{key.Field.Name})...)
	var refusal error
	add := func(_, item gjson.Result) bool {
		if seen[item.Raw] {
			return true
		}
		size += len(item.Raw)
		if size > maxFoundBytes {
			return false
		}
		refusal = load.KeepFilter(ctx, foundValueBytes+foundTextCopies*len(item.Raw))
		// The clone lets the rest of the row be freed.
		item = gjson.Parse(strings.Clone(item.Raw))
		seen[item.Raw] = true
		found = append(found, item)
		return refusal == nil && withinBounds()
	}
	err = c.eachRow(ctx, view, command, func(_ bson.Raw, row security.Row) bool {
		value := gjson.Get(string(row), mongolayout.JSONPath(key))
		if !value.IsArray() {
			return add(gjson.Result{}, value)
		}
		value.ForEach(add)
		return refusal == nil && withinBounds()
	})
	if refusal != nil {
		return nil, refusal
	}
	if !withinBounds() {
		return nil, fault.Errorf(fault.InvalidQuery,
			"The sub-query on %s finds more than %d values or %d MiB. Narrow its where.", view.Class(), maxFoundValues,
			maxFoundBytes>>20)
	}
	return found, failure(ctx, err)
}

// filterValue reads a value in Parse's JSON form, unless it is a plain list or object.
func filterValue(item gjson.Result) (security.Value, bool) {
	if number, isNumber := numbers.InRow(item); isNumber {
		return exactNumber(item, number), true
	}
	if item.Type != gjson.JSON {
		return item.Value(), true
	}
	switch security.FieldType(item.Get("__type").Str) {
	case security.TypePointer:
		return security.Pointer{Class: item.Get("className").Str, ID: item.Get("objectId").Str}, true
	case security.TypeDate:
		at, err := time.Parse(time.RFC3339, item.Get("iso").Str)
		return at, err == nil
	case security.TypeGeoPoint:
		return security.GeoPoint{Latitude: item.Get("latitude").Num, Longitude: item.Get("longitude").Num}, true
	case security.TypeFile:
		return security.File{Name: item.Get("name").Str}, true
	case security.TypeBytes:
		data, err := base64.StdEncoding.DecodeString(item.Get("base64").Str)
		return data, err == nil
	}
	return nil, false
}

// exactNumber keeps the digits of a 64-bit integer or a decimal, whose nearest double is another number.
func exactNumber(item gjson.Result, nearest float64) security.Value {
	_, holds := numbers.Double(item.Raw)
	if item.Type == gjson.Number && (!holds || numbers.MayBeRoundedInteger(nearest)) {
		return security.Decimal(item.Raw)
	}
	return nearest
}

// relation is the collection of pairs behind a Relation column.
type relation struct{ class, field string }

func (r relation) table() string { return "_Join:" + r.field + ":" + r.class }

// The columns of a relation.
const (
	owningID  = "owningId"
	relatedID = "relatedId"
)

// across returns the ids that are paired with the given ones, which are in the column from.
func (c *Client) across(ctx context.Context, r relation, from string, ids []string) ([]string, error) {
	to := owningID
	if from == owningID {
		to = relatedID
	}
	var found []string
	seen := map[string]bool{}
	command := c.findCommand(r.table(), doc(from, among(security.In, ids)), to)
	take := func(pair bson.Raw) bool {
		if id, ok := pair.Lookup(to).StringValueOK(); ok && !seen[id] {
			seen[id] = true
			found = append(found, id)
		}
		return len(found) <= maxFoundValues
	}
	err := inTurn(ctx, take, func(ctx context.Context, take func(bson.Raw) bool) error {
		return c.lookUp(ctx, command, take)
	})
	if len(found) > maxFoundValues {
		return nil, fault.Errorf(fault.InvalidQuery,
			"The Relation %s of class %s links more than %d rows here, which is too many to filter by.", r.field,
			r.class, maxFoundValues)
	}
	if err != nil {
		return nil, failure(ctx, err)
	}
	return found, keepIDs(ctx, found)
}

// keepIDs counts ids that go into a filter towards the call's memory.
func keepIDs(ctx context.Context, ids []string) error {
	size := 0
	for _, id := range ids {
		size += load.IDBytes + foundTextCopies*len(id)
	}
	return load.KeepFilter(ctx, size)
}

// holding matches the rows whose Relation holds one of the condition's pointers, or none of them.
func (c *Client) holding(ctx context.Context, test security.Condition) (bson.D, error) {
	var members []string
	for _, value := range test.Values {
		if pointer, ok := value.(security.Pointer); ok {
			members = append(members, pointer.ID)
		}
	}
	op := security.In
	if test.Op == security.NotEqual || test.Op == security.NotIn {
		op = security.NotIn
	}
	field := test.Path.Field
	owners, err := c.across(ctx, relation{field.Owner(), field.Name}, relatedID, members)
	return withIDs(op, owners), err
}

// relatedTo matches the members of one row's Relation, and nothing if its View hides that row.
func (c *Client) relatedTo(ctx context.Context, node security.RelatedTo) (bson.D, error) {
	owners, err := c.distinct(ctx, node.Owner, security.IDs(node.OwnerID), objectIDPath)
	var members []string
	if len(owners) > 0 {
		members, err = c.across(ctx, relation{node.Owner.Class(), node.Field.Name}, owningID, []string{node.OwnerID})
	}
	return withIDs(security.In, members), err
}
