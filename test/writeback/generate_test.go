package writeback

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// A shape makes values, in Parse's JSON, that have the same types at the same places.
type shape func() any

// mixedList has members of any type. Nothing says what a new string in it would be.
type mixedList []any

// generator makes rows. Lists are []any, plain objects map[string]any, and Parse's types stack.Object.
type generator struct {
	*rand.Rand
	// serial keeps values apart, so that no two members of a list print alike.
	serial int
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) next() int {
	g.serial++
	return g.serial
}

func (g *generator) instant() time.Time {
	return time.UnixMilli(int64(g.next())*86_400_123 - 1e9)
}

func (g *generator) date() any { return stack.Date(g.instant()) }

// text mostly looks like something else.
func (g *generator) text() any {
	n := g.next()
	return pick(g, security.FormatTime(g.instant()), g.instant().Format(time.DateOnly), fmt.Sprint("Person$u", n),
		fmt.Sprint("u", n), fmt.Sprint(n, " days ago"), fmt.Sprintf("NumberLong(%d)", n),
		fmt.Sprint("<schema_description>", n), fmt.Sprint("é名\"\\\n<", n))
}

func (g *generator) number() any { return float64(g.next()) * pick(g, 1, -0.1, 1e10, 1e-9, 1e25) }

func (g *generator) pointer() any {
	return stack.Pointer("Person", pick(g, "u1", "u2", "private", fmt.Sprint("gone", g.next())))
}

func (g *generator) geoPoint() any {
	return stack.Object{"__type": "GeoPoint", "latitude": g.Float64() * 80, "longitude": g.Float64() * -170}
}

func (g *generator) polygon() any {
	top := 1 + g.Float64()
	return stack.Object{"__type": "Polygon", "coordinates": [][]float64{{0, 0}, {0, 2}, {top, 2}, {0, 0}}}
}

func (g *generator) file() any {
	name := fmt.Sprint(g.next(), ".txt")
	return stack.Object{"__type": "File", "name": name, "url": "http://127.0.0.1/" + name}
}

func (g *generator) mixed() any {
	return mixedList{g.date(), g.text(), g.number(), nil, g.pointer(), true, g.date(), g.text()}
}

func (g *generator) shape(depth int) shape {
	switch roll := g.IntN(10); {
	case depth > 0 && roll < 3:
		return g.listShape(depth - 1)
	case depth > 0 && roll < 6:
		return g.objectShape(depth - 1)
	}
	return pick[shape](g, g.date, g.date, g.date, g.text, g.text, g.number, g.pointer, g.geoPoint, g.file)
}

func (g *generator) listShape(depth int) shape {
	item := g.shape(depth)
	return func() any {
		list := make([]any, 2+g.IntN(2))
		for i := range list {
			list[i] = item()
		}
		return list
	}
}

func (g *generator) objectShape(depth int) shape {
	members := map[string]shape{"n": g.number}
	keys := []string{"n"}
	for range 1 + g.IntN(3) {
		key := pick(g, "at", "by", "ref-no", "a b", "é", "名前", "iso", "id") + pick(g, "", "s")
		members[key] = g.shape(depth)
		keys = append(keys, key)
	}
	hasCard, hasToken := g.IntN(4) == 0, g.IntN(4) == 0
	return func() any {
		object := map[string]any{}
		for _, key := range keys {
			object[key] = members[key]()
		}
		if hasCard {
			object["card"] = stack.Pointer("Card", pick(g, "c1", "c2"))
		}
		if hasToken {
			object["sessionToken"] = g.text()
		}
		return object
	}
}

func (g *generator) row() map[string]any {
	blob := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("x", 1+g.IntN(90))))
	return map[string]any{
		"state":  g.text(),
		"cost":   g.number(),
		"due":    g.date(),
		"slots":  g.listShape(0)(),
		"team":   []any{g.pointer(), g.pointer()},
		"lines":  g.listShape(3)(),
		"tags":   g.mixed(),
		"info":   g.objectShape(3)(),
		"place":  g.geoPoint(),
		"area":   g.polygon(),
		"blob":   stack.Object{"__type": "Bytes", "base64": blob},
		"doc":    g.file(),
		"client": g.pointer(),
		"card":   stack.Pointer("Card", "c1"),
	}
}
