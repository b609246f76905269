package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// questionTimeout bounds each question to the app.
const questionTimeout = 30 * time.Second

const (
	userClass = "_User"
	roleClass = "_Role"
)

var errNoSchema = errors.New("the app's schema cannot be read: set master_key or mongo_uri")

// A probe reads the app as its operator sees it, with no policy in the way.
type probe struct {
	backend *backend.Backend
	schema  *security.Schema // nil until it has been read
	// whole reaches every class that any policy could expose.
	whole *security.Access
}

// A reader is one of the two routes to rows.
type reader interface {
	Find(context.Context, security.Query, func(security.Row) bool) error
	Count(context.Context, *security.View, security.Filter) (int64, error)
}

// readSchema reads it from where the handler would. A mistake in the keys is told in the names of these settings.
func (p *probe) readSchema(ctx context.Context, settings parse.SettingNames) error {
	if !p.backend.ReadsSchema() {
		return errNoSchema
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	if p.backend.Parse.HasMasterKey() {
		if err := p.backend.Parse.CheckKeys(ctx, settings); err != nil {
			return err
		}
	}
	schema, err := p.backend.Schema(ctx)
	if err != nil {
		return errors.New(explain(err))
	}
	p.setSchema(schema)
	return nil
}

func (p *probe) setSchema(schema *security.Schema) {
	p.schema = schema
	p.whole = unhiding(names.SystemClasses()...).For(schema, security.Principal{Master: true})
}

// unhiding returns a policy that only opens these classes, in case they are hidden by default.
func unhiding(classes ...string) *security.Policy {
	policy := &security.Policy{Classes: map[string]security.ClassPolicy{}}
	for _, class := range classes {
		policy.Classes[class] = security.ClassPolicy{Hidden: security.HideNever}
	}
	return policy
}

func (p *probe) direct() reader { return p.backend.Mongo.Reader((*security.View).CheckDirect) }

// master reads everything, by whichever route there is.
func (p *probe) master() reader {
	if p.backend.Parse.HasMasterKey() {
		return p.backend.Parse.As(parse.Credential{Master: true})
	}
	return p.direct()
}

// firstRows reads rows in the order of their ids, which needs no index and, since ids are random,
// is a fair sample.
func firstRows(
	ctx context.Context, from reader, view *security.View, where security.Filter, limit int, keys ...string,
) ([]security.Row, error) {
	selection, err := view.Select(keys, nil)
	if err != nil {
		return nil, err
	}
	order, err := view.Order("", where)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	query := security.Query{View: view, Where: where, Select: selection, Order: order, Limit: limit}
	var rows []security.Row
	err = from.Find(ctx, query, func(row security.Row) bool {
		rows = append(rows, row)
		return true
	})
	return rows, err
}

// findUser returns the id of the user who has this id or else this username.
func (p *probe) findUser(ctx context.Context, user string) (string, error) {
	view, err := p.whole.View(userClass, security.Find)
	if err != nil {
		return "", err
	}
	written, err := json.Marshal(map[string]string{"username": user})
	if err != nil {
		return "", err
	}
	byName, err := view.Where(written)
	if err != nil {
		return "", err
	}
	for _, where := range []security.Filter{security.IDs(user), byName} {
		rows, err := firstRows(ctx, p.master(), view, where, 1, "objectId")
		if err != nil {
			return "", errors.New(explain(err))
		}
		if len(rows) > 0 {
			return rows[0].ID(), nil
		}
	}
	return "", fmt.Errorf("no user has the id or username %s", names.Quote(user))
}

// openToClients reports whether a class's permissions name anyone for a read.
func openToClients(view *security.View) bool {
	permissions := view.Permissions()
	for _, op := range readOperations {
		if len(permissions[op]) > 0 {
			return true
		}
	}
	return len(permissions) == 0
}

// ownColumns returns a View's columns, less the three that every row shows.
func ownColumns(view *security.View) []security.Field {
	var columns []security.Field
	for _, field := range view.Columns() {
		if field.Name != "objectId" && field.Name != "createdAt" && field.Name != "updatedAt" {
			columns = append(columns, field)
		}
	}
	return columns
}

func columnNames(view *security.View) []string {
	return each(view.Columns(), func(field security.Field) string { return field.Name })
}

// shows reports whether a View shows a field, on some rows at least.
func shows(view *security.View, field string) bool { return len(view.Named([]string{field})) > 0 }

func isParseClass(class string) bool { return strings.HasPrefix(class, "_") }
