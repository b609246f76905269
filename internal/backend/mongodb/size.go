package mongodb

import (
	"context"
	"encoding/base64"
	"math"
	"slices"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A document can take six times its size as JSON. This file measures it, so that its call is charged
// before it is converted.

const (
	// smallDocument is the size under which it is quicker to convert a document than to measure it.
	smallDocument = 32 << 10
	// typeBytes is the most that the JSON of a typed value, such as a pointer, adds to what is stored.
	typeBytes = 64
	// maxDoubleBytes is the length of the longest finite number.
	maxDoubleBytes = 25
	// batchBytes is the size that later batches aim at, once the first has shown how large the rows are.
	batchBytes = 4 << 20
)

// nextBatchRows returns how many rows to ask for after a batch of so many bytes and rows.
func nextBatchRows(size, rows int) int32 {
	rowBytes := size/rows + 1
	return int32(batchBytes/rowBytes + 1) //nolint:gosec // it is at most batchBytes + 1
}

// eachRow is each for rows in Parse's JSON, which may outlive their yield.
func (c *Client) eachRow(
	ctx context.Context, view *security.View, command bson.D, yield func(bson.Raw, security.Row) bool,
) error {
	inHand := load.NewHold(ctx, load.Rows)
	defer inHand.Release()
	reserve := func(length int) error { return inHand.Cover(load.RowSize(length)) }
	return c.eachReserved(ctx, view, command, reserve, yield)
}

// eachReserved tells reserve the length of each row before it is built. An error from that ends the read.
func (c *Client) eachReserved(
	ctx context.Context, view *security.View, command bson.D, reserve func(length int) error,
	yield func(bson.Raw, security.Row) bool,
) error {
	rows := newRowWriter(view)
	var refusal error
	err := c.each(ctx, view.Class(), command, func(raw bson.Raw) bool {
		var row security.Row
		row, refusal = rows.convert(raw, reserve)
		return refusal == nil && yield(raw, row)
	})
	if refusal != nil {
		return refusal
	}
	return err
}

// convert returns a row's JSON, once reserve has accepted its length.
func (w *rowWriter) convert(raw bson.Raw, reserve func(length int) error) (security.Row, error) {
	if len(raw) < smallDocument {
		row := w.write(raw)
		return security.Row(row), reserve(len(row))
	}
	length := w.measure(raw)
	if err := reserve(length); err != nil {
		return "", err
	}
	w.out = make([]byte, 0, length)
	row := security.Row(w.write(raw))
	w.out = nil
	return row, nil
}

// measure returns a little more than the length of a row's JSON.
func (w *rowWriter) measure(raw bson.Raw) int {
	w.collect(raw)
	protected := w.view.ProtectedOn(w.names)
	length := len("{}")
	for _, c := range w.cells {
		if !slices.Contains(protected, c.name) {
			length += len(c.name) + typeBytes + valueLength(c.value)
		}
	}
	for _, field := range w.relations {
		length += len(field.Name) + typeBytes + len(field.TargetClass)
	}
	return length
}

// valueLength returns at least the length of what [appendValue] appends, and for text hardly more.
func valueLength(v bson.RawValue) int {
	switch v.Type {
	case bson.TypeString:
		text, _ := textOf(v)
		return stringLength(text)
	case bson.TypeBinary:
		return typeBytes + base64.StdEncoding.EncodedLen(len(v.Value))
	case bson.TypeArray, bson.TypeEmbeddedDocument:
		length := len("{}")
		for key, member := range members(v.Value) {
			length += valueLength(member) + len(",")
			if v.Type == bson.TypeEmbeddedDocument {
				length += stringLength(key) + len(":")
			}
		}
		return length
	case bson.TypeDouble:
		number := v.Double()
		// Whole numbers are short, and quick to print.
		if !math.IsNaN(number) && number != math.Trunc(number) {
			return maxDoubleBytes
		}
	}
	var scratch [typeBytes]byte
	return len(appendValue(scratch[:0], v))
}

func stringLength(text []byte) int {
	length := len(text) + len(`""`)
	for _, c := range text {
		switch {
		case c >= ' ' && c != '"' && c != '\\':
		case shortEscapes[c] != 0:
			length++
		default:
			length += len("u0000")
		}
	}
	if !utf8.Valid(text) {
		// Any byte may become the three of a replacement character.
		length += 2 * len(text)
	}
	return length
}
