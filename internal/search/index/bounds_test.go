package index

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var (
	unsized = Source{Tenant: "org", MaxRows: tuning.DefaultMaxRows}
	body    = []string{"body"}
)

func sized(maxRows int) Source { return Source{Tenant: "org", MaxRows: maxRows, IsSized: true} }

// A polledClass feeds a table as a follower that polls does: it reports no delete until a sweep.
type polledClass struct {
	t     *testing.T
	table *table
	rows  map[string]bson.Raw
	reads int
}

func follows(t *testing.T, index *table) *polledClass {
	index.logger = func() *slog.Logger { return slog.New(slog.DiscardHandler) }
	return &polledClass{t: t, table: index, rows: map[string]bson.Raw{}}
}

func (c *polledClass) write(id, org, text string, readers ...string) {
	row := bson.M{"org": org, "body": text, "v": bson.A{1, 2}}
	if readers != nil {
		row["_rperm"] = readers
	}
	c.rows[id] = marshal(c.t, row)
	if err := c.table.Put(c.t.Context(), id, c.rows[id]); err != nil {
		c.t.Fatal(err)
	}
}

func (c *polledClass) balance() {
	c.table.restUntil = time.Time{}
	if err := c.table.Balance(c.t.Context(), c); err != nil {
		c.t.Fatal(err)
	}
}

func (c *polledClass) Sweep(context.Context) error {
	c.table.Keep(func(id string) bool { return c.rows[id] != nil })
	return nil
}

func (c *polledClass) Reread(ctx context.Context, ids []string) error {
	for _, id := range ids {
		c.reads++
		if err := c.table.Put(ctx, id, c.rows[id]); err != nil {
			return err
		}
	}
	return nil
}

func (c *polledClass) Reload(ctx context.Context) error {
	return c.Reread(ctx, slices.Sorted(maps.Keys(c.rows)))
}

func (c *polledClass) deleteAll(prefix string) {
	maps.DeleteFunc(c.rows, func(id string, _ bson.Raw) bool { return strings.HasPrefix(id, prefix) })
}

func (c *polledClass) gapsOf(user, org string) Gaps {
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{"Note": {TenantScope: "org"}}}
	schema := security.NewSchema([]security.Class{
		{Name: "Note", Fields: []security.Field{{Name: "org", Type: security.TypeString}}},
	})
	principal := security.Principal{UserID: user, Tenancy: []security.Tenancy{{Tenants: []string{org}}}}
	view, err := policy.For(schema, principal).View("Note", security.Find)
	if err != nil {
		c.t.Fatal(err)
	}
	return c.table.Gaps(Readable(view), body, 1000)
}

func onBothKinds(t *testing.T, source Source, test func(*testing.T, *polledClass)) {
	t.Run("keywords", func(t *testing.T) { test(t, follows(t, &newKeywords(source, body, "none").table)) })
	t.Run("vectors", func(t *testing.T) {
		v := newVectors(source, plane, slog.Default)
		v.slots = map[string]int32{}
		test(t, follows(t, &v.table))
	})
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc) //nolint:gosec // it fits
}

// distinct returns n words that no other call with another seed has.
func distinct(seed, n int, ending string) string {
	var text strings.Builder
	for i := range n {
		for _, digit := range strconv.Itoa(seed*1_000_000 + i) {
			text.WriteByte("bcdfghjkmn"[digit-'0'])
		}
		text.WriteString(ending + " ")
	}
	return text.String()
}

