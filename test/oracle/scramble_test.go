package oracle

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// sight holds, by class and id, the rows that Parse Server shows a caller within their tenants.
type sight map[string]map[string]object

func (c *caller) look(t *testing.T) sight {
	seen := sight{}
	for _, name := range append([]string{userClass}, appClasses...) {
		seen[name] = map[string]object{}
		if _, allowed := c.permission(c.classes[name], "find"); !allowed {
			continue
		}
		rows, err := c.client.Find(t.Context(), name, stack.Query{})
		harness.Check(t, err)
		for _, row := range rows {
			if c.inTenant(c.classes[name], row.ID()) {
				seen[name][row.ID()] = row
			}
		}
	}
	return seen
}

// scramble changes what is outside the caller's view, and nothing else. It writes to MongoDB,
// because Parse Server would move updatedAt.
func (c *caller) scramble(t *testing.T, counts *tally) {
	seen := c.look(t)
	for _, name := range append([]string{userClass, hiddenClass}, appClasses...) {
		of := c.classes[name]
		cursor, err := c.db.Collection(name).Find(t.Context(), bson.M{})
		harness.Check(t, err)
		var stored, changed []bson.D
		harness.Check(t, cursor.All(t.Context(), &stored))
		for _, row := range stored {
			id, _ := row[slices.IndexFunc(row, func(e bson.E) bool { return e.Key == "_id" })].Value.(string)
			changed = append(changed, c.scrambleRow(of, row, id, seen[name][id], counts)...)
			c.scrambleRelation(t, of, id, seen[name][id])
		}
		_, err = c.db.Collection(name).DeleteMany(t.Context(), bson.M{})
		harness.Check(t, err)
		if changed != nil {
			_, err = c.db.Collection(name).InsertMany(t.Context(), changed)
			harness.Check(t, err)
		}
	}
	_, err := c.db.Collection(sessionClass).UpdateMany(t.Context(), bson.M{"_p_user": bson.M{"$ne": userClass + "$" + c.userID}},
		bson.A{bson.M{"$set": bson.M{"_session_token": bson.M{"$concat": bson.A{"poison", "$_id"}}}}})
	harness.Check(t, err)
}

// scrambleRow returns what stands in a row's place: an unseen row may go, or gain a twin.
func (c *caller) scrambleRow(of *class, row bson.D, id string, seen object, counts *tally) []bson.D {
	for _, col := range of.columns {
		// These decide the view, or must stay unique.
		fixed := slices.Contains(userColumns, col.name) || slices.Contains([]string{tenantColumn, "username"}, col.name) || col.kind == "Relation"
		_, shown := seen[col.name]
		protected := !shown && of.rows[id][col.name] != nil
		if !fixed && (seen == nil || protected || !of.allows(col.name)) {
			row = c.poison(row, col, id)
			counts.add(map[bool]string{true: changedRows, false: changedCells}[seen == nil])
		}
	}
	row, _ = c.scrambleInside(row).(bson.D)
	row = set(set(row, "unlisted", "poison"), "_acl", bson.M{"poison": bson.M{"w": true}})
	if of.name == userClass {
		row = set(set(row, "_hashed_password", "poison"), "_perishable_token", "poison")
		return []bson.D{set(row, "_auth_data_anonymous", bson.M{"id": "poison" + id})}
	}
	if seen != nil {
		return []bson.D{row}
	}
	row = set(row, "_created_at", time.Unix(c.Int64N(2e9), 0))
	return []bson.D{row, set(slices.Clone(row), "_id", "twin"+id)}[:pick(c.dice, 0, 1, 1, 2, 2)]
}

// poison gives a column another value: where it can, one on which an expression fails.
func (c *caller) poison(row bson.D, col column, id string) bson.D {
	switch col.kind {
	case "String":
		return set(row, col.name, "poison"+id)
	case "Number":
		return set(row, col.name, 0)
	case "Boolean":
		return set(row, col.name, c.chance(50))
	case "Date":
		return set(row, col.name, time.Unix(c.Int64N(2e9), 0))
	case "Pointer":
		return set(row, "_p_"+col.name, col.target+"$"+c.id(col.target))
	case "Array":
		return set(row, col.name, bson.A{"poison", 0, c.word()})
	case "Object":
		return set(row, col.name, bson.M{"k": "poison", "n": 0})
	}
	return slices.DeleteFunc(row, func(e bson.E) bool { return e.Key == col.name })
}

// scrambleInside changes what is withheld at any depth: the ids in pointers to the hidden class,
// credentials, and who else is in an access list.
func (c *caller) scrambleInside(value any) any {
	switch node := value.(type) {
	case bson.A:
		for i, item := range node {
			node[i] = c.scrambleInside(item)
		}
	case bson.D:
		hidden := slices.ContainsFunc(node, func(e bson.E) bool { return e.Key == "className" && e.Value == any(hiddenClass) })
		for i, e := range node {
			otherID := pick(c.dice, c.id(hiddenClass), fmt.Sprint("poison", c.IntN(9)))
			switch list, _ := e.Value.(bson.A); {
			case hidden && e.Key == "objectId", e.Key == "sessionToken":
				node[i].Value = otherID
			case e.Key == "_p_card" && e.Value != nil:
				node[i].Value = hiddenClass + "$" + otherID
			case e.Key == "_rperm", e.Key == "_wperm":
				node[i].Value = slices.Concat(list, bson.A{"poison"})
			default:
				node[i].Value = c.scrambleInside(e.Value)
			}
		}
	}
	return value
}

func (c *caller) scrambleRelation(t *testing.T, of *class, id string, seen object) {
	i := slices.IndexFunc(of.columns, ofKind("Relation"))
	if i < 0 || seen["peers"] != nil && of.allows("peers") {
		return
	}
	_, err := c.db.Collection("_Join:peers:"+of.name).UpdateMany(t.Context(), bson.M{"owningId": id}, bson.M{"$set": bson.M{"relatedId": c.id(of.columns[i].target)}})
	harness.Check(t, err)
}

func set(row bson.D, key string, value any) bson.D {
	if i := slices.IndexFunc(row, func(e bson.E) bool { return e.Key == key }); i >= 0 {
		row[i].Value = value
		return row
	}
	return append(row, bson.E{Key: key, Value: value})
}
