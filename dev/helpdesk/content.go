package helpdesk

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const day = 24 * time.Hour

// MisfiledTicket is the id of a globex ticket whose ACL is public by mistake.
// Parse Server shows it to acme's users; only the tenant scope keeps it from their models.
const MisfiledTicket = "globex-misfiled"

// generator makes the rows of each class from a fixed seed.
type generator struct {
	rand  *rand.Rand
	today time.Time
	rows  map[string][]stack.Object
}

func (d *Desk) content(today time.Time) map[string][]stack.Object {
	g := generator{rand: rand.New(rand.NewPCG(1, 2)), today: today, rows: map[string][]stack.Object{}}
	g.company(&d.Acme, "Acme Sample Co", "business", 72)
	g.company(&d.Globex, "Globex Sample Ltd", "starter", 45)
	g.ticket(&d.Globex, MisfiledTicket, today.Add(-2*day))["ACL"] = stack.ReadableBy("*")
	g.articles(&d.Acme)
	g.articles(&d.Globex)
	return g.rows
}

// articles have no ACL, so only the tenant scope keeps one company's from the other's models.
func (g *generator) articles(t *Tenant) {
	for i, topic := range append(slices.Clone(topics), ownTopics[t.Slug]) {
		g.add("Article", t.Slug+"-article-"+topic.tag, g.today.Add(-time.Duration(60+i)*day), stack.Object{
			"title": topic.title,
			"body":  topic.article,
			"topic": topic.tag,
			"views": 40 + g.rand.IntN(900),
			"org":   t.org(),
		})
	}
}

func (g *generator) add(class, id string, created time.Time, row stack.Object) {
	row["objectId"], row["createdAt"], row["updatedAt"] = id, stack.Date(created), stack.Date(created)
	g.rows[class] = append(g.rows[class], row)
}

func (g *generator) company(t *Tenant, name, plan string, tickets int) {
	start, everyone := g.today.Add(-70*day), stack.ReadableBy("role:"+t.orgRole())
	g.add("Org", t.Slug, start,
		stack.Object{"name": name, "slug": t.Slug, "plan": plan, "seats": tickets * 2, "ACL": everyone})
	for month := range 3 {
		id := fmt.Sprintf("%s-payment-%d", t.Slug, month+1)
		g.add("Payment", id, start.Add(time.Duration(month)*30*day), stack.Object{
			"org":         t.org(),
			"amountCents": tickets * 1800,
			"cardLast4":   "4242",
			"ACL":         stack.ReadableBy("role:" + t.staffRole()),
		})
	}
	for i := range tickets {
		created := start.Add(68*day/time.Duration(tickets)*time.Duration(i) + g.minutes(600)).Truncate(time.Minute)
		g.ticket(t, fmt.Sprintf("%s-%03d", t.Slug, i+1), created)
	}
	g.add("Ticket", t.Slug+"-notice", g.today.Add(-3*day), stack.Object{
		"subject": "Planned maintenance on Sunday", "body": "Exports will be paused from 02:00 to 03:00 UTC.",
		"status":    "open",
		"priority":  4,
		"tags":      []string{"notice"},
		"org":       t.org(),
		"requester": t.Staff.Pointer(),
		"ACL":       everyone,
	})
}

func (g *generator) ticket(t *Tenant, id string, created time.Time) stack.Object {
	topic, requester := topics[g.rand.IntN(len(topics))], t.Customers[g.rand.IntN(len(t.Customers))]
	problem := topic.problems[g.rand.IntN(len(topic.problems))]
	both := stack.Access{Read: true, Write: true}
	ticket := stack.Object{
		"subject": problem.subject, "body": problem.body, "tags": []string{topic.tag},
		"status": "open", "priority": 1 + g.rand.IntN(4), "churnRisk": float64(g.rand.IntN(100)) / 100,
		"org": t.org(), "requester": requester.Pointer(),
		"ACL": stack.ACL{requester.ID: both, "role:" + t.staffRole(): both},
	}
	g.add("Ticket", id, created, ticket)

	// The older a ticket is, the further it tends to have come.
	age := g.today.Sub(created)
	progress := int(age/day) + g.rand.IntN(50)
	if progress < 40 {
		return ticket
	}
	answered := created.Add(g.minutes(480))
	ticket["status"], ticket["assignee"], ticket["minutesSpent"] = "pending", t.Staff.Pointer(), 5+5*g.rand.IntN(18)
	ticket["internalNotes"] = topic.note
	g.comment(t, ticket, "reply", t.Staff, answered,
		fmt.Sprintf("Thanks for the report. The article %q has the steps to try.", topic.title))
	if progress < 55 {
		return ticket
	}
	closed := answered.Add(g.minutes(1440))
	ticket["status"], ticket["closedAt"], ticket["updatedAt"] = "closed", stack.Date(closed), stack.Date(closed)
	ticket["archived"] = age > 56*day
	g.comment(t, ticket, "thanks", requester, closed, "That solved it, thank you.")
	return ticket
}

func (g *generator) comment(
	t *Tenant, ticket stack.Object, kind string, author stack.User, created time.Time, body string,
) {
	readers := stack.ACL{}
	for subject := range ticket["ACL"].(stack.ACL) {
		readers[subject] = stack.Access{Read: true}
	}
	g.add("Comment", ticket.ID()+"-"+kind, created, stack.Object{
		"ticket": stack.Pointer("Ticket", ticket.ID()),
		"org":    t.org(),
		"author": author.Pointer(),
		"body":   body,
		"ACL":    readers,
	})
}

func (g *generator) minutes(most int) time.Duration {
	return time.Duration(1+g.rand.IntN(most)) * time.Minute
}

func (t *Tenant) org() stack.Object { return stack.Pointer("Org", t.Slug) }
