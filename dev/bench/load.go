package main

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// An app is a Parse Server and its data. Each user is in one team, and every team inherits staff.
type app struct {
	size
	parse    *stack.Parse
	database *mongo.Database
	// tokens are the sessions of the users who make the calls.
	tokens []string
}

// few returns the app with only a few of its callers.
func (a *app) few() *app {
	quiet := *a
	quiet.tokens = a.tokens[:fewCallers]
	return &quiet
}

func (l *lab) usualApp(ctx context.Context) (_ *app, err error) {
	if l.usual == nil {
		l.usual, err = l.load(ctx, "usual", usualSize)
	}
	return l.usual, err
}

func (l *lab) load(ctx context.Context, name string, s size) (*app, error) {
	progress("Loading %d tickets", s.tickets)
	cloud, err := functionCode()
	if err != nil {
		return nil, err
	}
	a, err := l.startApp(ctx, name, stack.ParseOptions{DatabaseURI: l.mongo.URI(name), Cloud: cloud})
	if err != nil {
		return nil, err
	}
	a.size = s
	for _, step := range []func(context.Context) error{a.signIn, a.insertRows, a.createClasses, a.indexMemberships} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (l *lab) startApp(ctx context.Context, database string, opts stack.ParseOptions) (*app, error) {
	parse, err := stack.StartParse(ctx, opts)
	if err != nil {
		return nil, err
	}
	l.servers = append(l.servers, parse.Process)
	client, err := mongo.Connect(
		options.Client().ApplyURI(parse.DatabaseURI).SetBSONOptions(&options.BSONOptions{DefaultDocumentM: true}))
	if err != nil {
		return nil, err
	}
	return &app{parse: parse, database: client.Database(database)}, nil
}

func (a *app) signIn(ctx context.Context) error {
	for n := range a.callers {
		caller, err := a.parse.Master().NewUser(ctx, userID(n), stack.Object{"objectId": userID(n)})
		if err != nil {
			return err
		}
		a.tokens = append(a.tokens, caller.SessionToken)
	}
	_, err := a.parse.Master().CreateRole(ctx, stack.Role{Name: staffRole, ID: staffRole})
	return err
}

// insertRows writes as Parse Server would, in seconds where it takes minutes.
func (a *app) insertRows(ctx context.Context) error {
	for _, table := range []struct {
		name     string
		from, to int
		row      func(int) any
	}{
		{"Ticket", 0, a.tickets, a.ticket},
		{"Project", 0, projects, project},
		{"_User", a.callers, a.users, user},
		{"_Role", 0, a.roles, a.team},
		{"_Join:users:_Role", 0, a.users, func(n int) any { return link(teamRole(n%a.roles), userID(n)) }},
		{"_Join:roles:_Role", 0, a.roles, func(n int) any { return link(staffRole, teamRole(n)) }},
	} {
		var batch []any
		for n := table.from; n < table.to; n++ {
			batch = append(batch, table.row(n))
			if len(batch) == 10_000 || n == table.to-1 {
				if _, err := a.database.Collection(table.name).InsertMany(ctx, batch); err != nil {
					return err
				}
				batch = nil
			}
		}
	}
	return nil
}

func (a *app) createClasses(ctx context.Context) error {
	fields := stack.Fields{
		"subject":  stack.String,
		"body":     stack.String,
		"status":   stack.String,
		"queue":    stack.String,
		"priority": stack.Number,
		"hours":    stack.Number,
		"urgent":   stack.Boolean,
		"dueAt":    stack.DateField,
		"tags":     stack.Array,
		"project":  stack.PointerTo("Project"),
	}
	signedIn := stack.ReadOnly("requiresAuthentication")
	classes := []stack.Class{
		{Name: "Project", Fields: stack.Fields{"name": stack.String}, CLP: signedIn},
		{Name: "Ticket", Fields: fields, CLP: signedIn},
	}
	for n := len(classes); n < a.classes; n++ {
		classes = append(classes, stack.Class{Name: fmt.Sprintf("Other%d", n), Fields: fields, CLP: signedIn})
	}
	for _, class := range classes {
		if err := a.parse.Master().CreateClass(ctx, class); err != nil {
			return err
		}
	}
	return a.index(ctx, "Ticket", `{"queue": 1, "_created_at": -1}`, `{"status": 1}`, `{"status": 1, "_rperm": 1}`,
		`{"_rperm": 1}`)
}

func (a *app) indexMemberships(ctx context.Context) error {
	for _, table := range []string{"_Join:users:_Role", "_Join:roles:_Role"} {
		if err := a.index(ctx, table, `{"relatedId": 1}`); err != nil {
			return err
		}
	}
	return a.index(ctx, "_Session", `{"_session_token": 1}`)
}

func (a *app) index(ctx context.Context, collection string, indexes ...string) error {
	for _, index := range indexes {
		var keys bson.D
		if err := bson.UnmarshalExtJSON([]byte(index), false, &keys); err != nil {
			return err
		}
		_, err := a.database.Collection(collection).Indexes().CreateOne(ctx, mongo.IndexModel{Keys: keys})
		if err != nil {
			return err
		}
	}
	return nil
}
