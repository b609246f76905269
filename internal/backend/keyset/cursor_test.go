package keyset

import (
	"encoding/base64"
	"encoding/json"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// query sorts by a column of each type, on a class whose pointers to Card are concealed.
func query(tb testing.TB) security.Query {
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{"Card": {Hidden: security.HideAlways}}}
	view, err := policy.For(nil, security.Principal{Master: true}).View("Job", security.Find)
	if err != nil {
		tb.Fatal(err)
	}
	q := security.Query{View: view}
	for _, field := range []security.Field{
		{Name: "name", Type: security.TypeString}, {Name: "cost", Type: security.TypeNumber},
		{Name: "due", Type: security.TypeDate}, {Name: "done", Type: security.TypeBoolean},
		{Name: "client", Type: security.TypePointer, TargetClass: "Client"},
		{Name: objectID, Type: security.TypeString},
	} {
		q.Order = append(q.Order, security.Sort{Path: security.Path{Field: field}})
	}
	return q
}

var noon = time.Date(2025, 6, 14, 12, 0, 0, 0, time.UTC)

var full = Cursor{
	Query: 7, Skip: 50, AsOf: noon, Latest: noon, FirstID: 9, NullsLast: true,
	Floor:  Position{"é", 0.5, noon, true, security.Pointer{Class: "Client", ID: "c1"}, "j1"},
	Offset: 2, Last: Mark{ID: 1, Version: 2}, Ahead: []Mark{{ID: 3, Version: 4}}, IsTail: true,
}

func TestACursorOfVersionOneIsRead(t *testing.T) {
	const issued = "AT8AAAAHZIDo_OTtZYDo_OTtZQAAAAkEAAAAAQACAgAAAAMABAUEw6kDP-AAAAAAAAAEgOj85O1lAgYEYzEFBGoxu26g3Q"
	got, err := Decode(issued, query(t), full.Query)
	if err != nil || !reflect.DeepEqual(got, full) || full.Encode() != issued {
		t.Errorf("got %+v, %v; it is written %s", got, err, full.Encode())
	}
}

func TestAValueThatTheCallerCannotSeeIsRefused(t *testing.T) {
	for _, position := range []Position{{"Card$k1"}, {1.0}, {"a\x00"}, {nil, nil, nil, nil, nil, nil}, nil} {
		if _, err := Decode(Cursor{Floor: position}.Encode(), query(t), 0); err == nil {
			t.Errorf("%v was taken", position)
		}
	}
}

func TestTheDigestIgnoresHowAHostSpellsJSON(t *testing.T) {
	q := query(t)
	digest := func(where string) uint32 { return Digest(q, json.RawMessage(where)) }
	if digest(`{"a": 1.0, "b": "\u00e9"}`) != digest(`{"b":"é","a":1}`) || digest("") != digest("{}") {
		t.Error("one filter has two digests")
	}
	if digest(`{"a": 1}`) == digest(`{"a": 2}`) {
		t.Error("two filters have one digest")
	}
}

// FuzzCursor adds the checksum itself, as a forger would.
func FuzzCursor(f *testing.F) {
	seed, _ := base64.RawURLEncoding.DecodeString(full.Encode())
	f.Add(seed[:len(seed)-crc32.Size])
	f.Add([]byte{version, 0, 0, 0, 0, 7, 0, nullTag})
	q := query(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		cursor, err := Decode(withChecksum(slices.Clone(body)), q, full.Query)
		if err != nil {
			return
		}
		if cursor.Skip < 0 || cursor.Offset < 0 || len(cursor.Ahead) > MarksAhead {
			t.Fatalf("%+v is out of bounds", cursor)
		}
		if cursor.Floor == nil {
			return
		}
		order := Order{Keys: q.Order, NullsLast: cursor.NullsLast}
		checkOnSortKeys(t, q, security.All{order.After(cursor.Floor), order.Bound(cursor.Floor)})
	})
}

// checkOnSortKeys wants nothing but comparisons of sort keys with values that they may hold.
func checkOnSortKeys(t *testing.T, q security.Query, filter security.Filter) {
	var members []security.Filter
	switch node := filter.(type) {
	case nil:
	case security.All:
		members = node
	case security.None:
		members = node
	case security.Condition:
		isKey := func(key security.Sort) bool { return key.Path.String() == node.Path.String() }
		if !slices.ContainsFunc(q.Order, isKey) || !mayHold(q.View.Access(), node.Path, node.Values[0]) {
			t.Fatalf("a cursor gave %+v", node)
		}
	default:
		t.Fatalf("a cursor gave a %T", node)
	}
	for _, member := range members {
		checkOnSortKeys(t, q, member)
	}
}
