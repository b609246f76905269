// Package contracts is a sample app that guards its rows with Cloud Code: a contract service for two
// companies, north and south. No row but a user's has an ACL, anyone may find in every class, and a
// Profile says which company a user works for. Every account and row in it is made up.
package contracts

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"path/filepath"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// The ids of the companies.
const (
	North = "north"
	South = "south"
)

// Tools is the inside of a parse_mcp block whose agent works through functions and named queries alone.
//
//go:embed tools.caddyfile
var Tools string

// Service is a seeded contract service.
type Service struct {
	People []Person
	// Rows holds what is stored in each class other than _User, in the order of the ids.
	Rows map[string][]stack.Object
}

// Person is a user, whose id is also their username.
type Person struct {
	stack.User
	// Companies are those in which they have a profile.
	Companies []string
	// Manages is the company whose confidential contracts they see, if any.
	Manages string
}

// people returns a manager and a clerk of each company, someone who works for both and manages one,
// and someone who has signed up and has no profile.
func people() []Person {
	person := func(id, manages string, companies ...string) Person {
		return Person{User: stack.User{ID: id}, Companies: companies, Manages: manages}
	}
	return []Person{
		person("nora", North, North),
		person("nils", "", North),
		person("sara", South, South),
		person("sven", "", South),
		person("bea", South, North, South),
		person("newcomer", ""),
	}
}

// ParseOptions returns how to start the service's Parse Server.
func ParseOptions(databaseURI string) (stack.ParseOptions, error) {
	root, err := stack.Root()
	return stack.ParseOptions{
		DatabaseURI: databaseURI,
		AppID:       "contracts",
		Cloud:       filepath.Join(root, "dev", "contracts", "cloud.js"),
	}, err
}

// Seed fills an empty app. Ids and content are always the same, apart from createdAt and updatedAt.
func Seed(ctx context.Context, parse *stack.Parse) (*Service, error) {
	master := parse.Master()
	if err := createSchema(ctx, master); err != nil {
		return nil, fmt.Errorf("creating the schema: %w", err)
	}
	service := &Service{People: people()}
	for i, person := range service.People {
		// Parse Server 5 lets anyone read a new user, and later versions do so only if told to.
		fields := stack.Object{"objectId": person.ID, "ACL": stack.ReadableBy("*")}
		user, err := master.NewUser(ctx, person.ID, fields)
		if err != nil {
			return nil, fmt.Errorf("creating the user %s: %w", person.ID, err)
		}
		service.People[i].User = user
	}
	service.Rows = content(service.People)
	for class, rows := range service.Rows {
		if _, err := master.Create(ctx, class, rows...); err != nil {
			return nil, err
		}
	}
	return service, nil
}

// SignedURL returns what the afterFind of Contract makes of a stored fileUrl for this person.
func (p Person) SignedURL(stored string) string {
	mac := hmac.New(sha256.New, []byte("sample-signing-key"))
	mac.Write([]byte(p.ID + " " + stored))
	return fmt.Sprintf("%s?signature=%x", stored, mac.Sum(nil))
}
