package oracle

import (
	"fmt"
	"testing"
	"time"
)

// Each case is one that generated apps reach only now and then.
func TestRareTriggersGiveTheRightRows(t *testing.T) {
	orgA := pointer{"Pointer", orgClass, "orga"}
	orgB := pointer{"Pointer", orgClass, "orgb"}
	late := []step{{Kind: drop, Column: "objectId", Values: []any{"r24", "r25"}}}
	replaced := step{Kind: replace, Column: tenantColumn, Values: []any{"orga"}}
	for name, test := range map[string]struct {
		class string
		steps []step
		where object
		rows  int
	}{
		"dropped pages, a maxLimit and no count":     {"BlindLate", late, object{}, 2},
		"the same with a beforeFind":                 {"Blind", late, object{}, 2},
		"an order of the trigger's own and no count": {"Blind", []step{{Kind: reorder, Column: "rank"}}, object{}, 26},
		"a replaced query whose first page is dropped, and no count": {
			"Blind", []step{replaced, late[0]}, object{"rank": 24}, 1,
		},
		"a number that the trigger narrows": {
			"Early", []step{{Kind: narrow, Column: "rank", Values: []any{3}}}, object{"rank": 5}, 1,
		},
		"a pointer that the trigger rules out": {
			"Early", []step{{Kind: overwrite, Column: tenantColumn, Values: []any{orgB, orgB}}},
			object{tenantColumn: orgA}, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGuardedWorld(cloudServers[1](t), 1)
			c := &guardedClass{shape: w.classes[test.class].shape, rows: map[string]object{}}
			for _, s := range test.steps {
				s.Spares = []string{}
				c.steps = append(c.steps, s)
			}
			for i := range 26 {
				id := fmt.Sprintf("r%02d", i)
				c.ids = append(c.ids, id)
				c.rows[id] = object{"rank": i, tenantColumn: c.org("orga"), "createdAt": time.Unix(0, 0)}
			}
			w.classes[c.name] = c
			w.install(t)
			app, factory := w.product(t)
			defer app.Close()
			q := &question{viewer: w.admit(t, factory, "ann"), tool: "export_data"}
			q.arguments = object{"class_name": c.name, "where": test.where, "columns": []string{"objectId"}}
			if got := q.ask(t); got.refusal != nil || len(got.items) != test.rows {
				t.Errorf("got %s, want %d rows", got.replies, test.rows)
			}
		})
	}
}
