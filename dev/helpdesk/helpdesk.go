// Package helpdesk is the sample app of the demo and the client tests: a help desk with two tenants,
// acme and globex. Every account and row in it is made up.
package helpdesk

import (
	"context"
	"crypto/rand"
	_ "embed" // For the Caddyfile.
	"fmt"
	"path/filepath"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// Caddyfile serves the help desk at http://127.0.0.1:{$PORT}/mcp, given the variables of Desk.Env.
//
//go:embed Caddyfile
var Caddyfile string

// Password is the password of every sample user.
const Password = "sample-password"

// Desk is a seeded help desk.
type Desk struct {
	Acme, Globex Tenant
	// AnalystToken admits the Caddyfile's analyst agent.
	AnalystToken string
	// Env holds the Caddyfile's variables other than PORT, as NAME=value.
	Env []string

	embedderPort int
}

// Tenant is one company and its people, who all have the role org_<slug>.
type Tenant struct {
	// Slug is also the objectId of its Org.
	Slug string
	// Staff reads all the company's tickets. Its only direct role is staff_<slug>, which inherits
	// org_<slug> and staff.
	Staff stack.User
	// Customers read their own tickets, and the notices to the whole company.
	Customers [2]stack.User
}

// ParseOptions returns how to start the help desk's Parse Server.
func ParseOptions(databaseURI string) (stack.ParseOptions, error) {
	root, err := stack.Root()
	return stack.ParseOptions{
		DatabaseURI:      databaseURI,
		AppID:            "helpdesk",
		Cloud:            filepath.Join(root, "dev", "helpdesk", "cloud.js"),
		LiveQueryClasses: []string{"Ticket"},
	}, err
}

// Seed fills an empty app. Ids and content are always the same, and dates lie in the ten weeks
// before today. Only the tokens are random.
func Seed(ctx context.Context, parse *stack.Parse, today time.Time) (*Desk, error) {
	master := parse.Master()
	if err := createSchema(ctx, master); err != nil {
		return nil, fmt.Errorf("creating the schema: %w", err)
	}
	desk := &Desk{Acme: Tenant{Slug: "acme"}, Globex: Tenant{Slug: "globex"}, AnalystToken: "analyst-" + rand.Text()}
	var err error
	desk.embedderPort, err = stack.FreePort(ctx)
	if err != nil {
		return nil, err
	}
	desk.Env = []string{
		"PARSE_MONGO_URI=" + parse.DatabaseURI, "EMBEDDER_URL=" + stack.EmbedderURL(desk.embedderPort),
		"PARSE_SERVER_URL=" + parse.URL, "PARSE_LIVE_QUERY_URL=" + parse.LiveQueryURL,
		"PARSE_CLIENT_KEY=" + parse.ClientKey,
		"PARSE_MASTER_KEY=" + parse.MasterKey, "ANALYST_TOKEN=" + desk.AnalystToken,
	}
	if err := desk.createPeople(ctx, master); err != nil {
		return nil, fmt.Errorf("creating users and roles: %w", err)
	}
	for class, rows := range desk.content(today.UTC().Truncate(day)) {
		if _, err := parse.Maintenance().Create(ctx, class, rows...); err != nil {
			return nil, err
		}
	}
	if err := desk.Acme.createAttachedTicket(ctx, parse, today.UTC().Truncate(day)); err != nil {
		return nil, fmt.Errorf("creating the ticket with files: %w", err)
	}
	return desk, nil
}

// StartEmbedder starts the model that the Caddyfile names. Only search by meaning needs it.
func (d *Desk) StartEmbedder(ctx context.Context) (*stack.Process, error) {
	return stack.StartEmbedder(ctx, d.embedderPort)
}

func (d *Desk) createPeople(ctx context.Context, master stack.Client) error {
	for _, tenant := range []*Tenant{&d.Acme, &d.Globex} {
		if err := tenant.createPeople(ctx, master); err != nil {
			return err
		}
	}
	_, err := master.CreateRole(ctx,
		stack.Role{ID: "staff", Name: "staff", Roles: []string{d.Acme.staffRole(), d.Globex.staffRole()}})
	return err
}

func (t *Tenant) createPeople(ctx context.Context, master stack.Client) error {
	accounts := map[string]*stack.User{"staff": &t.Staff, "customer1": &t.Customers[0], "customer2": &t.Customers[1]}
	for kind, account := range accounts {
		name := t.Slug + "-" + kind
		user, err := master.SignUp(ctx, name, Password, stack.Object{
			"objectId":    name,
			"displayName": "Sample " + kind + " of " + t.Slug,
			"email":       kind + "@" + t.Slug + ".example",
			"ACL":         stack.ReadableBy("role:" + t.orgRole()), // Parse adds the user's own access.
		})
		if err != nil {
			return err
		}
		*account = user
	}
	staff := stack.Role{ID: t.staffRole(), Name: t.staffRole(), Users: []string{t.Staff.ID}}
	if _, err := master.CreateRole(ctx, staff); err != nil {
		return err
	}
	_, err := master.CreateRole(ctx, stack.Role{
		ID: t.orgRole(), Name: t.orgRole(),
		Users: []string{t.Customers[0].ID, t.Customers[1].ID}, Roles: []string{t.staffRole()},
	})
	return err
}

func (t *Tenant) orgRole() string   { return "org_" + t.Slug }
func (t *Tenant) staffRole() string { return "staff_" + t.Slug }
