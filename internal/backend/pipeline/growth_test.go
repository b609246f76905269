package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

func using(constant, in string) string {
	return setting(`{"$let": {"vars": {"v": ` + constant + `}, "in": ` + in + `}}`)
}

func zeros(n int) string { return "[" + times(n, "0") + "]" }

var deepPath = "tags" + strings.Repeat(".a", maxDepth-1)

// growingStages compile to far more than their text, the more so as n grows.
var growingStages = map[string]func(n int) string{
	"sets of a variable": func(n int) string { return using(zeros(300), `{"$setUnion": [`+times(n, `"$$v"`)+`]}`) },
	"sets of days": func(n int) string {
		return using("["+times(100, `"2025-01-31"`)+"]", `{"$setUnion": [`+times(n, `"$$v"`)+`]}`)
	},
	"sets of columns": func(n int) string { return setting(`{"$setUnion": [` + times(10*n, `"$tags"`) + `]}`) },
	"searches": func(n int) string {
		return using(zeros(500), "["+times(n, `{"$indexOfArray": ["$$v", "$tags"]}`)+"]")
	},
	"memberships": func(n int) string { return using(zeros(3000), "["+times(n, `{"$in": ["$tags", "$$v"]}`)+"]") },
	"memberships of days": func(n int) string {
		return using("["+numbered(1000, `"%04d-01-31"`)+"]", "["+times(n, `{"$in": ["$tags", "$$v"]}`)+"]")
	},
	"whole lists": func(n int) string {
		return using("["+times(1000, `"2025-01-31"`)+"]", "["+times(n, `{"$eq": ["$tags", "$$v"]}`)+"]")
	},
	"long text": func(n int) string {
		return using(`"`+strings.Repeat("a", 200_000)+`"`, "["+times(n, `{"$eq": ["$tags", "$$v"]}`)+"]")
	},
	"sums": func(n int) string { return setting(`{"$add": [` + times(20*n, "1") + `]}`) },
	"leading days": func(n int) string {
		days := `{"createdAt": {"$nin": [` + numbered(20, `"2%03d-01-31"`) + `]}}`
		return `{"$match": {"$and": [` + times(n, days) + `]}}`
	},
	"references": func(n int) string { return setting("[" + times(n, `"$`+deepPath+`"`) + "]") },
	"lengths": func(n int) string {
		return setting("[" + times(n, `"$tags`+strings.Repeat(".length", maxDepth-1)+`"`) + "]")
	},
	"positions": func(n int) string {
		return setting("[" + times(n, `"$tags`+strings.Repeat(".0", maxDepth-1)+`"`) + "]")
	},
	"matches": func(n int) string {
		return `{"$limit": 1}, {"$match": {` + numbered(n, `"`+deepPath+`%d": 1`) + `}}`
	},
	"projections": func(n int) string { return `{"$project": {` + numbered(n, `"`+deepPath+`%d": 1`) + `}}` },
	"ids": func(n int) string {
		return `{"$limit": 1}, {"$match": {"tags.a": {"$in": [` + numbered(20*n, `"a%09d"`) + `]}}}`
	},
	"ids of members": func(n int) string {
		test := strings.Repeat(`{"$elemMatch": {"id": `, 6) + `{"$in": ` + zeros(20*n) + "}" + strings.Repeat("}}", 6)
		return `{"$limit": 1}, {"$match": {"tags.id": ` + test + `}}`
	},
	"lists of ids": func(n int) string {
		return `{"$limit": 1}, {"$match": {"tags": [` + numbered(20*n, `"a%09d"`) + `]}}`
	},
	"days": func(n int) string {
		return `{"$limit": 1}, {"$match": {"tags.a": {"$in": [` + numbered(10*n, `"%04d-01-31"`) + `]}}}`
	},
}

func liveBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(min(stats.HeapAlloc, 1<<40))
}

