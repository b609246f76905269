package parse

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// This file finds out what a write must know of Parse Server in order to store a value unharmed.

const codeWrongType = 111

// UnconvertedRows returns, by id, rows that the caller has been given, exactly as Parse Server sends
// them. They have at least their updatedAt and the named columns.
func (r Reader) UnconvertedRows(
	ctx context.Context, view *security.View, ids, columns []string,
) (map[string]security.Row, error) {
	rows := map[string]security.Row{}
	held := load.NewHold(ctx, load.Rows)
	missing := slices.Clone(ids)
	// maxLimit may cut a reply short.
	for len(missing) > 0 {
		asked := missing
		if view.Operation() == security.Get {
			asked = missing[:1]
		}
		found, err := r.unconverted(ctx, view, asked, columns)
		if err != nil {
			return nil, err
		}
		for _, row := range found {
			if err := held.Add(len(row)); err != nil {
				return nil, err
			}
			rows[row.ID()] = row
		}
		if len(found) == 0 {
			missing = missing[len(asked):]
		}
		missing = slices.DeleteFunc(missing, func(id string) bool { return rows[id] != "" })
	}
	return rows, nil
}

// unconverted returns those of the rows that one request gives.
func (r Reader) unconverted(ctx context.Context, view *security.View, ids, columns []string) ([]security.Row, error) {
	if view.Operation() == security.Get {
		var reply json.RawMessage
		err := r.client.readRow(ctx, r.as, view.Class(), ids[0], url.Values{}, &reply)
		if row := security.Row(reply); row.ID() == ids[0] {
			return []security.Row{row}, nil
		}
		if err != nil && !isRefusal(err) {
			return nil, err
		}
	}
	params := url.Values{
		"limit": {strconv.Itoa(len(ids))},
		"keys":  {strings.Join(append([]string{"updatedAt"}, columns...), ",")},
	}
	s, err := r.search(ctx, security.Query{View: view, Where: security.IDs(ids...)}, params)
	if err != nil {
		return nil, err
	}
	var found []security.Row
	err = s.send(ctx, func(body io.Reader) error {
		return streamRows(ctx, body, func(row security.Row) bool {
			if slices.Contains(ids, row.ID()) {
				found = append(found, row)
			}
			return len(found) < len(ids)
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
