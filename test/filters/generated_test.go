package filters

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	mixedRows        = 60
	generatedFilters = 100
)

type object = stack.Object

// generator makes rows and filters from few values, so that they often meet.
type generator struct {
	*rand.Rand
	// plain keeps filters to what MongoDB itself would read the same way.
	plain bool
	// forPostgres leaves out $exists, since there a null inside an Object is the same as missing.
	forPostgres bool
}

func pick[T any](g generator, items ...T) T { return items[g.IntN(len(items))] }

func repeat(n int, next func() any) []any {
	items := []any{}
	for range n {
		items = append(items, next())
	}
	return items
}

var instants = []string{"2025-06-13T09:00:00.000Z", "2025-06-14T09:00:00.000Z", "2025-06-15T09:00:00.000Z"}

func (g generator) stored(depth int) any {
	inner := func() any { return g.stored(depth - 1) }
	switch kind := g.IntN(10); {
	case depth > 0 && kind < 2:
		return repeat(g.IntN(4), inner)
	case depth > 0 && kind < 6:
		value := object{}
		for range g.IntN(4) {
			value[pick(g, "a", "b", "c-d")] = inner()
		}
		return value
	}
	return pick[any](g, 1, 2, 3, "x", "y", "u1", true, nil, instants[0],
		object{"__type": "Date", "iso": pick(g, instants...)},
		stack.Pointer(pick(g, "Person", "Person", "Job", "Card"), pick(g, "u1", "u2")))
}

func (s *server) seedMixed(tb testing.TB, withTriggers bool) {
	tb.Helper()
	g := generator{Rand: rand.New(rand.NewPCG(1, 1))}
	var rows []object
	for i := range mixedRows {
		row := object{"objectId": fmt.Sprintf("m%02d", i), "state": pick(g, "x", "y")}
		if i%10 != 0 {
			row["list"] = repeat(g.IntN(4), func() any { return g.stored(2) })
			row["map"] = object{"a": g.stored(2), pick(g, "b", "c-d"): g.stored(2)}
		}
		rows = append(rows, row)
	}
	s.app.Create(tb, "Mixed", rows...)
	if withTriggers {
		s.app.Create(tb, "MixedWatched", rows...)
	}
}

func (g generator) scalar() any {
	if g.plain {
		return pick[any](g, 1, 2, 3, "x", "y", true, nil)
	}
	return pick[any](g, 1, 2, "x", true, nil, "u1", "u2", "Person$u1", stack.Pointer("Person", "u2"),
		pick(g, instants...), "2025-06-14")
}

func (g generator) value() any {
	switch g.IntN(8) {
	case 0:
		return repeat(g.IntN(3), g.scalar)
	case 1:
		return object{pick(g, "a", "b", "c-d"): g.scalar()}
	}
	return g.scalar()
}

func (g generator) bound() any {
	if g.plain {
		return pick[any](g, 1, 2, "x")
	}
	return pick[any](g, 2, "x", instants[1], "2025-06-14")
}

func (g generator) operators(depth int) object {
	switch kind := g.IntN(14); {
	case kind < 3:
		return object{pick(g, "$eq", "$eq", "$ne"): g.value()}
	case kind < 5:
		return object{pick(g, "$in", "$nin"): repeat(g.IntN(4), g.value)}
	case kind == 5:
		return object{pick(g, "$gt", "$gte"): g.bound(), pick(g, "$lt", "$lte", "$gt"): g.bound()}
	case kind == 6:
		return object{"$size": g.IntN(4)}
	case kind == 7 && !g.forPostgres:
		return object{"$exists": g.IntN(2) == 0}
	case kind == 8:
		return object{"$type": pick(g, "number", "string", "array", "object", "date", "null", "bool")}
	case kind == 9:
		return pick(g, object{"$mod": []int{2, 1}}, object{"$regex": "^[xu]"})
	case kind == 10 && !g.plain:
		return pick(g, object{"$containedBy": repeat(5, g.scalar)}, object{"$size": object{"$gte": g.IntN(3)}})
	case kind == 11 && depth > 0:
		return object{"$not": g.operators(depth - 1)}
	case kind == 12 && depth > 0:
		return object{"$elemMatch": g.operators(depth - 1)}
	case depth > 0:
		return object{"$elemMatch": g.filter(depth-1, "a", "b", "c-d", "a.b")}
	}
	return object{"$all": repeat(1+g.IntN(2), g.scalar)}
}

func (g generator) filter(depth int, paths ...string) object {
	if depth > 0 && g.IntN(5) == 0 {
		return object{pick(g, "$and", "$or", "$nor"): repeat(2, func() any { return g.filter(depth-1, paths...) })}
	}
	filter := object{}
	for range 1 + g.IntN(4)/3 {
		filter[pick(g, paths...)] = g.operators(depth)
	}
	return filter
}

var mixedPaths = []string{"list", "list", "list", "list.a", "list.c-d", "list.a.b", "map.a", "map.c-d", "map.a.b"}

// inMemory returns the rows of Mixed that the matcher admits.
func inMemory(t *testing.T, r route, rows []security.Row, where string) string {
	t.Helper()
	q, err := r.query(t, call{class: "Mixed", where: where})
	harness.Check(t, err)
	matches := security.Matcher(q.Where)
	return idsOf(slices.DeleteFunc(slices.Clone(rows), func(row security.Row) bool {
		passes, err := matches(t.Context(), row)
		harness.Check(t, err)
		return !passes
	}))
}

func storedRows(t *testing.T, r route) []security.Row {
	t.Helper()
	q, err := r.query(t, call{class: "Mixed"})
	harness.Check(t, err)
	var rows []security.Row
	harness.Check(t, r.reader.Find(t.Context(), q, func(row security.Row) bool {
		rows = append(rows, security.Row(strings.Clone(string(row))))
		return true
	}))
	return rows
}

func TestEveryRouteAgreesWithTheMatcher(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route) {
		rows := storedRows(t, r)
		g := generator{Rand: rand.New(rand.NewPCG(2, 2)), forPostgres: r.server != onMongo(t)}
		telling := 0
		for range generatedFilters {
			where := encode(g.filter(2, mixedPaths...))
			want := inMemory(t, r, rows, where)
			if want != "" && want != idsOf(rows) {
				telling++
			}
			r.wantRows(t, "Mixed", where, want)
		}
		if telling < generatedFilters/3 {
			t.Errorf("only %d filters tell rows apart", telling)
		}
	})
}

func TestOperatorsMeanWhatTheyDoInMongoDB(t *testing.T) {
	r := direct(t)
	rows := storedRows(t, r)
	collection := r.collection(t, "Mixed")
	g := generator{Rand: rand.New(rand.NewPCG(3, 3)), plain: true}
	for range 15 * generatedFilters {
		where := encode(g.filter(2, mixedPaths...))
		var filter bson.D
		harness.Check(t, bson.UnmarshalExtJSON(json.RawMessage(where), false, &filter))
		var ids []string
		harness.Check(t, collection.Distinct(t.Context(), "_id", filter).Decode(&ids))
		slices.Sort(ids)
		want := strings.Join(ids, " ")
		if got := inMemory(t, r, rows, where); got != want {
			t.Errorf("%s:\nin memory %s\n  MongoDB %s", where, got, want)
		}
		r.wantFound(t, call{class: "Mixed", where: where}, want)
	}
}