// compileCounted returns the memory that was charged, and that which the plan and its encoding take.
func compileCounted(t *testing.T, stages string, limit int64) (charged, taken int, err error) {
	t.Helper()
	controller := load.NewController()
	controller.SetLimits(load.Limits{Calls: 1, Streams: 1, Memory: limit, HeavyQueries: 1})
	ctx, ticket := controller.Open(t.Context(), "owner", nil)
	defer ticket.Close()
	ctx, end := load.CountMemory(ctx)
	defer end()
	request := Request{View: orderView(t), Stages: json.RawMessage("[" + stages + "]")}
	before := liveBytes()
	plan, err := Compile(ctx, scopeMarker{}, request)
	if err != nil {
		return 0, 0, err
	}
	encoded, err := bson.Marshal(document("pipeline", plan.Stages))
	taken = liveBytes() - before
	runtime.KeepAlive(plan)
	runtime.KeepAlive(encoded)
	return ticket.Charged() + load.ParsedSize(stages), taken, err
}

func TestWhatAPipelineGrowsIntoCountsAsMemory(t *testing.T) {
	for name, stages := range growingStages {
		charged, taken, err := compileCounted(t, stages(10), 64<<20)
		t.Logf("%s: %d KiB charged, %d KiB taken", name, charged>>10, taken>>10)
		if err != nil || taken > 2*charged {
			t.Errorf("%s: %d KiB charged, %d KiB taken: %v", name, charged>>10, taken>>10, err)
		}
		if _, _, err := compileCounted(t, stages(900), 4<<20); fault.LimitOf(err) != fault.LimitMemory {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestListsThatCopyAShapeAreBounded(t *testing.T) {
	for _, stage := range []string{
		times(2, `{"$unset": [`+times(maxKeys/2, `"total"`)+`]}`),
		setting(`{"$mergeObjects": [` + times(maxKeys+1, `"$$ROOT"`) + `]}`),
	} {
		if _, err := compileOnOrder(t, "["+stage+"]"); err == nil || !strings.Contains(err.Error(), " 2000 ") {
			t.Errorf("%.30s: got %v", stage, err)
		}
	}
}

func TestNestedKeysAreBoundedTogether(t *testing.T) {
	nested := func(levels int) string {
		key := `{"` + strings.Repeat("a", 1000) + `": `
		return `[{"$set": ` + strings.Repeat(key, levels) + "1" + strings.Repeat("}", levels) + "}]"
	}
	if _, err := compileOnOrder(t, nested(2)); err != nil {
		t.Error(err)
	}
	if _, err := compileOnOrder(t, nested(3)); err == nil || !strings.Contains(err.Error(), "nested in each other") {
		t.Errorf("got %v", err)
	}
}

func TestTheBoundOfANumberHasFewTerms(t *testing.T) {
	number := func(first rune) cost {
		c := cost{size: scalarSize()}
		c.magnitude = amount{}
		for i := range rune(10) {
			c.magnitude[term(first+i)] = 1
		}
		return c
	}
	if got := multiplies([]cost{number(0)}).magnitude; len(got) != 10 {
		t.Errorf("one factor: got %v", got)
	}
	if got := multiplies([]cost{number(0), number(10)}).magnitude; got != nil {
		t.Errorf("two factors: got %d terms", len(got))
	}
}

// BenchmarkCompileCostly compiles pipelines that are within every limit, and made to take long.
func BenchmarkCompileCostly(b *testing.B) {
	word := strings.Repeat("b", 100)
	wide := `{"$replaceWith": {` + numbered(500, `"`+strings.Repeat("a", 96)+`%04d": 1`) + `}}, `
	lengths := func(column string) string { return `{"$add": [` + numbered(9, `{"$strLenCP": "$`+column+`%d"}`) + `]}` }
	for name, stages := range map[string]string{
		"redact": wide + `{"$redact": {"$and": [` + times(3500, `"$$ROOT.`+word+`"`) + `]}}`,
		"unset":  wide + `{"$unset": [` + times(1400, `"_id"`) + `]}`,
		"multiply": setting(`{"$multiply": [` + lengths("tags.a") + "," + lengths("tags.b") + "," +
			lengths("tags.c") + "," + times(40_000, "1") + `]}`),
	} {
		b.Run(name, func(b *testing.B) {
			request := Request{View: orderView(b), Stages: json.RawMessage("[" + stages + "]")}
			for b.Loop() {
				if _, err := Compile(b.Context(), scopeMarker{}, request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestCompilingEndsWithItsCaller(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	request := Request{View: orderView(t), Stages: json.RawMessage("[" + growingStages["references"](2) + "]")}
	if _, err := Compile(ctx, scopeMarker{}, request); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
