package values

import (
	"encoding/json"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// importRows stores rows past Parse Server, which would turn each number into a double.
func importRows(tb testing.TB, s server, class string, rows ...bson.M) {
	client, err := mongo.Connect(options.Client().ApplyURI(s.DatabaseURI))
	harness.Check(tb, err)
	name, err := mongodb.DatabaseOf(s.DatabaseURI)
	harness.Check(tb, err)
	for _, row := range rows {
		row["_created_at"] = time.Now()
		row["_updated_at"] = time.Now()
	}
	_, err = client.Database(name).Collection(class).InsertMany(tb.Context(), rows)
	harness.Check(tb, err)
	harness.Check(tb, client.Disconnect(tb.Context()))
}

func decimal(tb testing.TB, literal string) bson.Decimal128 {
	number, err := bson.ParseDecimal128(literal)
	harness.Check(tb, err)
	return number
}

var entryFields = stack.Fields{"kind": stack.String, "n": stack.Number, "list": stack.Array, "info": stack.ObjectField}

func entry(id, kind string, number any) bson.M {
	return bson.M{
		"_id": id, "kind": kind, "n": number, "list": bson.A{-1, number, 1e30},
		"info": bson.M{"parts": bson.A{bson.M{"n": 0}, bson.M{"n": number}}},
	}
}

var entries = harness.Shared(func(tb testing.TB) bool {
	s := onMongo(tb)
	for _, class := range []string{"Entry", "WatchedEntry", "Masked"} {
		s.CreateClass(tb, stack.Class{Name: class, Fields: entryFields})
		importRows(tb, s, class,
			entry("big", "long", int64(1234567890123456789)),
			entry("big2", "long", int64(1234567890123456790)),
			entry("dec", "money", decimal(tb, "19.990")),
			entry("dime", "money", decimal(tb, "0.1")),
			entry("dbl", "plain", 19.99),
			entry("fine", "fine", decimal(tb, "12345678901234.56789012")),
			entry("inf", "up", math.Inf(1)),
			entry("nan", "odd", math.NaN()),
			entry("neg", "down", math.Inf(-1)),
			entry("nil", "up", nil),
			entry("two", "up", 2),
		)
	}
	return true
})

func onEntries(t *testing.T, test func(*testing.T, caller), routes ...route) {
	entries(t)
	onRoutes(t, func(t *testing.T, r route) { test(t, r.open(t, "Entry", security.ClassPolicy{})) }, routes...)
}

func wantPrinted(t *testing.T, c caller, numbers map[string]string) {
	t.Helper()
	page := c.call(t, "query_class")
	for id, want := range numbers {
		got := c.call(t, "get_object", `"object_id": "`+id+`"`).Get("object")
		found := page.Get(`results.#(objectId=="` + id + `")`)
		for _, path := range []string{"n", "list.1", "info.parts.1.n"} {
			wantJSON(t, "get of "+id+" "+path, got.Get(path), want)
			wantJSON(t, "find of "+id+" "+path, found.Get(path), want)
		}
	}
}

func TestEveryStoredNumberPrintsAsItself(t *testing.T) {
	onEntries(t, func(t *testing.T, c caller) {
		wantPrinted(t, c, map[string]string{
			"dec": "19.99", "dime": "0.1", "fine": "12345678901234.56789012",
			"inf": `"Infinity"`, "neg": `"-Infinity"`, "nan": `"NaN"`, "nil": "null",
		})
		sorted := c.call(t, "query_class", `"order": "-n", "where": {"kind": {"$in": ["money", "up"]}}`)
		wantJSON(t, "sorted", sorted.Get("results.#.n"), `["Infinity",19.99,2,0.1,null]`)
	}, direct, rest, underTrigger)
}

func TestANumberFindsTheRowsThatPrintIt(t *testing.T) {
	onEntries(t, func(t *testing.T, c caller) {
		for _, path := range []string{"n", "list", "info.parts.n"} {
			on := func(test string) string { return `{"` + path + `": ` + test + `}` }
			c.wantRows(t, map[string]string{
				on(`19.99`):                     "dbl dec",
				on(`{"$in": [0.1, 2, 0.7]}`):    "dime two",
				on(`{"$nin": [19.99, 0.1]}`):    "big big2 fine inf nan neg nil two",
				on(`12345678901234.56789012`):   "fine",
				on(`12345678901234.56789013`):   "",
				on(`"Infinity"`):                "inf",
				on(`"NaN"`):                     "nan",
				on(`{"$in": ["-Infinity", 2]}`): "neg two",
			})
		}
		c.wantRows(t, map[string]string{
			`{"n": {"$gte": 0.1, "$lte": 19.99}}`:                 "dbl dec dime two",
			`{"n": {"$gt": 0.1, "$lt": 19.99}}`:                   "two",
			`{"n": {"$gt": 19.99, "$lt": "Infinity"}}`:            "big big2 fine",
			`{"n": {"$lt": 0.1}}`:                                 "neg",
			`{"n": {"$gte": 12345678901234.56789012}}`:            "big big2 fine inf",
			`{"n": {"$gt": 12345678901234.56789012}}`:             "big big2 inf",
			`{"n": {"$gt": 1e18}}`:                                "big big2 inf",
			`{"n": {"$ne": "NaN"}, "kind": "odd"}`:                "",
			`{"n": null}`:                                         "nil",
			`{"list": {"$all": [19.99, -1]}}`:                     "dbl dec",
			`{"list": {"$elemMatch": {"$gt": 2, "$lte": 19.99}}}`: "dbl dec",
		})
		c.wantRefusal(t, `{"n": 0.`+strings.Repeat("1", 40)+`}`, "34 digits")
	}, direct, rest, underTrigger)
}

func TestAnIntegerThatNoDoubleHoldsIsExactOnADirectRead(t *testing.T) {
	onEntries(t, func(t *testing.T, c caller) {
		wantPrinted(t, c, map[string]string{"big": "1234567890123456789"})
		c.wantRows(t, map[string]string{
			`{"n": 1234567890123456789}`:                          "big",
			`{"n": "1234567890123456790"}`:                        "big2",
			`{"list": 1234567890123456788}`:                       "",
			`{"n": {"$gt": 1234567890123456789}, "kind": "long"}`: "big2",
		})
	}, direct)
}

func TestAnIntegerThatNoDoubleHoldsIsRefusedThroughParse(t *testing.T) {
	onEntries(t, func(t *testing.T, c caller) {
		wantPrinted(t, c, map[string]string{"big": "1234567890123456800"})
		c.wantRows(t, map[string]string{
			`{"n": 1234567890123456800}`:    "big big2",
			`{"list": 1234567890123456800}`: "big big2",
		})
		c.wantRefusal(t, `{"n": 1234567890123456789}`, "Compare n with 1234567890123456800")
		c.wantRefusal(t, `{"list": {"$lt": 9007199254740993}}`, "9007199254740992")
	}, rest, underTrigger)
}

func TestTotalsTakeDecimalsAndNumbersThatAreNotFinite(t *testing.T) {
	onEntries(t, func(t *testing.T, c caller) {
		sums := c.call(t, "group_by", `"field": "kind", "operation": "sum", "value_field": "n", "sort": "key_asc"`,
			`"where": {"kind": {"$in": ["down", "money", "odd", "up"]}}`)
		wantJSON(t, "sums", sums.Get("groups.#.value"), `["-Infinity",20.09,"NaN","Infinity"]`)
	}, direct, rest, underTrigger)
}

func TestANullThatAnAfterFindPutsStaysNull(t *testing.T) {
	entries(t)
	c := rest.open(t, "Masked", security.ClassPolicy{})
	wantJSON(t, "values", c.call(t, "query_class", `"where": {"kind": "up"}`).Get("results.#.n"), `[null,null,null]`)
}

func TestOnlyRowsWithANullCostAQuery(t *testing.T) {
	entries(t)
	var requests atomic.Int64
	s := onMongo(t)
	s.App = s.Behind(t, func(r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/classes/Entry") && r.Header.Get("X-Parse-Session-Token") != "" {
			requests.Add(1)
		}
		return true
	})
	c := route{server: func(testing.TB) server { return s }}.open(t, "Entry", security.ClassPolicy{})
	c.call(t, "query_class")
	for id, want := range map[string]int64{"two": 1, "dec": 1, "nil": 2} {
		requests.Store(0)
		c.call(t, "get_object", `"object_id": "`+id+`"`)
		if got := requests.Load(); got != want {
			t.Errorf("a get of %s took %d requests, want %d", id, got, want)
		}
	}
}

