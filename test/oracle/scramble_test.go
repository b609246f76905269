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
			id, _ := row[indexOf(row, "_id")].Value.(string)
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
	ofOthers := bson.M{"_p_user": bson.M{"$ne": userClass + "$" + c.userID}}
	poisonTokens := bson.A{bson.M{"$set": bson.M{"_session_token": bson.M{"$concat": bson.A{"poison", "$_id"}}}}}
	_, err := c.db.Collection(sessionClass).UpdateMany(t.Context(), ofOthers, poisonTokens)
	harness.Check(t, err)
}

// scrambleRow returns what stands in a row's place: an unseen row may go, or gain a copy.
func (c *caller) scrambleRow(of *class, row bson.D, id string, seen object, counts *tally) []bson.D {
	for _, col := range of.columns {
		if isFixed(col) {
			continue
		}
		_, shown := seen[col.name]
		protected := !shown && of.rows[id][col.name] != nil
		switch {
		case seen == nil:
			row = c.poison(row, col, id)
			counts.add(changedRows)
		case protected || !of.allows(col.name):
			row = c.poison(row, col, id)
			counts.add(changedCells)
		}
	}
	row, _ = c.scrambleInside(row).(bson.D)
	row = set(row, "unlisted", "poison")
	row = set(row, "_acl", bson.M{"poison": bson.M{"w": true}})
	if of.name == userClass {
		row = set(row, "_hashed_password", "poison")
		row = set(row, "_perishable_token", "poison")
		row = set(row, "_auth_data_anonymous", bson.M{"id": "poison" + id})
		return []bson.D{row}
	}
	if seen != nil {
		return []bson.D{row}
	}
	row = set(row, "_created_at", time.Unix(c.Int64N(2e9), 0))
	duplicate := set(slices.Clone(row), "_id", "twin"+id)
	kept := pick(c.dice, 0, 1, 1, 2, 2)
	return []bson.D{row, duplicate}[:kept]
}

// isFixed reports whether a column decides the view, or must stay unique.
func isFixed(col column) bool {
	if col.kind == "Relation" || slices.Contains(userColumns, col.name) {
		return true
	}
	return col.name == tenantColumn || col.name == "username"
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
		hidden := slices.ContainsFunc(node, func(e bson.E) bool {
			return e.Key == "className" && e.Value == any(hiddenClass)
		})
		for i, e := range node {
			otherID := pick(c.dice, c.id(hiddenClass), fmt.Sprint("poison", c.IntN(9)))
			switch {
			case hidden && e.Key == "objectId", e.Key == "sessionToken":
				node[i].Value = otherID
			case e.Key == "_p_card" && e.Value != nil:
				node[i].Value = hiddenClass + "$" + otherID
			case e.Key == "_rperm", e.Key == "_wperm":
				list, _ := e.Value.(bson.A)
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
	visible := seen["peers"] != nil && of.allows("peers")
	if i < 0 || visible {
		return
	}
	redirect := bson.M{"$set": bson.M{"relatedId": c.id(of.columns[i].target)}}
	_, err := c.db.Collection("_Join:peers:"+of.name).UpdateMany(t.Context(), bson.M{"owningId": id}, redirect)
	harness.Check(t, err)
}

func indexOf(row bson.D, key string) int {
	return slices.IndexFunc(row, func(e bson.E) bool { return e.Key == key })
}

func set(row bson.D, key string, value any) bson.D {
	if i := indexOf(row, key); i >= 0 {
		row[i].Value = value
		return row
	}
	return append(row, bson.E{Key: key, Value: value})
}
