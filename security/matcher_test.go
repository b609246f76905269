package security

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// matcherOf is [Matcher] for a test that does not end it.
func matcherOf(t *testing.T, filter Filter) func(Row) bool {
	t.Helper()
	matches := Matcher(filter)
	if matches == nil {
		return nil
	}
	return func(row Row) bool {
		passes, err := matches(t.Context(), row)
		if err != nil {
			t.Fatal(err)
		}
		return passes
	}
}

var listPath = Path{Field: Field{Name: "list", Type: TypeArray}}

func rowOf(members int, member string) Row {
	return Row(`{"list": [` + strings.Repeat(member+",", members-1) + member + "]}")
}

func bytesAllocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestMatchingCopiesNoList(t *testing.T) {
	row := rowOf(100_000, `{"a":0}`)
	for _, c := range []Condition{
		{listPath, NotEqual, []Value{true}},
		{listPath.Below("a"), NotEqual, []Value{true}},
		{listPath, Size, []Value{1.0, 1e6}},
	} {
		var passes bool
		allocated := bytesAllocatedBy(func() { passes = matcherOf(t, c)(row) })
		if !passes || allocated > 4<<20 {
			t.Errorf("%v: got %t, and %d bytes were allocated", c, passes, allocated)
		}
	}
}

// Without an end, these 10^10 comparisons would outlast the test.
func TestMatchingEndsWithItsCaller(t *testing.T) {
	values := make([]Value, maxListValues)
	for i := range values {
		values[i] = float64(i + 1)
	}
	row := rowOf(1_000_000, "0")
	inMember := Member{Where: Condition{listPath, In, values}}
	for _, c := range []Condition{{listPath, NotIn, values}, {listPath, ElemMatch, []Value{inMember}}} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		passes, err := Matcher(c)(ctx, row)
		cancel()
		if passes || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %t, %v", c.Op, passes, err)
		}
	}
}

func TestSortingCopiesNoList(t *testing.T) {
	rows := []Row{rowOf(100_000, "2"), `{"list": [3, 1]}`}
	want := []Row{rows[1], rows[0]}
	allocated := bytesAllocatedBy(func() { SortRows(rows, []Sort{{Path: listPath}}) })
	if !slices.Equal(rows, want) || allocated > 4<<20 {
		t.Errorf("%.20s came first, and %d bytes were allocated", rows[0], allocated)
	}
}

func BenchmarkMatches(b *testing.B) {
	tenant := Condition{Path{Field: Field{Name: "org", Type: TypeString}}, In, []Value{"north"}}
	row := gjson.Parse(`{"objectId":"a1","title":"A title","org":"north"}`)
	for b.Loop() {
		if !matches(tenant, row) {
			b.Fatal("the row did not match")
		}
	}
}
