package oracle

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// pointer is a struct because Parse Server compares pointers inside arrays key by key, in order.
type pointer struct {
	Type  string `json:"__type"`
	Class string `json:"className"`
	ID    string `json:"objectId"`
}

// writeOnly marks an ACL that is stored without its read list, which lets everyone read.
const writeOnly = "legacy"

func (w *world) addRows(c *class) {
	for _, id := range c.ids {
		row := object{"objectId": id}
		for _, col := range c.columns {
			roll := w.IntN(100)
			switch {
			case col.kind == "Relation":
				members := several(1+w.IntN(6), func() string { return w.id(col.target) })
				row[col.name] = stack.AddRelation(col.target, members...)
			case roll < 88:
				row[col.name] = w.cell(col)
			case roll < 93 && col.kind != "Polygon": // Parse Server cannot read a null Polygon back.
				row[col.name] = nil
			}
		}
		if acl := w.acl(); acl != nil && c.name != hiddenClass {
			row["ACL"] = acl
		}
		c.rows[id] = row
	}
}

func (w *world) acl() stack.ACL {
	roll := w.IntN(100)
	switch {
	case roll < 20:
		return nil
	case roll < 27:
		return stack.ACL{}
	case roll < 35:
		return stack.ACL{writeOnly: {Write: true}}
	}
	acl := stack.ReadableBy(w.subjects(4)...)
	acl[w.subject()] = stack.Access{Write: true, Read: w.chance(30)}
	return acl
}

// cell returns a column's value on one row.
func (w *world) cell(col column) any {
	switch col.kind {
	case "Array":
		items := several(w.IntN(4), func() any { return w.member(col) })
		if col.name == "links" && w.chance(50) {
			hidden := pick[any](w.dice,
				w.pointerTo(hiddenClass),
				object{"card": w.pointerTo(hiddenClass)},
				[]any{w.pointerTo(hiddenClass)},
			)
			items = append(items, hidden)
		}
		// A userField set compares only the id, and pointer permissions compare the class too.
		if col.name == "readers" && w.chance(10) {
			items = append(items, pointer{"Pointer", "Org", w.id(userClass)})
		}
		return items
	case "Object":
		return object{
			"k": w.word(), "n": w.number(), "at": w.date(),
			"ref": w.pointerTo(col.target), "card": w.pointerTo(hiddenClass),
			"deep": object{"cards": []any{w.pointerTo(hiddenClass)}, "none": nil}, "sessionToken": "r:nested",
		}
	case "Polygon":
		return object{"__type": "Polygon", "coordinates": [][2]int{{0, 0}, {0, 1 + w.IntN(9)}, {7, 3}}}
	}
	return w.member(col)
}

// member returns a value that a column may hold or contain. Values are few, so that filters match.
func (w *world) member(col column) any {
	switch {
	case col.name == "code":
		return fmt.Sprint(1 + w.IntN(6))
	case col.name == tenantColumn && col.kind == "String":
		return pick(w.dice, tenants...)
	case col.name == tenantColumn:
		return pointer{"Pointer", col.target, pick(w.dice, tenants...)}
	case col.target != "":
		return w.pointerTo(col.target)
	}
	switch col.kind {
	case "Number":
		return w.number()
	case "Boolean":
		return w.chance(50)
	case "Date":
		return w.date()
	case "Array":
		return pick[any](w.dice, w.word(), w.word(), w.number(), w.date())
	case "GeoPoint":
		return object{"__type": "GeoPoint", "latitude": w.IntN(3), "longitude": 10.5}
	case "Bytes":
		data := strings.Repeat("\xfe?", pick(w.dice, 1, 31))
		return object{"__type": "Bytes", "base64": base64.StdEncoding.EncodeToString([]byte(data))}
	case "File":
		return object{"__type": "File", "name": pick(w.dice, "a.txt", "b c.png")}
	}
	return w.word()
}

func (w *world) word() string {
	return pick(w.dice, "ant", "Ant", "bee", "cat", "", "é \"<😀>\n", "US$5")
}

// number is never 0, so that dividing by it is safe.
func (w *world) number() float64 { return pick(w.dice, -3, 1, 2, 2.5, 7, 1<<33) }

func (w *world) date() object {
	return stack.Date(time.Date(2025, time.Month(1+w.IntN(5)), 3, 4, 5, 6, 7e6, time.UTC))
}

// pointerTo now and then dangles.
func (w *world) pointerTo(class string) pointer {
	if class != hiddenClass && w.chance(5) {
		return pointer{"Pointer", class, "missing"}
	}
	return pointer{"Pointer", class, w.id(class)}
}
