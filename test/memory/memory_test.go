package memory

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// batchCalls is how many ask for 16 MiB at once.
const batchCalls = 30

// A read is a tool, and the members of its arguments.
type read struct{ name, tool, arguments string }

var (
	escapedRow = read{"a row", "query_class", `"class_name": "Escaped", "where": {"objectId": "r0"}`}
	largeBatch = read{"a batch", "query_class", `"class_name": "Plain", "order": "objectId"`}

	escapedReads = []read{
		escapedRow,
		{"a get", "get_object", `"class_name": "Escaped", "object_id": "r0"`},
		{"a page", "query_class", `"class_name": "Escaped", "order": "-createdAt"`},
		{"an include", "query_class",
			`"class_name": "Holder", "where": {"objectId": "r0"}, "keys": ["escaped.text"], "include": ["escaped"]`},
	}
)

func TestALargeRowIsReadAloneAndCountsForWhatItTakes(t *testing.T) {
	onBothRoutes(t, defaultLimit, func(t *testing.T, s server) {
		for _, r := range escapedReads {
			used := s.measure(func() { s.call(t, r.tool, r.arguments) })
			t.Logf("%s: %v", r.name, used)
			// A collection takes whatever is allocated while it runs for live.
			if used.charged < 36*mebibyte || used.live > 3*used.charged {
				t.Errorf("%s: %v", r.name, used)
			}
		}
	})
}

func TestARowIsRefusedBeforeItIsBuilt(t *testing.T) {
	onBothRoutes(t, 8*mebibyte, func(t *testing.T, s server) {
		reads := escapedReads
		if s.isDirect {
			pipeline := read{"a pipeline", "aggregate", `"class_name": "Escaped", "pipeline": [{"$limit": 1}]`}
			reads = append([]read{pipeline}, reads...)
		}
		for _, r := range reads {
			used := s.measure(func() { s.wantRefused(t, r.tool, r.arguments, "fewer fields with keys") })
			// The row has 18 MiB.
			if used.allocated > 16*mebibyte {
				t.Errorf("%s: %v", r.name, used)
			}
		}
	})
}

func TestIncludesAreRefusedBeforeTheyMultiply(t *testing.T) {
	s := newServer(t, sharedApp(t).DatabaseURI, 16*mebibyte)
	for _, arguments := range []string{
		`"limit": 20, "include": ["plain"]`,
		`"limit": 1000, "include": ["plain"]`,
		`"where": {"objectId": "r0"}, "include": ["many"]`,
	} {
		used := s.measure(func() {
			_, err := s.try(t, newOwner(), "query_class", `"class_name": "Holder", `+arguments)
			if fault.LimitOf(err) != fault.LimitMemory {
				t.Errorf("%s: got %v", arguments, err)
			}
		})
		if used.allocated > 12*mebibyte {
			t.Errorf("%s: %v", arguments, used)
		}
	}
}

func TestManyLargeReadsAtOnceStayWithinTheBound(t *testing.T) {
	onBothRoutes(t, defaultLimit, func(t *testing.T, s server) {
		// Parse Server builds every reply whole, and would itself take gigabytes.
		calls := 8
		if s.isDirect {
			calls = 59
			s.flood(t, largeBatch, batchCalls, 5)
		}
		s.flood(t, escapedRow, calls, 1)
		s.flood(t, escapedRow, calls, 5)
	})
}

func (s server) flood(t *testing.T, r read, calls, accounts int) {
	group := newOwner()
	owner := func(i int) string { return fmt.Sprint(group, "-", i%accounts) }
	// Quick queries earn a caller the right to run many at once.
	for i := range 8 * calls {
		if _, err := s.try(t, owner(i), "get_object", `"class_name": "Small", "object_id": "r0"`); err != nil {
			t.Fatal(err)
		}
	}
	var served atomic.Int64
	used := s.measure(func() {
		var all sync.WaitGroup
		for i := range calls {
			all.Go(func() {
				_, err := s.try(t, owner(i), r.tool, r.arguments)
				switch {
				case err == nil:
					served.Add(1)
				case fault.AsError(err).Code == fault.Timeout:
					// On slow cores, the last in the queue for a gigabyte of replies run out of time.
				case fault.LimitOf(err) == "":
					t.Errorf("%s: %v (%v)", r.name, err, fault.Cause(err))
				}
			})
		}
		all.Wait()
	})
	t.Logf("%s, %d calls by %d: %d served, %v", r.name, calls, accounts, served.Load(), used)
	if used.charged > defaultLimit || used.heap > 5*defaultLimit {
		t.Errorf("%s, %d calls by %d: %v", r.name, calls, accounts, used)
	}
}

