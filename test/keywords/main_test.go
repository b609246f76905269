// Package keywords tests the keyword tools on the embedded index, and on a real mongod whose mongot
// is a stand-in. One table of cases runs on both.
package keywords

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	database = "desk"
	// secret marks every value that ann must never see.
	secret = "SECRET"
	// crowd is more rows than a search first takes from an index.
	crowd = 60

	textSearch, autocomplete, facetedSearch = "atlas_text_search", "atlas_autocomplete", "atlas_faceted_search"
)

const agents = `
	rate_limit off
	agent operator {
		auth token operator
		scope master
		permissions admin
		tenant_bypass
	}
	agent narrowed {
		auth token narrowed
		scope master
		tenant a
		filter Ticket ` + "`" + `{"status": "open"}` + "`" + `
	}
	agent user {
		auth parse_session
		tenant_from_role org_
	}
`

const ticketClass = `
	class Ticket {
		fields subject body tags notes status total due org card owner details
		tenant_scope org
		canonical_filter ` + "`" + `{"archived": {"$ne": true}}` + "`" + `
		text_search subject body tags notes memo
	}
	class Card {
		hidden
	}
`

// otherClasses have a body, and these further options.
var otherClasses = map[string]string{
	"Diary": "tenant_scope team", "Game": "tenant_scope org", "Vault": "tenant_scope org", "Memo": "tenant_scope org",
	"Notice": "",
	"Draft":  "tenant_scope org\nfields org", "Logbook": "tenant_scope org\nreads rest",
}

// A backEnd is a Parse app, with the same rows, on one kind of MongoDB.
type backEnd struct {
	app      *harness.App
	atlas    *harness.Atlas // nil on plain MongoDB
	ann, bob stack.User     // of the tenants a and b
	url      string
}

var (
	plain = harness.Shared(func(tb testing.TB) *backEnd { return newBackEnd(tb, harness.SharedMongo(tb), nil) })
	atlas = harness.Shared(func(tb testing.TB) *backEnd {
		server := harness.NewAtlas(tb)
		return newBackEnd(tb, server.Mongo, server)
	})
)

func onBoth(t *testing.T, test func(*testing.T, *backEnd)) {
	t.Run("embedded", func(t *testing.T) { test(t, plain(t)) })
	t.Run("atlas", func(t *testing.T) { test(t, atlas(t)) })
}

func newBackEnd(tb testing.TB, server *stack.Mongo, search *harness.Atlas) *backEnd {
	b := &backEnd{atlas: search, app: harness.NewApp(tb, stack.ParseOptions{DatabaseURI: server.URI(database)})}
	b.ann, b.bob = b.app.User(tb, "ann"), b.app.User(tb, "bob")
	b.app.Role(tb, stack.Role{Name: "org_a", Users: []string{b.ann.ID}})
	b.app.Role(tb, stack.Role{Name: "org_b", Users: []string{b.bob.ID}})
	b.seedTickets(tb)
	b.seedOthers(tb)
	policy := ticketClass
	for class, options := range otherClasses {
		policy += fmt.Sprintf("class %s {\n%s\ntext_search body\n}\n", class, options)
	}
	b.url = harness.Serve(tb, b.app, b.config(policy))
	return b
}

func (b *backEnd) config(classes string) string {
	return "mongo_uri " + b.app.DatabaseURI + agents + classes
}

func with(row stack.Object, pairs ...any) stack.Object {
	for i := 0; i < len(pairs); i += 2 {
		row[fmt.Sprint(pairs[i])] = pairs[i+1]
	}
	return row
}

func ticket(id, subject, body string, more ...any) stack.Object {
	return with(stack.Object{"objectId": id, "subject": subject, "body": body, "org": "a", "status": "open"}, more...)
}

// seedTickets gives ann five rows, behind crowds of better matches that each rule keeps from her.
func (b *backEnd) seedTickets(tb testing.TB) {
	clp := stack.ReadOnly("*")
	clp.ProtectedFields = map[string][]string{"*": {"notes"}, "userField:owner": {}}
	b.app.CreateClass(tb, stack.Class{
		Name:   "Ticket",
		CLP:    clp,
		Fields: stack.Fields{"owner": stack.PointerTo("_User"), "notes": stack.String},
	})
	day := func(n int) stack.Object { return stack.Date(time.Date(2025, time.August, n, 0, 0, 0, 0, time.UTC)) }
	card := func(n int) stack.Object { return stack.Pointer("Card", fmt.Sprint(secret, n)) }
	b.app.Create(tb, "Card", stack.Object{})
	rows := []stack.Object{
		ticket("reset", "Password reset", "I cannot reset my password, and the link has expired.", "tags",
			[]string{"login", "email", "login"},
			"total", 5, "due", day(1), "card", card(1), "notes", secret+" zebra", "memo", secret+" yak", "details",
			stack.Object{"size": 3}),
		ticket("change", "Changing a password on the settings page", "Where is it?", "tags",
			[]string{"login", "settings"},
			"total", 50, "due", day(20), "card", card(2), "owner", b.ann.Pointer(), "notes", "mine", "ACL",
			stack.ReadableBy(b.ann.ID)),
		ticket("refund", "Refund for ORD-20931", "Zoë was charged twice, with error E4012.", "status", "closed",
			"total", 500, "ACL", stack.ReadableBy("role:org_a")),
		ticket("twin", "Password reset", "Again, and with many more words than the first one had in it.", "status",
			"closed"),
		ticket("long", "Minutes", strings.Repeat("Nothing to see in this part. ",
			50)+"The giraffe is here. "+strings.Repeat("Nor in this one. ", 50)),
	}
	for i := range crowd {
		hidden := func(rule string, more ...any) stack.Object {
			return with(ticket(fmt.Sprint(secret, rule, i), "Password "+secret, "password reset password reset",
				"status", secret, "tags", []string{secret}, "total", 7, "due", day(2)), more...)
		}
		rows = append(rows, hidden("tenant", "org", "b"), hidden("acl", "ACL", stack.ReadableBy(b.bob.ID)),
			hidden("locked", "ACL", stack.ACL{}), hidden("archived", "archived", true))
	}
	b.app.Create(tb, "Ticket", rows...)
	const both = `[{"type": "string"}, {"type": "autocomplete"}]`
	b.createIndex(tb, "Ticket",
		`{"dynamic": true, "fields": {"_rperm": {"type": "token"}, "org": {"type": "token"}, `+
			`"subject": `+both+`, "tags": `+both+`}}`)
}

