package bulk

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// stored returns the lot's rows as the master key reads them, with their links and without updatedAt.
func (l *lot) stored(tb testing.TB) []stack.Object {
	tb.Helper()
	inLot := stack.Query{Where: stack.Object{"lot": l.name}, Order: "objectId"}
	rows, err := l.Master().Find(tb.Context(), l.class, inLot)
	harness.Check(tb, err)
	for _, row := range rows {
		delete(row, "updatedAt")
		related := stack.Object{"$relatedTo": stack.Object{"object": stack.Pointer(l.class, row.ID()), "key": "links"}}
		query := stack.Query{Where: related, Keys: "lot", Order: "objectId"}
		linked, err := l.Master().Find(tb.Context(), l.class, query)
		harness.Check(tb, err)
		row["links"] = linked
	}
	return rows
}

// bytesOr picks the second where Parse Server cannot update Bytes.
func bytesOr(w *world, withBytes, without string) string {
	if strings.HasPrefix(w.DatabaseURI, "postgres") {
		return without
	}
	return withBytes
}

func TestUndoRestoresTheSameValuesAndTypes(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		ann := w.annUnder(t, config)
		others := w.lot(t, "Task", 3, nil).ids
		day := stack.Date(time.Date(2025, 3, 4, 5, 6, 7, 0, time.UTC))
		l := w.lot(t, "Task", 3, stack.Object{
			"points": 0.1, "done": false, "due": day, "secret": nil, "parent": stack.Pointer("Task", others[0]),
			"tags":  []any{"a", "2025-01-01", stack.Pointer("Task", others[1])},
			"meta":  stack.Object{"at": day, "text": "2025-01-01", "n": 1, "nothing": nil},
			"place": stack.Object{"__type": "GeoPoint", "latitude": 1.5, "longitude": 2},
			"blob":  stack.Object{"__type": "Bytes", "base64": "AAEC"},
			"doc":   stack.Object{"__type": "File", "name": "a.txt", "url": w.URL + "/files/app/a.txt"},
			"links": stack.AddRelation("Task", others[0], others[1]),
			"ACL":   stack.ACL{w.ann.ID: {Read: true, Write: true}},
		})
		l.ids = append(l.ids, w.Create(t, "Task", stack.Object{"lot": l.name})...)
		uploaded := fmt.Sprint(w.Upload(t, "b.txt", []byte("b"))["name"])
		before := l.stored(t)
		for _, values := range []string{
			`{"title":null,"secret":"s","done":true,"due":"2030-01-01","parent":"` + others[2] + `"}`,
			`{"title":{"__op":"Delete"},"secret":{"__op":"Delete"},"parent":{"__op":"Delete"},"due":null}`,
			`{"points":{"__op":"Increment","amount":0.2},"tags":{"__op":"Add","objects":[7]}}`,
			`{"tags":[],"meta":{"other":true}}`,
			`{"meta.n":2,"meta.more":"x"}`,
			`{"place":{"latitude":3,"longitude":4},"doc":"` + uploaded + `"}`,
			bytesOr(w, `{"blob":{"base64":"AwQF"}}`, `{"done":null}`),
			fmt.Sprintf(`{"links":{"__op":"Batch","ops":[{"__op":"AddRelation","objects":[%q,%q]},`+
				`{"__op":"RemoveRelation","objects":[%q]}]}}`, others[0], others[2], others[1]),
		} {
			calls := map[string]string{"update_objects": l.args(data(values)), "update_object": l.row(0, data(values))}
			for tool, args := range calls {
				change := ann.call(t, tool, args, `{}`)
				if reflect.DeepEqual(l.stored(t), before) {
					t.Fatalf("%s %s changed nothing: %s", tool, values, change.Raw)
				}
				undo := ann.call(t, "undo_change", undoOf(change), `{"failed":0,"partly_restored":null}`)
				if after := l.stored(t); !reflect.DeepEqual(after, before) {
					t.Fatalf("%s %s, then %s\n left %v\n want %v", tool, values, undo.Raw, after, before)
				}
			}
		}
	})
}