func TestAScanHoldsOnlyWhatItKeeps(t *testing.T) {
	onBothRoutes(t, 12*mebibyte, func(t *testing.T, s server) {
		result := s.call(t, "group_by", `"class_name": "Small", "field": "kind"`)
		if !strings.Contains(result.Raw, "7143") {
			t.Errorf("got %s", result.Raw)
		}
	})
}

func TestGroupsCountTowardsTheBound(t *testing.T) {
	const everyRowAGroup = `"class_name": "Small", "field": "n"`
	newServer(t, "", 2*mebibyte).wantRefused(t, "group_by", everyRowAGroup, "Narrow where")
	s := newServer(t, "", defaultLimit)
	s.wantRefused(t, "group_by", `"class_name": "Listed", "field": "list", "flatten_arrays": true`, "Narrow where")
	used := s.measure(func() { s.call(t, "group_by", everyRowAGroup) })
	t.Log(used)
	if used.live > 2*used.charged {
		t.Error(used)
	}
}

func TestSubQueriesCountTowardsTheBound(t *testing.T) {
	const arguments = `"class_name": "Small", ` +
		`"where": {"n": {"$select": {"query": {"className": "Small"}, "key": "n"}}}`
	uri := sharedApp(t).DatabaseURI
	newServer(t, uri, 4*mebibyte).wantRefused(t, "count_objects", arguments, "sub-queries")
	if got := newServer(t, uri, defaultLimit).call(t, "count_objects", arguments).Get("count"); got.Int() != smallRows {
		t.Errorf("got %s", got)
	}
}

func TestArgumentsAreRefusedBeforeTheyAreParsed(t *testing.T) {
	zeros := "[0" + strings.Repeat(",0", 500_000) + "]"
	s := newServer(t, "", defaultLimit)
	for _, arguments := range []string{
		`"where": {"n": {"$in": ` + zeros + `}}`,
		`"keys": ` + zeros,
		`"keys": "` + zeros + `"`,
	} {
		used := s.measure(func() { s.wantRefused(t, "query_class", `"class_name": "Small", `+arguments, "Split it") })
		if used.allocated > 8*mebibyte {
			t.Errorf("%.20s: %v", arguments, used)
		}
	}
}

func TestARefusalTellsOfNoRowOutsideTheView(t *testing.T) {
	onBothRoutes(t, mebibyte, func(t *testing.T, s server) {
		for _, id := range []string{"r0", "r1", "missing"} {
			_, err := s.try(t, newOwner(), "get_object", `"class_name": "Secret", "object_id": "`+id+`"`)
			if err == nil || !strings.Contains(err.Error(), "not found") {
				t.Errorf("%s: got %v", id, err)
			}
		}
	})
}

func TestAMethodsLargeResultIsCutAndNotRefused(t *testing.T) {
	s := newServer(t, "", defaultLimit)
	for _, method := range []string{`"report"`, `"rebuild"`, `"rebuild", "arguments": {"dry_run": true}`} {
		result := s.call(t, "call_method", `"class_name": "Small", "method_name": `+method)
		if !strings.HasPrefix(result.Get("result.0").Str, "aaa") || !result.Get("cut.0").Exists() {
			t.Errorf("%s: got %.200s", method, result.Raw)
		}
	}
}

func TestTheAnswerToAChangeIsNeverRefused(t *testing.T) {
	s := newServer(t, "", mebibyte)
	s.wantRefused(t, "call_method", `"class_name": "Small", "method_name": "peek"`, "max_call_memory")
	s.call(t, "call_method", `"class_name": "Small", "method_name": "poke"`)
}
