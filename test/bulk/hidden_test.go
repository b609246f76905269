package bulk

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// editInDatabase changes the lot's first row as a migration would, which leaves its updatedAt.
func (l *lot) editInDatabase(tb testing.TB, values bson.M) {
	client, err := mongo.Connect(options.Client().ApplyURI(l.DatabaseURI))
	harness.Check(tb, err)
	name, err := mongodb.DatabaseOf(l.DatabaseURI)
	harness.Check(tb, err)
	_, err = client.Database(name).Collection(l.class).UpdateByID(tb.Context(), l.ids[0], bson.M{"$set": values})
	harness.Check(tb, err)
	harness.Check(tb, client.Disconnect(tb.Context()))
}

// undoSeen updates a lot of one row, and undoes that after meanwhile. It returns all that the undo
// shows, without ids.
func (l *lot) undoSeen(t *testing.T, c caller, values string, meanwhile func()) string {
	t.Helper()
	c.approver = answering(agent.Approved, new([]agent.Proposal), nil)
	change := c.call(t, "update_object", l.row(0, data(values)), `{}`)
	before := l.updatedAt(t)
	meanwhile()
	var asked []agent.Proposal
	c.approver = answering(agent.Approved, &asked, nil)
	seen := c.call(t, "undo_change", undoOf(change), `{"failed":0}`).Raw
	for _, question := range asked {
		seen += question.Message + string(question.Preview)
	}
	seen += fmt.Sprint(" saved: ", l.updatedAt(t) != before)
	return strings.NewReplacer(change.Get("change_id").Str, "", l.ids[0], "", l.name, "").Replace(seen)
}

func (l *lot) updatedAt(tb testing.TB) string {
	rows, err := l.Master().Find(tb.Context(), l.class, stack.Query{Where: stack.Object{"lot": l.name}})
	harness.Check(tb, err)
	return fmt.Sprint(rows[0]["updatedAt"])
}

func wantAlike(t *testing.T, first, second string) {
	t.Helper()
	if first != second {
		t.Errorf("a hidden value decides between\n%s\nand\n%s", first, second)
	}
}

func withHiddenFields(config agent.Config) agent.Config {
	config.RequireApproval = []agent.Tier{agent.Write}
	config.Policy.Classes["Task"] = security.ClassPolicy{
		Fields: []string{"lot"}, WritableFields: []string{"secret", "parent"},
	}
	return config
}

func TestAnUndoKeepsAHiddenEditAndDoesNotTellOfIt(t *testing.T) {
	w := onMongoDB(t)
	for _, uri := range []string{"", w.DatabaseURI} {
		config := withHiddenFields(w.config())
		config.MongoURI = uri
		ann := w.annUnder(t, config)
		untouched := w.lot(t, "Task", 1, stack.Object{"secret": "old"})
		edited := w.lot(t, "Task", 1, stack.Object{"secret": "old"})
		seen := untouched.undoSeen(t, ann, `{"secret":"new"}`, func() {})
		migrate := func() { edited.editInDatabase(t, bson.M{"secret": "later"}) }
		wantAlike(t, seen, edited.undoSeen(t, ann, `{"secret":"new"}`, migrate))
		untouched.wantCount(t, 1, `"secret":"old"`)
		edited.wantCount(t, 1, `"secret":"later"`)
		if !strings.Contains(seen, "unreported") {
			t.Errorf("no warning in %s", seen)
		}
	}
}

func TestAnUndoDoesNotTellOfAHiddenOldValue(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		ann := w.annUnder(t, withHiddenFields(config))
		open := w.lot(t, "Task", 1, nil).ids[0]
		closed := w.lot(t, "Task", 1, stack.Object{"ACL": stack.ReadableBy(w.bob.ID)}).ids[0]
		seenWith := func(parent any) string {
			return w.lot(t, "Task", 1, stack.Object{"parent": parent}).undoSeen(t, ann, `{"parent":null}`, func() {})
		}
		seen := seenWith(stack.Pointer("Task", open))
		wantAlike(t, seen, seenWith(stack.Pointer("Task", closed)))
		wantAlike(t, seen, seenWith(nil))
	})
}

func TestAnUndoDoesNotTellWhetherATriggerMasksAValue(t *testing.T) {
	w := onMongoDB(t)
	config := w.config()
	config.MongoURI = w.DatabaseURI
	ann := w.annUnder(t, config)
	seenWith := func(later string) string {
		l := w.lot(t, "Masked", 1, nil)
		seen := l.undoSeen(t, ann, `{"title":"****"}`, func() { l.edit(t, 0, stack.Object{"title": later}) })
		l.wantCount(t, 1, fmt.Sprintf(`"title":%q`, later))
		return seen
	}
	wantAlike(t, seenWith("****"), seenWith("4711"))
}

func TestAnUndoDoesNotTellWhetherABlankedPointerHasChanged(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, w *world, config agent.Config) {
		config.Policy.Classes["Tidy"] = security.ClassPolicy{Hidden: security.HideAlways}
		ann := w.annUnder(t, config)
		asPointer := func(id string) any { return stack.Pointer("Tidy", id) }
		asText := func(id string) any { return "Tidy$" + id }
		for _, spell := range []func(id string) any{asPointer, asText} {
			seenWith := func(later string) string {
				l := w.lot(t, "Task", 1, stack.Object{"tags": []any{spell("first")}})
				edit := func() { l.edit(t, 0, stack.Object{"tags": []any{spell(later), 7}}) }
				return l.undoSeen(t, ann, `{"tags":{"__op":"Add","objects":[7]}}`, edit)
			}
			wantAlike(t, seenWith("first"), seenWith("second"))
		}
	})
}