func (b *backEnd) seedOthers(tb testing.TB) {
	protected := stack.ReadOnly("*")
	owned := &stack.CLP{ReadUserFields: []string{"owner"}, Find: stack.Grant{}, Get: stack.Grant{}}
	protected.ProtectedFields = map[string][]string{"*": {"body"}, "userField:owner": {}}
	fields := stack.Fields{"owner": stack.PointerTo("_User"), "body": stack.String}
	b.app.CreateClass(tb, stack.Class{Name: "Memo", Fields: fields, CLP: protected},
		stack.Class{Name: "Diary", Fields: fields, CLP: owned},
		stack.Class{Name: "Vault", CLP: stack.ReadOnly("role:org_b")})
	for _, class := range []string{"Memo", "Draft", "Vault", "Logbook", "Notice"} {
		b.app.Create(tb, class, stack.Object{"body": secret, "org": "a"})
	}
	b.app.Create(tb, "Game", stack.Object{"objectId": "chess", "body": "a close game", "org": "a", "score": 1200})
	diary := []stack.Object{b.entry("anns", "Dear diary, it rained and we stayed in.", b.ann)}
	for i := range crowd {
		diary = append(diary, b.entry(fmt.Sprint(secret, i), "diary", b.bob))
	}
	b.app.Create(tb, "Diary", diary...)
	for class := range otherClasses {
		b.createIndex(tb, class, `{"dynamic": true, "fields": {"_p_team": {"type": "token"}}}`)
	}
}

func (b *backEnd) entry(id, body string, owner stack.User) stack.Object {
	return stack.Object{"objectId": id, "body": body, "owner": owner.Pointer(), "team": stack.Pointer("Team", "a")}
}

func (b *backEnd) createIndex(tb testing.TB, class, mappings string) {
	if b.atlas != nil {
		b.atlas.CreateIndex(tb, database, class, "words", "search", `{"mappings": `+mappings+`}`)
	}
}

func (b *backEnd) as(token string) harness.Caller { return harness.Caller{URL: b.url, Token: token} }
func (b *backEnd) asAnn() harness.Caller          { return b.as(b.ann.SessionToken) }

// call takes further arguments as members of a JSON object, and waits for an index that is loading.
func call(tb testing.TB, caller harness.Caller, tool, class, query string, more ...string) (result harness.Result) {
	tb.Helper()
	quoted, err := json.Marshal(query)
	harness.Check(tb, err)
	members := append([]string{fmt.Sprintf(`"class_name": %q, "query": %s`, class, quoted)}, more...)
	harness.Eventually(tb, "the index to load", func() bool {
		result = caller.Call(tb, tool, "{"+strings.Join(members, ", ")+"}")
		return !result.IsError || !strings.Contains(result.Text, "still loading")
	})
	return result
}

type answer struct {
	Count      int
	TotalCount int `json:"total_count"`
	Results    []struct {
		ObjectID   string
		Score      float64
		Highlights []struct {
			Path  string
			Texts []struct{ Value, Type string }
		}
	}
	Suggestions []string
	Facets      json.RawMessage
	Incomplete  string
}

func decode(tb testing.TB, result harness.Result) (found answer) {
	tb.Helper()
	result.Decode(tb, &found)
	return found
}

func (a answer) ids() string {
	var ids []string
	for _, row := range a.Results {
		ids = append(ids, row.ObjectID)
	}
	return strings.Join(ids, " ")
}

// wantRows also fails on any secret.
func wantRows(tb testing.TB, result harness.Result, ids string) answer {
	tb.Helper()
	found := decode(tb, result)
	if found.ids() != ids || found.Count != len(found.Results) || found.Incomplete != "" ||
		strings.Contains(result.Text, secret) {
		tb.Errorf("want the rows %q, got %.1500s", ids, result.Text)
	}
	return found
}

func wantError(tb testing.TB, result harness.Result, code, words string) {
	tb.Helper()
	if !result.IsError || result.Code != code || !strings.Contains(result.Text, words) ||
		strings.Contains(result.Text, secret) {
		tb.Errorf("want error %s with %q, got %q: %.600s", code, words, result.Code, result.Text)
	}
}