func TestUndoLeavesLaterEditsAlone(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		ann := w.annUnder(t, config)
		l := w.lot(t, "Task", 5, stack.Object{"title": "Old", "meta": stack.Object{"a": 1, "b": 1}})
		change := ann.call(t, "update_objects", l.args(data(`{"title":"New","meta.a":2}`)), `{"changed":5}`)
		l.edit(t, 0, stack.Object{"points": 9, "meta.b": 9})
		l.edit(t, 1, stack.Object{"title": "Later"})
		l.edit(t, 2, stack.Object{"title": "Later", "meta.a": 9})
		harness.Check(t, w.Master().Delete(t.Context(), "Task", l.ids[3]))
		ann.call(t, "undo_change", undoOf(change), fmt.Sprintf(
			`{"matched":5,"changed":3,"skipped":2,"partly_restored":1,"partly_restored_rows.0.object_id":%q}`,
			l.ids[1]))
		l.wantCount(t, 1, `"title":"Old","points":9,"meta.a":1,"meta.b":9`)
		l.wantCount(t, 1, `"title":"Later","meta.a":1`)
		l.wantCount(t, 1, `"title":"Later","meta.a":9`)
		l.wantCount(t, 2, `"title":"Old"`)
	})
}

func TestUndoRemovesCreatedRowsUnlessTheyWereEdited(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		ann := admit(t, newApp(t, config), w.ann, writer)
		l := w.lot(t, "Task", 0, nil)
		many := ann.call(t, "create_objects", object(l.creating(`"points":1`, `"points":2`)), `{"changed":2}`)
		one := ann.call(t, "create_object", object(`"class_name":"Task"`, data(`{"lot":"`+l.name+`"}`)), `{}`)
		l.ids = []string{many.Get("created_ids.1").Str}
		l.edit(t, 0, stack.Object{"title": "Kept"})
		ann.call(t, "undo_change", undoOf(many), `{"changed":1,"skipped":1}`)
		ann.call(t, "undo_change", undoOf(one), `{"changed":1}`)
		l.wantCount(t, 1)
		l.wantCount(t, 1, `"title":"Kept"`)
	})
}

func TestUndoOnClassesWithTriggers(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		config.RequireApproval = []agent.Tier{agent.Write}
		ann := w.annUnder(t, config)
		var asked []agent.Proposal
		ann.approver = answering(agent.Approved, &asked, nil)
		tidy := w.lot(t, "Tidy", 2, stack.Object{"title": "Old"})
		change := ann.call(t, "update_objects", tidy.args(data(`{"title":"  New  "}`)), `{"changed":2}`)
		tidy.wantCount(t, 2, `"title":"New"`)
		ann.call(t, "undo_change", undoOf(change), `{"changed":2}`)
		tidy.wantCount(t, 2, `"title":"Old"`)

		masked := w.lot(t, "Masked", 2, stack.Object{"title": "Pin 4711"})
		change = ann.call(t, "update_objects", masked.args(data(`{"title":"New"}`)), `{"changed":2}`)
		if config.MongoURI == "" {
			ann.refused(t, "undo_change", undoOf(change), security.InvalidArgument, "not kept")
			if question := asked[len(asked)-1].Message; !strings.Contains(question, "cannot be undone") {
				t.Errorf("no warning in %s", question)
			}
			return
		}
		ann.call(t, "undo_change", undoOf(change), `{"changed":2}`)
		masked.wantCount(t, 2, `"title":"Pin 4711"`)
		if question := asked[len(asked)-1].Message; strings.Contains(question, "4711") {
			t.Errorf("a masked value is in %s", question)
		}
	})
}

func TestAProtectedFieldIsUndoneOnlyWithMongoDB(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	l := w.lot(t, "Protected", 2, stack.Object{"title": "Old"})

	ann := w.annUnder(t, config)
	one := ann.call(t, "update_object", l.row(0, data(`{"title":"One"}`)), `{}`)
	ann.refused(t, "undo_change", undoOf(one), security.InvalidArgument, "not kept")
	many := ann.call(t, "update_objects", l.args(data(`{"title":"Many"}`)), `{"changed":2}`)
	ann.refused(t, "undo_change", undoOf(many), security.InvalidArgument, "not kept")

	config.MongoURI = w.DatabaseURI
	ann = w.annUnder(t, config)
	many = ann.call(t, "update_objects", l.args(data(`{"title":"New"}`)), `{"changed":2}`)
	ann.call(t, "undo_change", undoOf(many), `{"changed":2}`)
	l.wantCount(t, 2, `"title":"Many"`)
}

func TestUndoShowsNoHiddenValue(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.RequireApproval = []agent.Tier{agent.Write}
	config.Policy.Classes["Task"] = security.ClassPolicy{Fields: []string{"lot"}, WritableFields: []string{"secret"}}
	ann := w.annUnder(t, config)
	var asked []agent.Proposal
	ann.approver = answering(agent.Approved, &asked, nil)
	l := w.lot(t, "Task", 1, stack.Object{"secret": "hunter2"})
	change := ann.call(t, "update_object", l.row(0, data(`{"secret":"new"}`)), `{}`)
	seen := ann.call(t, "undo_change", undoOf(change), `{"changed":1}`).Raw
	seen += ann.call(t, "list_changes", `{}`, `{}`).Raw
	seen += asked[1].Message + string(asked[1].Preview)
	if strings.Contains(seen, "hunter2") {
		t.Errorf("the old value is in %s", seen)
	}
	l.wantCount(t, 1, `"secret":"hunter2"`)
}

