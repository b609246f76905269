package parse

import (
	"context"
	"encoding/json"
	"net/url"
)

// UpdatedAt reports whether the caller can still read a row, and when it last changed. It reads with a
// get, or with a find for a class that allows only that.
func (r Reader) UpdatedAt(ctx context.Context, class, id string, byFind bool) (at string, exists bool, err error) {
	type version struct{ ObjectID, UpdatedAt string }
	if !byFind {
		var row version
		err := r.client.readRow(ctx, r.as, class, id, nil, &row)
		if hasCode(err, codeObjectNotFound) {
			return "", false, nil
		}
		return row.UpdatedAt, err == nil, err
	}
	where, err := json.Marshal(clause{"objectId": clause{"$in": []string{id}}})
	if err != nil {
		return "", false, err
	}
	var found struct{ Results []version }
	err = r.client.read(ctx, r.as, ClassRoute(class), url.Values{"where": {string(where)}}, into(&found))
	for _, row := range found.Results {
		if row.ObjectID == id {
			return row.UpdatedAt, true, err
		}
	}
	return "", false, err
}
