package values

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// dice generates rows from a seed.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

var thingFields = stack.Fields{
	"title": stack.String, "text": stack.String, "number": stack.Number, "flag": stack.Boolean,
	"due": stack.DateField, "owner": stack.PointerTo("Person"), "place": {Type: "GeoPoint"},
	"area": {Type: "Polygon"}, "blob": {Type: "Bytes"}, "scan": {Type: "File"},
	"list": stack.Array, "team": stack.Array, "info": stack.ObjectField,
}

// Some of these ids and keys look like something else.
var (
	personIDs = []string{"u1", "Zx9Qw2Lm4p", "2025", "2025-06-14", "a@b.co"}
	keys      = []string{"a", "at", "n", "ref-no", "due date", "prénom", "名前", "7", "length", "id", "iso"}
	texts     = []string{
		"plain", "Two words", "", "null", "true", "42", "1e3", "NaN", "Infinity", "u1", "Person$u1", "US$5", "me",
		"2025", "2025-06", "2025-06-14", "2025-06-14T09:30:00.000Z", "today", "3 days ago", "/late/i", "$gt",
		`ObjectId("j1")`, `ISODate("2025-06-14")`, "=SUM(A1)", "+1 555", "a,b", `say "hi"`, `a|b\c`, "it's",
		"é 😀 名", "[1]", `{"a":1}`,
	}
)

func (d dice) thing(id string) stack.Object {
	corner := float64(d.IntN(40))
	row := stack.Object{
		"text":   pick(d, texts...),
		"number": d.number(),
		"flag":   d.IntN(2) == 0,
		"due":    d.date(),
		"owner":  d.pointer(),
		"place":  d.place(),
		"area":   stack.Object{"__type": "Polygon", "coordinates": [][]float64{{corner, 0}, {corner, 2.5}, {50, 2.5}}},
		"blob":   d.bytes(),
		"scan":   d.file(),
		"list":   d.list(2),
		"team":   []any{d.pointer(), d.pointer()},
		"info":   d.object(2),
	}
	for _, column := range []string{"text", "number", "flag", "due", "owner", "list", "info"} {
		if d.IntN(8) == 0 {
			delete(row, column)
		}
	}
	row["objectId"] = id
	row["title"] = "widget"
	return row
}

func (d dice) number() float64 {
	cents := float64(d.IntN(100_000)) / 100
	return pick(d, 0, -7, float64(d.IntN(100)), cents, d.Float64(), 1e-7, 1e21, 1<<53, 1234567890123456789,
		math.MaxFloat64/16)
}

func (d dice) date() stack.Object {
	day := time.Date(2024, time.December, 25+d.IntN(400), 0, 0, 0, 0, time.UTC)
	anyTime := time.Duration(d.IntN(86_400_000)) * time.Millisecond
	return stack.Date(day.Add(pick(d, 0, 24*time.Hour-time.Millisecond, anyTime, anyTime)))
}

func (d dice) pointer() stack.Object { return stack.Pointer("Person", pick(d, personIDs...)) }

func (d dice) place() stack.Object {
	return stack.Object{"__type": "GeoPoint", "latitude": float64(d.IntN(800)) / 10, "longitude": -d.IntN(170)}
}

func (d dice) bytes() stack.Object {
	data := fmt.Appendf(nil, "bytes %d", d.IntN(1000))
	return stack.Object{"__type": "Bytes", "base64": base64.StdEncoding.EncodeToString(data)}
}

func (d dice) file() stack.Object {
	return stack.Object{"__type": "File", "name": fmt.Sprintf("scan%d.pdf", d.IntN(1000))}
}

// value returns anything that a list or an Object can hold, nested at most depth deep.
func (d dice) value(depth int) any {
	roll := d.IntN(16)
	switch {
	case roll < 3 && depth > 0:
		return d.object(depth - 1)
	case roll < 6 && depth > 0:
		return d.list(depth - 1)
	}
	text := pick(d, texts...)
	rare := pick[any](d, d.place(), d.bytes(), d.file(), nil)
	return pick[any](d, text, text, text, d.date(), d.date(), d.pointer(), d.pointer(), d.number(), true, rare)
}

func (d dice) list(depth int) []any {
	list := make([]any, d.IntN(4))
	for i := range list {
		list[i] = d.value(depth)
	}
	return list
}

func (d dice) object(depth int) stack.Object {
	object := stack.Object{}
	for range d.IntN(4) + depth/2 {
		object[pick(d, keys...)] = d.value(depth)
	}
	return object
}
