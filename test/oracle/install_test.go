package oracle

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// install replaces the server's app with this one. It writes through Parse Server, so that rows
// are stored as Parse stores them.
func (w *world) install(t *testing.T) {
	generated := append([]string{userClass, hiddenClass}, appClasses...)
	w.wipe(t, generated)
	for _, name := range generated {
		w.CreateClass(t, w.classes[name].schema())
	}
	w.installUsers(t)
	w.installRoles(t)
	for _, name := range generated[1:] {
		c := w.classes[name]
		var rows []object
		for _, id := range c.ids {
			row := maps.Clone(c.rows[id])
			row["createdAt"] = w.date()
			rows = append(rows, row)
		}
		_, err := w.Maintenance().Create(t.Context(), name, rows...)
		harness.Check(t, err)
		dropReaders := bson.M{"$unset": bson.M{"_rperm": ""}}
		_, err = w.db.Collection(name).UpdateMany(t.Context(), bson.M{"_wperm": writeOnly}, dropReaders)
		harness.Check(t, err)
	}
	for _, id := range w.classes[installationClass].ids {
		w.Create(t, installationClass, object{"objectId": id, "installationId": id, "deviceType": "ant"})
	}
}

// wipe empties collections, which is far quicker than dropping them.
func (w *world) wipe(t *testing.T, classes []string) {
	collections, err := w.db.ListCollectionNames(t.Context(), bson.M{})
	harness.Check(t, err)
	for _, name := range collections {
		filter := bson.M{}
		if name == "_SCHEMA" {
			filter["_id"] = bson.M{"$in": classes}
		}
		_, err := w.db.Collection(name).DeleteMany(t.Context(), filter)
		harness.Check(t, err)
	}
}

func (c *class) schema() stack.Class {
	fields := stack.Fields{}
	for _, col := range c.columns {
		field := stack.Field{Type: col.kind}
		if col.kind == "Pointer" || col.kind == "Relation" {
			field.TargetClass = col.target
		}
		fields[col.name] = field
	}
	return stack.Class{Name: c.name, Fields: fields, CLP: c.clp}
}

func (w *world) installUsers(t *testing.T) {
	users := w.classes[userClass]
	for i, id := range users.ids {
		users.rows[id]["email"] = fmt.Sprintf("user%d@example.com", i)
		user, err := w.Master().NewUser(t.Context(), id, users.rows[id])
		harness.Check(t, err)
		w.tokens[id] = user.SessionToken
	}
	users.columns = append(users.columns, column{"username", "String", ""}, column{"email", "String", ""})
}

// installRoles deletes roles last, which leaves their memberships behind.
func (w *world) installRoles(t *testing.T) {
	for _, r := range w.roles {
		w.Role(t, r.Role)
	}
	for _, r := range slices.Backward(w.roles) {
		if r.deleted {
			harness.Check(t, w.Master().Delete(t.Context(), roleClass, r.ID))
		}
	}
}
