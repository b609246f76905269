package mongodb

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// plainGet reports whether a query asks for one whole row that nothing but its ACL guards.
func plainGet(q security.Query) (id string, acl security.ACL, ok bool) {
	id, byID := security.OnlyID(q.Where)
	acl, onlyACL := q.View.Rows().(security.ACL)
	return id, acl, byID && onlyACL && !acl.Write && q.Skip == 0 && q.Select.Fetch() == nil
}

// get checks the ACL here, because MongoDB skips its query planner only for a bare _id.
func (r Reader) get(
	ctx context.Context, rows *rowWriter, id string, acl security.ACL, yield func(security.Row) bool,
) error {
	if err := rows.view.CheckDirect(); err != nil {
		return err
	}
	class := rows.view.Class()
	return failure(ctx, r.client.each(ctx, class, r.client.findCommand(class, doc("_id", id)), func(row bson.Raw) bool {
		if !admits(acl, row.Lookup("_rperm")) {
			return true
		}
		return yield(security.Row(rows.write(row)))
	}))
}

// admits decides as MongoDB does for [aclFilter].
func admits(acl security.ACL, readers bson.RawValue) bool {
	matches := func(reader bson.RawValue) bool {
		text, isText := textOf(reader)
		return reader.Type == bson.TypeNull || (isText && slices.Contains(acl.Subjects, string(text)))
	}
	if readers.Type != bson.TypeArray {
		return readers.IsZero() || matches(readers)
	}
	for _, reader := range members(readers.Value) {
		if matches(reader) {
			return true
		}
	}
	return false
}
