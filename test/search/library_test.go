package search

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const embedBody = `
	embed body {
		into embedding
		embedder words
	}
`

const libraryPolicy = `
	class Article {
		fields title body org topic rank card attachment
		large_fields attachment
		tenant_scope org
		canonical_filter ` + "`" + `{"archived": {"$ne": true}}` + "`" + `
		embed title body {
			into embedding
			embedder words
		}
		searchable {
			filter_fields topic org cost
		}
	}
	class Card {
		hidden
	}
	class Post {
		tenant_scope team
		canonical_filter ` + "`" + `{"archived": {"$ne": true}}` + "`" + embedBody + `
		searchable {
			filter_fields rank topic tags pinned due author
		}
	}
	class Memo {
		tenant_scope org` + embedBody + `
		searchable
	}
	class Draft {
		fields org
		tenant_scope org` + embedBody + `
		searchable
	}
	class Diary {
		tenant_scope org` + embedBody + `
		searchable {
			chunker sentences
		}
	}
	class Vault {
		tenant_scope org` + embedBody + `
		searchable
	}
	class Logbook {
		reads rest
		tenant_scope org` + embedBody + `
		searchable
	}
	class Notice {` + embedBody + `
		searchable
	}
`

// crowd is more rows than a search ever takes from an index at once.
const crowd = 400

var longBody = strings.Repeat("é123456789", 150)

func (b *backEnd) seedLibrary(tb testing.TB) {
	b.seedArticles(tb)
	b.seedPosts(tb)
	protected := stack.ReadOnly("*")
	owned := &stack.CLP{ReadUserFields: []string{"owner"}, Find: stack.Grant{}, Get: stack.Grant{}}
	protected.ProtectedFields = map[string][]string{"*": {"body"}, "userField:owner": {}}
	owner := stack.Fields{"owner": stack.PointerTo("_User"), "body": stack.String}
	b.app.CreateClass(tb, stack.Class{Name: "Memo", Fields: owner, CLP: protected},
		stack.Class{Name: "Diary", Fields: owner, CLP: owned},
		stack.Class{Name: "Vault", CLP: stack.ReadOnly("role:org_b")})
	for _, class := range []string{"Memo", "Draft", "Vault", "Logbook", "Notice"} {
		b.app.Create(tb, class, with(row("only", secret), "org", "a"))
		b.createIndex(tb, class, "cosine", "org")
	}
	b.app.Create(tb, "Diary",
		with(row("anns", "It rained. We stayed in. The end."), "org", "a", "owner", b.ann.Pointer()))
	b.multiply(tb, "Diary", with(row(secret, "dear diary"), "org", "a", "owner", b.both.Pointer()), crowd)
	b.createIndex(tb, "Diary", "cosine", "org")
}

// seedArticles gives ann four rows, behind crowds of nearer ones that each rule keeps from her.
func (b *backEnd) seedArticles(tb testing.TB) {
	b.app.Create(tb, "Card", stack.Object{"objectId": "k" + secret})
	article := func(id, body, topic string, more ...any) stack.Object {
		return with(with(row(id, body), "title", "About "+id, "org", "a", "topic", topic, "cost", 1), more...)
	}
	rows := []stack.Object{
		article("reset", "reset password by email", "account", "card", stack.Pointer("Card", "k"+secret), "attachment",
			"big", "note", secret),
		article("change", "change password in the settings page today", "account", "ACL", stack.ReadableBy(b.ann.ID)),
		article("refund", "refund invoice", "billing", "ACL", stack.ReadableBy("role:org_a")),
		article("long", longBody, "long"),
		article("blank", " \n", "blank", "org", "c"),
	}
	b.app.Create(tb, "Article", rows...)
	for rule, change := range map[string][]any{
		"tenant":   {"org", "b"},
		"acl":      {"ACL", stack.ReadableBy(b.bob.ID)},
		"archived": {"archived", true},
	} {
		b.multiply(tb, "Article", with(article(secret+rule, "reset password", "account", change...), "title", secret),
			crowd)
	}
	b.createIndex(tb, "Article", "cosine", "org", "topic", "cost")
}

// seedPosts draws rows with every kind of ACL and column, in teams that are pointers.
func (b *backEnd) seedPosts(tb testing.TB) {
	random := rand.New(rand.NewPCG(6, 6))
	readers := [][]string{{"*"}, {}, {b.ann.ID}, {b.bob.ID, b.both.ID}, {"role:org_a"}, {"role:org_b", b.ann.ID}}
	var rows []stack.Object
	for i := range 600 {
		vector := make([]float64, len(vectorOf("")))
		for j := range vector {
			vector[j] = random.NormFloat64()
		}
		// JavaScript stores this as an integer.
		vector[0] = float64(random.IntN(3))
		post := stack.Object{
			"objectId": fmt.Sprint("p", i), "body": "post", "embedding": vector,
			"team": stack.Pointer("Team", []string{"a", "b", "c"}[random.IntN(3)]),
			"rank": random.IntN(200), "archived": random.IntN(5) == 0, "pinned": random.IntN(2) == 0,
			"tags":   []int{random.IntN(9), random.IntN(9)},
			"due":    stack.Date(time.Date(2025, time.August, 1+random.IntN(30), 0, 0, 0, 0, time.UTC)),
			"author": stack.Pointer("Author", fmt.Sprint("u", random.IntN(9))),
		}
		if n := random.IntN(len(readers) + 2); n < len(readers) {
			post["ACL"] = stack.ReadableBy(readers[n]...)
		}
		if n := random.IntN(4); n > 0 {
			post["topic"] = fmt.Sprint("t", n)
		}
		rows = append(rows, post)
	}
	b.app.Create(tb, "Post", rows...)
	b.createIndex(tb, "Post", "cosine", "_p_team", "rank", "topic", "tags", "pinned", "due", "_p_author")
}