func TestUndoWritesOnlyWhatTheCallerStillMay(t *testing.T) {
	w := onMongoDB(t)
	app := newApp(t, w.config())
	ann := admit(t, app, w.ann, admin)
	parent := w.lot(t, "Task", 1, nil)
	l := w.lot(t, "Task", 3, stack.Object{"parent": stack.Pointer("Task", parent.ids[0])})
	change := ann.call(t, "update_objects", l.args(data(`{"points":1,"parent":null}`)), `{"changed":3}`)

	readonly := agent.Definition{Name: "users"}
	admit(t, app, w.ann, readonly).refused(t, "undo_change", undoOf(change), security.PermissionDenied)
	narrowed := admin
	narrowed.Tools.Except = []string{"update_objects"}
	admit(t, app, w.ann, narrowed).refused(t, "undo_change", undoOf(change), security.ToolFiltered)
	admit(t, app, w.ann, narrowed).call(t, "list_changes", `{}`, `{"changes.0.can_undo":false}`)

	l.edit(t, 0, stack.Object{"ACL": stack.ReadableBy("*")})
	l.edit(t, 1, stack.Object{"ACL": stack.ReadableBy(w.bob.ID)})
	parent.edit(t, 0, stack.Object{"ACL": stack.ReadableBy(w.bob.ID)})
	ann.call(t, "undo_change", undoOf(change), `{"changed":1,"skipped":2,"partly_restored":1}`)
	l.wantCount(t, 2, `"points":1`)
	l.wantCount(t, 3, `"parent":null`)
}

func TestAChangeIsItsMakersAloneAndIsUndoneOnce(t *testing.T) {
	w := onMongoDB(t)
	app := newApp(t, w.config())
	ann, bob := admit(t, app, w.ann, admin), admit(t, app, w.bob, admin)
	l := w.lot(t, "Task", 3, nil)
	change := ann.call(t, "update_objects", l.args(data(increment), key("k")), `{"changed":3}`)
	ann.call(t, "list_changes", `{}`,
		`{"changes.#":1,"changes.0.class_name":"Task","changes.0.changed":3,"changes.0.can_undo":true}`)
	bob.call(t, "list_changes", `{}`, `{"changes":[]}`)
	foreign := bob.refused(t, "undo_change", undoOf(change), security.InvalidArgument)
	bob.refused(t, "undo_change", `{"change_id":"../nothing"}`, security.InvalidArgument, foreign)

	var mu sync.Mutex
	undos := map[string]bool{}
	var taps sync.WaitGroup
	for range 8 {
		taps.Go(func() {
			got, err := ann.try(t.Context(), "undo_change", undoOf(change))
			mu.Lock()
			defer mu.Unlock()
			undos[fmt.Sprint(got.Get("change_id"), " ", got.Get("changed"), " ", err)] = true
		})
	}
	taps.Wait()
	if len(undos) != 1 {
		t.Errorf("the undos gave %q", slices.Collect(maps.Keys(undos)))
	}
	l.wantCount(t, 3, `"points":0`)

	l.edit(t, 0, stack.Object{"points": 1})
	undo := ann.call(t, "undo_change", undoOf(change), `{"changed":3,"replayed":true}`)
	ann.call(t, "update_objects", l.args(data(increment), key("k")), `{"replayed":true}`)
	l.wantCount(t, 1, `"points":1`)
	ann.refused(t, "undo_change", undoOf(undo), security.InvalidArgument, "cannot be undone")
	removal := ann.call(t, "delete_objects", l.args(), `{"changed":3}`)
	ann.refused(t, "undo_change", undoOf(removal), security.InvalidArgument, "cannot be undone")
	ann.call(t, "list_changes", `{}`,
		`{"changes.#.action":["delete","undo","update"],"changes.#.can_undo":[false,false,false],`+
			`"changes.2.undone":true}`)
}

func TestAChangeCannotBeUndoneAfterTheWindow(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.UndoWindow = time.Nanosecond
	ann := w.annUnder(t, config)
	l := w.lot(t, "Task", 1, nil)
	change := ann.call(t, "update_object", l.row(0, data(increment)), `{}`)
	ann.refused(t, "undo_change", undoOf(change), security.InvalidArgument, "has passed")
	ann.call(t, "list_changes", `{}`, `{"changes":[]}`)
}
