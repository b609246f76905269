package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// patience bounds each question to the app.
const patience = 30 * time.Second

const (
	userClass = "_User"
	roleClass = "_Role"
)

var hiddenByDefault = []string{"_Session", "_Product", "_Audience", "_JobStatus", "_JobSchedule"}

var errNoSchema = errors.New("the app's schema cannot be read: set master_key or mongo_uri")

// live is the app as its operator sees it, with no policy in the way.
type live struct {
	parse  *parse.Client
	mongo  *mongodb.Client // nil with no MongoURI
	schema *security.Schema
	// whole reaches every class that any policy could expose.
	whole *security.Access
}

// A reader is one of the two routes to rows.
type reader interface {
	Find(context.Context, security.Query, func(security.Row) bool) error
	Count(context.Context, *security.View, security.Filter) (int64, error)
}

func newLive(config *agent.Config) (l *live, err error) {
	l = &live{}
	l.parse, err = parse.New(parse.Config{
		ServerURL: config.ServerURL, AppID: config.AppID,
		MasterKey: config.MasterKey, RESTAPIKey: config.RESTAPIKey, ClientKey: config.ClientKey,
	})
	if err == nil && config.MongoURI != "" {
		l.mongo, err = mongodb.New(mongodb.Config{URI: config.MongoURI, CollectionPrefix: config.CollectionPrefix})
	}
	return l, err
}

func (l *live) close() {
	l.parse.Close()
	if l.mongo != nil {
		l.mongo.Close()
	}
}

// readSchema reads it from where the handler would.
func (l *live) readSchema(ctx context.Context) error {
	read := l.parse.Schema
	switch {
	case l.parse.HasMasterKey():
		if err := l.parse.CheckKeys(ctx); err != nil {
			return err
		}
	case l.mongo != nil:
		read = l.mongo.Schema
	default:
		return errNoSchema
	}
	schema, err := read(ctx)
	if err != nil {
		return errors.New(cause(err))
	}
	l.use(schema)
	return nil
}

func (l *live) use(schema *security.Schema) {
	open := security.Policy{Classes: map[string]security.ClassPolicy{}}
	for _, class := range hiddenByDefault {
		open.Classes[class] = security.ClassPolicy{Hidden: security.HideNever}
	}
	l.schema, l.whole = schema, open.For(schema, security.Principal{Master: true})
}

func (l *live) direct() reader { return l.mongo.Reader((*security.View).CheckDirect) }

// master reads everything, by whichever route there is.
func (l *live) master() reader {
	if l.parse.HasMasterKey() {
		return l.parse.As(parse.Credential{Master: true})
	}
	return l.direct()
}

// firstRows reads rows in the order of their ids, which needs no index and, since ids are random, is a fair sample.
func firstRows(ctx context.Context, from reader, view *security.View, where security.Filter, limit int, keys ...string) (rows []security.Row, err error) {
	q := security.Query{View: view, Where: where, Limit: limit}
	if q.Select, err = view.Select(keys, nil); err != nil {
		return nil, err
	}
	if q.Order, err = view.Order("", where); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = from.Find(ctx, q, func(row security.Row) bool {
		rows = append(rows, row)
		return true
	})
	return rows, err
}

// findUser returns the id of the user who has this id or else this username.
func (l *live) findUser(ctx context.Context, user string) (string, error) {
	view, err := l.whole.View(userClass, security.Find)
	if err != nil {
		return "", err
	}
	byName, _ := json.Marshal(map[string]string{"username": user}) //nolint:errchkjson // strings always encode
	named, err := view.Where(byName)
	if err != nil {
		return "", err
	}
	for _, where := range []security.Filter{security.IDs(user), named} {
		rows, err := firstRows(ctx, l.master(), view, where, 1, "objectId")
		if err != nil {
			return "", errors.New(cause(err))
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
	return len(permissions) == 0 || len(permissions[security.Find])+len(permissions[security.Get])+len(permissions[security.Count]) > 0
}

// ownColumns returns a View's columns, less the three that every row shows.
func ownColumns(view *security.View) (columns []security.Field) {
	for _, field := range view.Columns() {
		if field.Name != "objectId" && field.Name != "createdAt" && field.Name != "updatedAt" {
			columns = append(columns, field)
		}
	}
	return columns
}

func isParseClass(class string) bool { return strings.HasPrefix(class, "_") }
