package index

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// After any run of writes, a View selects exactly its rows, and nothing is kept of those that are gone.
func TestSelectionFollowsWrites(t *testing.T) {
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{"Note": {TenantScope: "org"}}}
	schema := security.NewSchema([]security.Class{
		{Name: "Note", Fields: []security.Field{{Name: "org", Type: security.TypeString}}},
	})
	user := security.Principal{
		UserID:  "u1",
		Roles:   []string{"r"},
		Tenancy: []security.Tenancy{{Tenants: []string{"a"}}},
	}
	view, err := policy.For(schema, user).View("Note", security.Find)
	if err != nil {
		t.Fatal(err)
	}
	const ids = 600
	v := newVectors(SourceOf(view, ids), plane, slog.Default)
	v.slots = map[string]int32{}
	random, readable := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	for step := range 5000 {
		id, org := fmt.Sprint(random.IntN(ids)), []string{"a", "b"}[random.IntN(2)]
		reader := []string{"*", "u1", "role:r", "u2", "role:s", "r"}[random.IntN(6)]
		readable[id] = false
		if random.IntN(4) == 0 {
			v.Delete(id)
			continue
		}
		row := marshal(t, bson.M{
			"v":      bson.A{1, step},
			"org":    org,
			"_rperm": bson.A{fmt.Sprint("other", step%700), reader},
		})
		if err := v.Put(t.Context(), id, row); err != nil {
			t.Fatal(err)
		}
		readable[id] = org == "a" && slices.Contains([]string{"*", "u1", "role:r"}, reader)
	}
	found := v.Nearest([]float32{1, 1}, Readable(view), ids)
	for id, want := range readable {
		if slices.Contains(found, id) != want {
			t.Errorf("row %s: selected is %t", id, !want)
		}
	}
	v.Keep(func(string) bool { return false })
	if len(v.slots)+len(v.audiences.byKey) > 0 || len(v.rows) > ids || v.isCrowded() {
		t.Errorf("%d rows and %d audiences are left, in %d slots", len(v.slots), len(v.audiences.byKey), len(v.rows))
	}
}