func TestNumbersOnPostgreSQL(t *testing.T) {
	s := onPostgres(t)
	s.CreateClass(t, stack.Class{Name: "Entry", Fields: entryFields})
	s.Create(t, "Entry",
		stack.Object{"objectId": "big", "n": 1234567890123456789, "info": stack.Object{"n": nil}},
		stack.Object{"objectId": "dbl", "n": 19.99, "info": stack.Object{"n": 19.99}, "list": []any{nil, 19.99}},
		stack.Object{"objectId": "inf", "n": json.RawMessage("1e999")},
	)
	c := postgres.open(t, "Entry", security.ClassPolicy{})
	page := c.call(t, "query_class", `"order": "n"`)
	wantJSON(t, "values", page.Get("results.#.n"), `[19.99,1234567890123456800,"Infinity"]`)
	c.wantRows(t, map[string]string{
		`{"n": 19.99}`:               "dbl",
		`{"info.n": 19.99}`:          "dbl",
		`{"list": 19.99}`:            "dbl",
		`{"n": 1234567890123456800}`: "big",
		`{"n": "Infinity"}`:          "inf",
		`{"n": {"$lt": "Infinity"}}`: "big dbl",
		`{"info.n": "NaN"}`:          "",
	})
	c.wantRefusal(t, `{"n": 1234567890123456789}`, "1234567890123456800")
}
