package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A check is one thing that a tenant does, whose right outcome is known.
type check struct {
	name string
	// timeout is that of its tool.
	timeout time.Duration
	run     func(context.Context, *tenant, harness.Caller) error
}

// A wrongAnswer was reported as a success.
type wrongAnswer struct{ got, want string }

func (w *wrongAnswer) Error() string { return fmt.Sprintf("got %s, want %s", w.got, w.want) }

var errIncomplete = errors.New("the result says that it is incomplete")

// A question is a read, and how to state its answer as a set of lines.
type question struct {
	tool    string
	timeout time.Duration
	// args follows the class name.
	args func(*tenant) string
	// path picks a list from the result, or one value.
	path string
	want func(*tenant) []string
}

func fixed(args string) func(*tenant) string { return func(*tenant) string { return args } }

var questions = []question{
	{"count_objects", 20 * time.Second, fixed(""), "count", func(n *tenant) []string {
		return []string{fmt.Sprint(len(n.rows))}
	}},
	{
		"query_class", 30 * time.Second, fixed(""), "results.#.[objectId,title,amount]",
		func(n *tenant) []string { return lines(n.rows) },
	},
	{
		"get_object", 10 * time.Second, func(n *tenant) string { return fmt.Sprintf(`,"object_id":%q`, n.rows[3].id) },
		"[object.[objectId,title,amount]]", func(n *tenant) []string { return lines(n.rows[3:4]) },
	},
	{
		"group_by", 45 * time.Second, fixed(`,"field":"band","operation":"sum","value_field":"amount"`),
		"groups.#.[key,value]", sums,
	},
}

var (
	pipeline = question{
		"aggregate", 60 * time.Second,
		fixed(`,"pipeline":[` +
			`{"$lookup":{"from":"Direct","localField":"objectId","foreignField":"objectId","as":"twin"}},` +
			`{"$unwind":"$twin"},` +
			`{"$group":{"_id":"$band","sum":{"$sum":"$twin.amount"}}},` +
			`{"$project":{"_id":0,"band":"$_id","sum":1}}]`),
		"results.#.[band,sum]", sums,
	}
	// Each query is new, so that it reaches the embedder. A band has fewer than k rows.
	search = question{
		"semantic_search", 30 * time.Second,
		func(n *tenant) string {
			return fmt.Sprintf(`,"query":"row %s","k":20,"filter":{"band":%q}`, rand.Text(), n.rows[0].band)
		},
		"chunks.#.content",
		func(n *tenant) (titles []string) {
			for _, r := range n.rows {
				if r.band == n.rows[0].band {
					titles = append(titles, strconv.Quote(r.title))
				}
			}
			return titles
		},
	}
)

func lines(rows []row) (lines []string) {
	for _, r := range rows {
		lines = append(lines, fmt.Sprintf("[%q,%q,%d]", r.id, r.title, r.amount))
	}
	return lines
}

func sums(n *tenant) (lines []string) {
	bands := map[string]int{}
	for _, r := range n.rows {
		bands[r.band] += r.amount
	}
	for band, sum := range bands {
		lines = append(lines, fmt.Sprintf("[%q,%d]", band, sum))
	}
	return lines
}

func (q question) about(class string) check {
	return check{q.tool + " " + class, q.timeout, func(ctx context.Context, n *tenant, caller harness.Caller) error {
		body := callBody(q.tool, fmt.Sprintf(`{"class_name":%q%s}`, class, q.args(n)), "")
		text, err := textOf(send(ctx, caller, http.MethodPost, body, nil))
		if err != nil {
			return err
		}
		var got []string
		for _, line := range gjson.Get(text, q.path).Array() {
			got = append(got, line.Raw)
		}
		switch want := q.want(n); {
		case strings.Contains(text, hiddenMark):
			return &wrongAnswer{text, "nothing " + hiddenMark}
		case slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))):
			return nil
		case gjson.Get(text, "incomplete").Exists():
			return errIncomplete
		default:
			return &wrongAnswer{text, fmt.Sprint(want)}
		}
	}}
}

// subscribing picks a class that no stream watches, so that LiveQuery has to be asked.
func subscribing(ctx context.Context, _ *tenant, caller harness.Caller) error {
	session, err := initialize(ctx, caller)
	if err != nil {
		return err
	}
	_, err = send(ctx, session, http.MethodPost, subscribeBody("parse://Entry/count"), nil)
	if err == nil {
		_, err = send(ctx, session, http.MethodDelete, "", nil)
	}
	return err
}

func subscribeBody(uri string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"resources/subscribe","params":{"uri":%q}}`, uri)
}

// allChecks records its writes in the ledger.
func allChecks(writes *ledger) []check {
	checks := []check{pipeline.about("Auto"), search.about("Auto"), {"subscribe", 10 * time.Second, subscribing}}
	for _, class := range readClasses {
		for _, q := range questions {
			checks = append(checks, q.about(class))
		}
	}
	const writeTimeout = 30 * time.Second
	for _, action := range []string{"accept", "decline"} {
		inSession := func(ctx context.Context, _ *tenant, caller harness.Caller) error {
			return writes.open().inSession(ctx, caller, action)
		}
		withoutSession := func(ctx context.Context, _ *tenant, caller harness.Caller) error {
			return writes.open().withoutSession(ctx, caller, action)
		}
		checks = append(checks,
			check{action + " in a session", writeTimeout, inSession},
			check{action + " with no session", writeTimeout, withoutSession})
	}
	return checks
}

// blamesTheFault reports whether an error tells the caller to try again. One that blames them or
// the data, such as 401 or "not found", is a wrong answer too.
func blamesTheFault(err error) bool {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status >= http.StatusBadGateway ||
			slices.Contains([]string{"unavailable", "timeout"}, gjson.Get(refused.body, "error.data.error_code").Str)
	}
	if failed, ok := errors.AsType[*toolError](err); ok {
		// A server that has just come back is slow, and the queries that pile up for it are rationed.
		isRationed := failed.Code == "rate_limited" && strings.Contains(err.Error(), "max_heavy_queries")
		return isRationed || slices.Contains([]string{"unavailable", "timeout", "approval_denied"}, failed.Code)
	}
	_, wrong := errors.AsType[*wrongAnswer](err)
	return !wrong
}
