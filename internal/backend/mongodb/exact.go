package mongodb

import (
	"context"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// ExactRow returns the lists, Objects and Numbers of a row from the primary, as
// [security.Evidence] takes them. It applies no policy, so the caller must have been given the row.
func (c *Client) ExactRow(ctx context.Context, view *security.View, id string) (security.Row, error) {
	columns := []string{"_id"}
	for _, field := range view.Schema().Fields {
		if (security.Path{Field: field}).Nested() || field.Type == security.TypeNumber {
			columns = append(columns, field.Name)
		}
	}
	ids := bson.A{id}
	if imported, err := bson.ObjectIDFromHex(id); err == nil {
		ids = append(ids, imported)
	}
	var exact []byte
	var refusal error
	inHand := load.NewHold(ctx, load.Rows)
	defer inHand.Release()
	command := c.findCommand(view.Class(), doc("_id", doc("$in", ids)), columns...)
	err := c.lookUp(ctx, command, func(row bson.Raw) bool {
		value := bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: row}
		length := valueLength(value)
		refusal = inHand.Cover(load.RowSize(length))
		if refusal == nil {
			exact = appendExact(make([]byte, 0, length), value)
		}
		return false
	})
	if refusal != nil {
		return "", refusal
	}
	if err != nil {
		return "", failure(ctx, err)
	}
	if exact == nil {
		return "", security.Errorf(security.ParseError, "Object not found in class %s.", view.Class())
	}
	return security.Row(exact), nil
}

// appendExact is appendValue, with a mark on each value that Parse's JSON cannot carry.
func appendExact(out []byte, v bson.RawValue) []byte {
	switch {
	case v.Type == bson.TypeArray:
		out = append(out, '[')
		for _, item := range members(v.Value) {
			out = appendExact(separate(out), item)
		}
		return append(out, ']')
	case v.Type == bson.TypeEmbeddedDocument && !holdsText(v.Value, "__type", "Date"):
		out = append(out, '{')
		for key, value := range members(v.Value) {
			out = appendExact(appendKey(out, key), value)
		}
		return append(out, '}')
	case fitsJSON(v):
		return appendValue(out, v)
	}
	return append(appendValue(append(out, `{"__type":"Imported","value":`...), v), '}')
}

func fitsJSON(v bson.RawValue) bool {
	switch v.Type {
	case bson.TypeInt64:
		return -numbers.MaxSafe <= v.Int64() && v.Int64() <= numbers.MaxSafe
	case bson.TypeDouble:
		return !math.IsNaN(v.Double()) && !math.IsInf(v.Double(), 0)
	case bson.TypeString, bson.TypeInt32, bson.TypeBoolean, bson.TypeNull, bson.TypeDateTime, bson.TypeBinary,
		bson.TypeEmbeddedDocument:
		return true
	}
	return false
}
