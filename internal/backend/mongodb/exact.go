package mongodb

import (
	"context"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/numbers"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// ExactRows returns, by id, the updatedAt and the named columns of rows from the primary, as
// [security.Evidence] takes them. It applies no policy, so the caller must have been given the rows.
func (c *Client) ExactRows(
	ctx context.Context, view *security.View, ids, columns []string,
) (map[string]security.Row, error) {
	var stored bson.A
	for _, id := range ids {
		stored = append(stored, id)
		if imported, err := bson.ObjectIDFromHex(id); err == nil {
			stored = append(stored, imported)
		}
	}
	rows := map[string]security.Row{}
	writer := newRowWriter(view)
	var refusal error
	held := load.NewHold(ctx, load.Rows)
	fields := append([]string{"objectId"}, columns...)
	command := c.findCommand(view.Class(), doc("_id", doc("$in", stored)), projection(view, fields)...)
	err := c.lookUp(ctx, command, func(row bson.Raw) bool {
		refusal = held.Add(valueLength(bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: row}))
		if refusal != nil {
			return false
		}
		exact := security.Row(writer.writeExact(row))
		rows[exact.ID()] = exact
		return true
	})
	if refusal != nil {
		return nil, refusal
	}
	if err != nil {
		return nil, failure(ctx, err)
	}
	return rows, nil
}

// writeExact is write with nothing withheld, and with a mark on each value that Parse's JSON cannot carry.
func (w *rowWriter) writeExact(row bson.Raw) []byte {
	w.collect(row)
	w.out = append(w.out[:0], '{')
	for _, c := range w.cells {
		w.out = appendKey(w.out, []byte(c.name))
		switch c.kind {
		case security.TypeArray, security.TypeObject, security.TypeNumber:
			w.out = appendExact(w.out, c.value)
		default:
			w.out = c.appendTo(w.out)
		}
	}
	w.out = append(w.out, '}')
	return w.out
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
