package values

import (
	"encoding/json"
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// selecting returns a filter that compares a path with a key of some rows.
func selecting(path, operator, class, key, where string) string {
	const filter = `{%q: {%q: {"key": %q, "query": {"className": %q, "where": %s}}}}`
	return fmt.Sprintf(filter, path, operator, key, class, where)
}

func withID(id string) string { return fmt.Sprintf(`{"objectId": %q}`, id) }

func TestASelectedNumberFindsTheRowsThatPrintIt(t *testing.T) {
	onEntries(t, func(t *testing.T, c caller) {
		for id, want := range map[string]string{
			"dec": "dbl dec", "dbl": "dbl dec", "dime": "dime", "fine": "fine", "two": "two",
			"inf": "inf", "neg": "neg", "nan": "nan", "none": "",
		} {
			for _, path := range []string{"n", "list", "info.parts.n"} {
				c.wantRows(t, map[string]string{selecting(path, "$select", c.class, "n", withID(id)): want})
			}
		}
		const several = `{"kind": {"$in": ["money", "fine", "up"]}}`
		c.wantRows(t, map[string]string{
			selecting("n", "$select", c.class, "n", several):           "dbl dec dime fine inf nil two",
			selecting("n", "$dontSelect", c.class, "n", several):       "big big2 nan neg",
			selecting("n", "$select", c.class, "list", withID("fine")): "fine",
			selecting("n", "$select", c.class, "list", withID("dec")):  "dbl dec",
		})
	}, direct, rest, underTrigger)
}

func TestASelectedIntegerThatNoDoubleHoldsIsExactOrRefused(t *testing.T) {
	onEntries(t, func(t *testing.T, c caller) {
		c.wantRows(t, map[string]string{selecting("n", "$select", c.class, "n", withID("big")): "big"})
	}, direct)
	onEntries(t, func(t *testing.T, c caller) {
		c.wantRefusal(t, selecting("n", "$select", c.class, "n", withID("big")), "beyond 2^53")
		advised := `{"n": {"$gt": -9e15, "$lt": 9e15}}`
		c.wantRows(t, map[string]string{selecting("n", "$select", c.class, "n", advised): "dbl dec dime fine two"})
	}, rest, underTrigger)
}

func TestASelectOfManyRowsKeepsItsDecimals(t *testing.T) {
	entries(t)
	s := onMongo(t)
	s.CreateClass(t, stack.Class{Name: "Price", Fields: stack.Fields{"n": stack.Number}})
	rows := []bson.M{{"_id": "z", "n": decimal(t, "0.1")}}
	for i := range 1200 {
		rows = append(rows, bson.M{"_id": fmt.Sprint("p", i), "n": float64(i) + 19.99})
	}
	importRows(t, s, "Price", rows...)
	onEntries(t, func(t *testing.T, c caller) {
		c.wantRows(t, map[string]string{selecting("n", "$select", "Price", "n", `{}`): "dbl dec dime"})
	}, direct, rest, underTrigger)
}

func TestASelectOfLargeDoublesIsExact(t *testing.T) {
	s := onMongo(t)
	s.CreateClass(t, stack.Class{Name: "Tick", Fields: stack.Fields{"n": stack.Number}})
	importRows(t, s, "Tick",
		bson.M{"_id": "double", "n": float64(1234567890123456789)},
		bson.M{"_id": "long", "n": int64(1234567890123456789)},
		bson.M{"_id": "negative", "n": -1e18},
	)
	const doubles = `{"objectId": {"$ne": "long"}}`
	onRoutes(t, func(t *testing.T, r route) {
		r.open(t, "Tick", security.ClassPolicy{}).wantRows(t, map[string]string{
			selecting("n", "$select", "Tick", "n", doubles):     "double negative",
			selecting("n", "$dontSelect", "Tick", "n", doubles): "long",
		})
	}, direct, rest)
	c := rest.open(t, "Tick", security.ClassPolicy{})
	c.wantRefusal(t, selecting("n", "$select", "Tick", "n", `{}`), "beyond 2^53")
}

func TestASelectOfMoreNumbersThanAreReadIsLeftToParseServer(t *testing.T) {
	entries(t)
	s := onMongo(t)
	s.CreateClass(t, stack.Class{Name: "Rank", Fields: stack.Fields{"n": stack.Number}})
	rows := []bson.M{{"_id": "a", "n": decimal(t, "0.1")}, {"_id": "z", "n": 2}}
	for i := range 1200 {
		rows = append(rows, bson.M{"_id": fmt.Sprint("p", i), "n": float64(i) + 100.1})
	}
	importRows(t, s, "Rank", rows...)
	bounded := rest
	bounded.maxScanRows = 1000
	c := bounded.open(t, "Entry", security.ClassPolicy{})
	const doubles = `{"objectId": {"$ne": "a"}}`
	c.wantRows(t, map[string]string{
		selecting("n", "$select", "Rank", "n", doubles):     "two",
		selecting("n", "$dontSelect", "Rank", "n", doubles): "big big2 dbl dec dime fine inf nan neg nil",
	})
	c.wantRefusal(t, selecting("n", "$select", "Rank", "n", `{}`), "Narrow it")
}

func TestASelectOfNumbersOnPostgreSQL(t *testing.T) {
	s := onPostgres(t)
	s.CreateClass(t, stack.Class{Name: "Price", Fields: stack.Fields{"n": stack.Number}})
	s.Create(t, "Price",
		stack.Object{"objectId": "big", "n": 1234567890123456789},
		stack.Object{"objectId": "dbl", "n": 19.99},
		stack.Object{"objectId": "inf", "n": json.RawMessage("1e999")},
		stack.Object{"objectId": "nil"},
	)
	c := postgres.open(t, "Price", security.ClassPolicy{})
	for _, id := range []string{"big", "dbl", "inf"} {
		c.wantRows(t, map[string]string{selecting("n", "$select", "Price", "n", withID(id)): id})
	}
	c.wantRows(t, map[string]string{
		selecting("n", "$select", "Price", "n", withID("none")):    "",
		selecting("n", "$dontSelect", "Price", "n", withID("inf")): "big dbl nil",
	})
}
