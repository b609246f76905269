package security

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestRegexesThatNestQuantifiersAreFound(t *testing.T) {
	cases := map[string]bool{
		`(a+)+`: true, `(a*)*$`: true, `((a+)b)+`: true, `(?:x|y+){2,}`: true,
		`(a{1,})+`: true, `(a+)(?#c)+`: true, `(?x)(a+) +`: true,
		`^a+b*$`: false, `(ab)+`: false, `(a+)?`: false, `(a\+)+`: false,
		`([+*])+`: false, `\Q(a+)+\E`: false, `\(a+\)+`: false,
	}
	for pattern, want := range cases {
		if got := nestsQuantifiers(pattern, false); got != want {
			t.Errorf("%s: got %t, want %t", pattern, got, want)
		}
	}
}

func TestEverySpellingOfATimeReadsBackTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	layouts := []string{
		time.RFC3339, time.RFC1123Z, "2006-01-02 15:04:05Z07:00", "2006/01/02 15:04:05 -0700",
		"January 2, 2006 15:04:05 -07:00",
	}
	for range 500 {
		want := time.Unix(random.Int64N(4e9), 0).In(time.FixedZone("", (random.IntN(48)-24)*1800))
		text := want.Format(layouts[random.IntN(len(layouts))])
		if got, ok := ParseTime(" " + text + "\r\n"); !ok || !got.Equal(want) {
			t.Fatalf("%s: got %v, %t", text, got, ok)
		}
	}
	for _, text := range []string{"", "soon", "01/02/2025", "1754006400", "2025-13-01", "2025-08-01 09:00 EST"} {
		if got, ok := ParseTime(text); ok {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestOperatorFiltersAreCheckedWithoutASchema(t *testing.T) {
	for where, says := range map[string]string{
		`{"a": `:                        "valid JSON",
		`[]`:                            "object",
		`{"a": {"$gtt": 1}}`:            "$gt",
		`{"_rperm": "*"}`:               "internal",
		`{"a": {"$regex": "(?=x)"}}`:    "RE2",
		`{"a": {"$inQuery": {"x": 1}}}`: "single row",
		`{"a": {"$size": 1}}`:           "policy filter",
		`{"a.b-c": 1}`:                  "policy filter",
	} {
		if err := ValidateFilter(json.RawMessage(where)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want an error that says %q", where, err, says)
		}
	}
}

func TestAPolicyFilterTakesTextAsText(t *testing.T) {
	const row = `{"org": "late", "tags": [{"__type": "Pointer", "className": "_User", "objectId": "u1"}]}`
	for _, where := range []string{`{"tags": "u1"}`, `{"tags.length": 1}`, `{"org": {"$regex": "/late/i"}}`} {
		principal := Principal{Master: true, Filters: map[string]json.RawMessage{"Order": json.RawMessage(where)}}
		view := mustView(t, testPolicy.For(testSchema(t, ""), principal), "Order")
		asCaller, err := view.Where(json.RawMessage(where))
		if err != nil || !matcherOf(t, asCaller)(row) || view.Admits(row) {
			t.Errorf("%s must match for a caller and not for policy: %v", where, err)
		}
	}
}

// FuzzWhere holds that no filter, however written, reaches a column outside the View or
// the id of a blanked pointer.
func FuzzWhere(f *testing.F) {
	for _, seed := range []string{
		`{"total": {"$gt": 1, "$nin": [2, "3"]}, "due": "3 days ago"}`,
		`{"$or": [{"cost": 1}, {"meta.a.0": {"$regex": "(x)+"}}]}`,
		`{"owner": {"$inQuery": {"className": "_User", "where": {"email": "x"}}}}`,
		`{"tags": {"$all": [{"$regex": "a"}]}, "Cost": 1}`,
		`{"$relatedTo": {"object": "Order$a", "key": "tags"}}`,
		`{"org": {"$select": {"query": {"className": "Order"}, "key": "cost"}}}`,
		`{"$expr": {"$gt": ["$total", "$cost"]}, "owner.email": "x"}`,
		`{"$not": {"$expr": {"$or": [{"$lt": [{"$size": "$tags"}, 2]}]}}, "tags.length": {"$ne": 1}}`,
		`{"tags": {"$all": [{"$elemMatch": {"id": {"$oid": "k"}, "a b": {"$not": {"$type": 2}}}}]}}`,
		`{"tags": ["k", {"objectId": "k"}, [{"className": "Card", "__redacted": true}]], "_id": "ObjectId('a')"}`,
		`{"$or": [{"meta.card.objectId": {"$in": ["k"]}}, {"tags": {"$containedBy": ["k", {}]}}, {"org": "/a/i"}]}`,
	} {
		f.Add(seed)
	}
	schema := testSchema(f, "")
	f.Fuzz(func(t *testing.T, where string) {
		filter, err := mustView(t, testPolicy.For(schema, member1), "Order").Where(json.RawMessage(where))
		if err != nil {
			if AsError(err).Code == InternalError {
				t.Fatalf("internal error: %v", err)
			}
			return
		}
		if reached := columnsReached(filter); containsAny(reached, []string{"cost", "email", "ACL"}) {
			t.Fatalf("the filter reaches %v", reached)
		}
		if matches := matcherOf(t, filter); matches != nil && matches(withCard("k")) != matches(withCard("other")) {
			t.Fatal("the filter tells one blanked pointer from another")
		}
	})
}

// withCard returns a row whose every list and object holds a pointer to the hidden class.
func withCard(id string) Row {
	const row = `{"tags": [CARD, {"card": CARD}, [CARD]], "meta": {"card": CARD}}`
	return Row(strings.ReplaceAll(row, "CARD", `{"__type": "Pointer", "className": "Card", "objectId": "`+id+`"}`))
}

func columnsReached(filter Filter) []string {
	columns := columnsOf(filter)
	for _, leaf := range leaves(filter) {
		if sub, ok := leaf.(SubQuery); ok {
			columns = slices.Concat(columns, []string{sub.Path.Field.Name}, columnsReached(sub.Where))
			if sub.Key != nil {
				columns = append(columns, sub.Key.Field.Name)
			}
		}
	}
	return columns
}

// FuzzShape holds that any row becomes valid JSON with no column outside the View.
func FuzzShape(f *testing.F) {
	for _, seed := range []string{
		`{"objectId":"a","cost":1,"c\u006fst":2,"ACL":{},"tags":[{"__type":"Object","className":"Order","cost":1},` +
			`"Card$k",{"__type":"Bytes"}]}`,
		`{"meta":{"__type":"Date","iso":1,"_rperm":[]},"owner":{"__type":"Object","className":"_User","email":"x"}}`,
	} {
		f.Add(seed)
	}
	schema := testSchema(f, "")
	f.Fuzz(func(t *testing.T, row string) {
		selection, err := mustView(t, testPolicy.For(schema, member1), "Order").Select(nil, []string{"owner"})
		if err != nil || !json.Valid([]byte(row)) {
			return
		}
		shaped, ok := selection.Shape(Row(row))
		var columns map[string]json.RawMessage
		if err := json.Unmarshal(shaped, &columns); ok && err != nil {
			t.Fatalf("%s: %v", shaped, err)
		}
		if columns["cost"] != nil || columns["ACL"] != nil {
			t.Fatalf("%s shows a column outside the view", shaped)
		}
	})
}