func TestTheLedgerCountsWhatTheHeapHolds(t *testing.T) {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.05, 1, 50_000)
	prose := func(int) string {
		var text strings.Builder
		for range 100 {
			fmt.Fprint(&text, zipf.Uint64(), " ")
		}
		return text.String()
	}
	wide := Space{Column: "v", Dimensions: 96, Similarity: tuning.Cosine}
	vector := slices.Repeat([]float64{1}, wide.Dimensions)
	for name, c := range map[string]struct {
		rows, readers int
		text          func(row int) string
	}{
		"distinct words":  {100, 1, func(row int) string { return distinct(row, 1000, "") }},
		"inflected words": {70, 1, func(row int) string { return distinct(row, 1000, "ations") }},
		"long words":      {50, 1, func(row int) string { return distinct(row, 1000, strings.Repeat("x", 80)) }},
		"prose":           {5000, 1, prose},
		"short rows":      {30_000, 1, func(int) string { return "short" }},
		"long ACLs":       {500, 1000, func(int) string { return "short" }},
		"vectors":         {20_000, 2, nil},
	} {
		t.Run(name, func(t *testing.T) {
			before := liveBytes()
			index := &newKeywords(sized(100_000), body, words.English).table
			if c.text == nil {
				index = &newVectors(sized(100_000), wide, slog.Default).table
				index.slots = map[string]int32{}
			}
			for i := range c.rows {
				row := bson.M{"_rperm": strings.Fields(distinct(i, c.readers, "")), "v": vector}
				if c.text != nil {
					row = bson.M{"_rperm": row["_rperm"], "body": c.text(i)}
				}
				if err := index.Put(t.Context(), fmt.Sprintf("%010d", i), marshal(t, row)); err != nil {
					t.Fatal(err)
				}
			}
			check := func(when string) {
				held := liveBytes() - before
				ratio := float64(index.ledger.bytes) / float64(held)
				t.Logf("%s: counted %d of %d bytes (%.2f)", when, index.ledger.bytes, held, ratio)
				if ratio < 0.8 || ratio > 1.25 {
					t.Error("the count is off")
				}
			}
			check("priced")
			index.recount()
			check("measured")
		})
	}
}

func TestHugeRowsTakeLittleAndOnlyTheirReadersKnow(t *testing.T) {
	before := liveBytes()
	k := newKeywords(unsized, body, words.English)
	class := follows(t, &k.table)
	for i := range 15 {
		class.write(fmt.Sprint("huge", i), "a", distinct(i+1, 110_000, ""), fmt.Sprint("mallory", i%3))
	}
	class.balance()
	class.write("essay", "a", distinct(99, 20_000, "")+"zebra", "ann")
	class.write("note", "a", "zebra", "ann")
	class.balance()

	found, _ := k.Search(t.Context(), "zebra", body, Only([]string{"essay", "note"}), 5)
	if len(found) != 2 {
		t.Errorf("ann finds %v", found)
	}
	if gaps := class.gapsOf("ann", "a"); gaps.Any() {
		t.Errorf("ann is told of %+v", gaps)
	}
	if gaps := class.gapsOf("mallory0", "a"); len(gaps.Rows) != 5 || gaps.IsTooLarge {
		t.Errorf("mallory is told of %+v", gaps)
	}
	stored := 0
	for _, row := range class.rows {
		stored += cap(row)
	}
	held := liveBytes() - before - stored
	t.Logf("the index holds %d MB", held>>20)
	if held > 20<<20 {
		t.Error("that is too much")
	}

	reads := class.reads
	for i := range 3 {
		class.write(fmt.Sprint("other", i), "a", "plain", "ann")
		class.balance()
	}
	if class.reads > reads {
		t.Errorf("a full index read %d rows again", class.reads-reads)
	}

	class.deleteAll("huge")
	class.balance()
	if held := liveBytes() - before; class.gapsOf("mallory0", "a").Any() || held > 8<<20 {
		t.Errorf("after the deletes, the index holds %d MB", held>>20)
	}
	runtime.KeepAlive(k)
}

func TestWordsStayCountedWhenTheRowThatBroughtThemGoes(t *testing.T) {
	k := newKeywords(unsized, body, "none")
	class := follows(t, &k.table)
	for i := range 30 {
		text := distinct(i+1, 25_000, "")
		class.write("first", "a", text)
		class.write(fmt.Sprint("second", i), "a", text)
	}
	if bytes := len(k.fields[0].words) * wordBytes; bytes > defaultSpare*3/2 {
		t.Errorf("the vocabulary has %d MB", bytes>>20)
	}
}

func TestOneUsersManyPrivateRowsAreBounded(t *testing.T) {
	v := newVectors(unsized, Space{Column: "v", Dimensions: 8192, Similarity: tuning.Cosine}, slog.Default)
	v.slots = map[string]int32{}
	vector := slices.Repeat([]int32{1}, 8192)
	for _, reader := range []string{"mallory", "role:staff"} {
		row := marshal(t, bson.M{"_rperm": bson.A{reader}, "v": vector})
		for i := range 5000 {
			if err := v.Put(t.Context(), fmt.Sprint(reader, i), row); err != nil {
				t.Fatal(err)
			}
		}
	}
	for id := range v.leftOut {
		if !strings.HasPrefix(id, "mallory") {
			t.Fatalf("%s is left out", id)
		}
	}
	if kept := (5000 - len(v.leftOut)) * 8192; kept > defaultSpare+ordinaryPrivateBytes || kept < defaultSpare {
		t.Errorf("mallory has %d MB", kept>>20)
	}
}

