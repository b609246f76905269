package parse

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file finds out what a write must know of Parse Server in order to store a value unharmed.

const codeWrongType = 111

// UnconvertedRow returns a row that the caller has been given, exactly as Parse Server sends it.
func (r Reader) UnconvertedRow(ctx context.Context, view *security.View, id string) (security.Row, error) {
	if view.Operation() == security.Get {
		var reply json.RawMessage
		err := r.client.readRow(ctx, r.as, view.Class(), id, url.Values{}, &reply)
		if row := security.Row(reply); row.ID() == id || (err != nil && !isRefusal(err)) {
			return row, err
		}
	}
	s, err := r.search(ctx, security.Query{View: view, Where: security.IDs(id)}, nil)
	if err != nil {
		return "", err
	}
	var found security.Row
	err = s.send(ctx, func(body io.Reader) error {
		return streamRows(ctx, body, func(row security.Row) bool {
			if row.ID() == id {
				found = row
			}
			return found == ""
		})
	})
	return found, err
}

// Database says what is behind Parse Server, asking about a row that the caller has been given. Both
// are false if that cannot be told.
func (r Reader) Database(ctx context.Context, view *security.View, id string) (mongoDB, postgreSQL bool, err error) {
	readers := []Reader{r}
	if r.client.HasMasterKey() && !r.as.Master {
		readers = append(readers, r.client.As(master))
	}
	for _, reader := range readers {
		if r.client.database.Load() != unknownDatabase {
			break
		}
		s, err := reader.search(ctx, security.Query{View: view, Where: security.IDs(id)}, nil)
		if err == nil {
			_, err = s.onPostgres(ctx, security.Find)
		}
		if err != nil && !isRefusal(err) {
			return false, false, err
		}
	}
	database := r.client.database.Load()
	return database == mongoDatabase, database == postgresDatabase, nil
}

// HasBeforeSave reports whether a class may have a beforeSave, which no API says. It sends text for
// an Object column to a row that does not exist, which changes nothing and runs no trigger. Only for
// a trigger does Parse Server look for the row before it checks the type.
func (r Reader) HasBeforeSave(ctx context.Context, class, objectColumn string) (bool, error) {
	body := map[string]string{objectColumn: "text"}
	err := r.Write(ctx, http.MethodPut, rowPath(class, rand.Text()), body, new(json.RawMessage))
	if err != nil && !isRefusal(err) {
		return true, errProbe(err)
	}
	return !hasCode(err, codeWrongType), nil
}

// errProbe drops the words about an unknown outcome, since a probe has none.
func errProbe(err error) error {
	failure := *security.AsError(err)
	failure.Message = "Parse Server did not answer a check, and nothing was changed. Try again shortly."
	return &failure
}
