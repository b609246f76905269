package mongodb

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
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
	ctx context.Context, view *security.View, id string, acl security.ACL, yield func(security.Row) bool,
) error {
	if err := view.CheckDirect(); err != nil {
		return err
	}
	inHand := load.NewHold(ctx, load.Rows)
	defer inHand.Release()
	var refusal error
	command := r.client.findCommand(view.Class(), doc("_id", id))
	// The reply is charged only once the ACL admits it, or a refusal would tell that the row exists.
	err := r.client.each(load.Uncounted(ctx), view.Class(), command, func(raw bson.Raw) bool {
		if !admits(acl, raw.Lookup("_rperm")) {
			return true
		}
		var row security.Row
		row, refusal = newRowWriter(view).convert(raw, func(length int) error {
			return inHand.Cover(len(raw) + load.RowSize(length))
		})
		return refusal == nil && yield(row)
	})
	if refusal != nil {
		return refusal
	}
	return failure(ctx, err)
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