func TestAnIndexRecoversFromChurnAndFromOverflow(t *testing.T) {
	onBothKinds(t, sized(100), func(t *testing.T, class *polledClass) {
		writeAll := func(prefix string, n int) {
			for i := range n {
				class.write(fmt.Sprint(prefix, i), "a", "text")
			}
		}
		writeAll("old", 60)
		class.deleteAll("old")
		writeAll("new", 60)
		if class.gapsOf("ann", "a").IsTooLarge {
			t.Error("deleted rows make the class too large")
		}
		class.balance()
		if len(class.table.slots) != 60 || class.gapsOf("ann", "a").Any() {
			t.Errorf("after churn, %d rows are in", len(class.table.slots))
		}

		writeAll("more", 60)
		class.balance()
		if !class.gapsOf("ann", "a").IsTooLarge || class.gapsOf("bob", "b").Any() {
			t.Error("120 rows are too many for their tenant, and for no other")
		}
		class.deleteAll("new")
		class.balance()
		if len(class.table.slots) != 60 || class.gapsOf("ann", "a").Any() {
			t.Errorf("after the overflow, %d rows are in", len(class.table.slots))
		}
	})
}

func TestWhoeverTakesTheMostGivesWay(t *testing.T) {
	for name, write := range map[string]func(class *polledClass, id string){
		"private rows":  func(c *polledClass, id string) { c.write(id, "a", "text", "mallory") },
		"varied ACLs":   func(c *polledClass, id string) { c.write(id, "a", "text", id, "mallory", "role:"+id) },
		"other tenants": func(c *polledClass, id string) { c.write(id, "b", "text", id) },
	} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, sized(100), func(t *testing.T, class *polledClass) {
				for i := range 300 {
					write(class, fmt.Sprint("flood", i))
				}
				for i := range 20 {
					class.write(fmt.Sprint("ann", i), "a", "text", "ann")
					class.write(fmt.Sprint("public", i), "a", "text")
				}
				class.balance()
				if gaps := class.gapsOf("ann", "a"); gaps.Any() || len(class.table.slots) != 100 {
					t.Errorf("%d rows are in, and ann lacks %+v", len(class.table.slots), gaps)
				}
			})
		})
	}
}

func TestOlderRowsOutlastAFloodOfInventedOwners(t *testing.T) {
	flood := func(t *testing.T, class *polledClass, old, added int, text func(row int) string, inTenants bool) {
		for i := range old {
			class.write(fmt.Sprint("old", i), "a", text(i), "ann")
		}
		for i := range added {
			id, org := fmt.Sprint("flood", i), "a"
			if inTenants {
				org = id
			}
			class.write(id, org, text(old+i), id)
		}
		class.balance()
		if gaps := class.gapsOf("ann", "a"); gaps.Any() || len(class.table.leftOut) == 0 {
			t.Errorf("ann lacks %d of %d rows, and %d are left out", len(gaps.Rows), old, len(class.table.leftOut))
		}
	}
	tiny := func(int) string { return "text" }
	for name, inTenants := range map[string]bool{"users": false, "tenants": true} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, sized(1000), func(t *testing.T, class *polledClass) {
				flood(t, class, 500, 1000, tiny, inTenants)
			})
		})
	}
	t.Run("large rows", func(t *testing.T) {
		class := follows(t, &newKeywords(unsized, body, "none").table)
		flood(t, class, 20, 400, func(row int) string { return distinct(row+1, 600, "") }, false)
	})
}

func TestRowsBeyondTheListAreToldOfAndFoundAgain(t *testing.T) {
	class := follows(t, &newKeywords(sized(10), body, "none").table)
	padding := strings.Repeat("x", 4000)
	for i := range 4000 {
		class.write(fmt.Sprint("flood", i, padding), "a", "text", "mallory")
	}
	class.write("late", "a", "text", "bob")
	class.balance()
	if class.table.leftOutBytes > maxLeftOutBytes || !class.gapsOf("bob", "a").HasMore {
		t.Errorf("the list has %d bytes, or bob is not told", class.table.leftOutBytes)
	}
	if class.gapsOf("ann", "a").Any() {
		t.Error("ann is told")
	}
	class.deleteAll("flood")
	class.balance()
	if len(class.table.slots) != 1 || class.table.isCrowded() || len(class.table.audiences.byKey) != 1 {
		t.Errorf("%d rows are in, of %d audiences", len(class.table.slots), len(class.table.audiences.byKey))
	}
}
