package siege

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A flood is one way in which a few accounts could take the endpoint or the database.
type flood struct {
	name     string
	accounts int
	// prepare, if set, stores what the first account needs, and returns a row's id or a credential.
	prepare func(testing.TB, *server, stack.User) string
	// send runs in the flood's process.
	send func(context.Context, *flooder)
	// hasArrived says when a flood that lasts until it is stopped has reached the server. Others have none.
	hasArrived func(metrics) bool
	// outcomes are how its requests may end, apart from refused.
	outcomes []outcome
	// isVariant marks what another flood sends too, by another version of HTTP, route or timing.
	isVariant bool
	// principal is how the log's name for its sender begins, if that is no stranger's.
	principal string
}

func (f flood) allows(ended outcome) bool {
	return ended == refused || slices.Contains(f.outcomes, ended)
}

func floodNamed(name string) flood {
	all := floods()
	return all[slices.IndexFunc(all, func(f flood) bool { return f.name == name })]
}

func floods() []flood { return append(endpointFloods(), signInFloods()...) }

func endpointFloods() []flood {
	var all []flood
	for _, p := range []protocol{overHTTP1, overHTTP2, overHTTP3} {
		all = append(all, unreadReplies(p), stalledBodies(p))
	}
	all = append(all, manyStreams(), endedSessions(), abandonedBursts())
	return append(all, queryFloods()...)
}

// perConnection is how many requests share a connection, which is what HTTP/3 allows by default.
const perConnection = 100

// onManyConnections runs do for n requests at once, as one account.
func (f *flooder) onManyConnections(account, n int, p protocol, window int, do func(client, int)) {
	atOnce(n/perConnection, func(connection int) {
		c := f.client(account, p, window)
		atOnce(perConnection, func(i int) { do(c, connection*perConnection+i) })
	})
}

func unreadReplies(p protocol) flood {
	const requests, window = 1000, 1024
	neverRead := func(ctx context.Context, f *flooder) {
		f.onManyConnections(0, requests, p, window, func(c client, _ int) {
			body := rpcBody("tools/list", "{}")
			_, _ = c.start(ctx, http.MethodPost, strings.NewReader(body), len(body)) //nolint:bodyclose // never read
		})
		<-ctx.Done()
	}
	f := flood{name: "unread_replies_" + string(p), send: neverRead, hasArrived: refusedFor("max_call_memory")}
	f.isVariant = p != overHTTP2
	if p == overHTTP1 {
		// The system's buffers take such replies whole, so the handler has nothing to show.
		f.hasArrived = func(m metrics) bool { return m["go_goroutines"] > requests/2 }
	}
	return f
}

// A stall is the end of a body that never comes.
type stall struct{ over <-chan struct{} }

func (s stall) Read([]byte) (int, error) {
	<-s.over
	return 0, io.ErrUnexpectedEOF
}

func stalledBodies(p protocol) flood {
	const undeclared, nearlyWhole = 1000, 500
	almost := strings.Repeat(" ", megabyte-1)
	send := func(ctx context.Context, f *flooder) {
		f.onManyConnections(0, undeclared+nearlyWhole, p, 0, func(c client, i int) {
			sent, length := "{", -1
			if i%3 == 0 {
				sent, length = almost, megabyte
			}
			body := io.MultiReader(strings.NewReader(sent), stall{ctx.Done()})
			f.count(ctx, readAnswer(c.start(ctx, http.MethodPost, body, length)))
		})
	}
	return flood{
		name: "stalled_bodies_" + string(p), send: send, hasArrived: refusedFor("max_call_memory"),
		outcomes: []outcome{dropped, "HTTP 408 -32600"}, isVariant: p != overHTTP2,
	}
}

func refusedFor(limit string) func(metrics) bool {
	return func(m metrics) bool { return m.refusals()[limit] > 0 }
}

func manyStreams() flood {
	const accounts, most = 2, 5000
	send := func(ctx context.Context, f *flooder) {
		atOnce(accounts, func(account int) {
			c := f.client(account, overHTTP1, 0)
			for range most {
				session, got := c.inSession(ctx)
				if !f.count(ctx, got) || !f.count(ctx, session.listen(ctx)) {
					return
				}
			}
		})
	}
	return flood{
		name: "streams", accounts: accounts, send: send, hasArrived: refusedFor("max_streams"),
		outcomes: []outcome{served},
	}
}

func endedSessions() flood {
	const accounts = 10
	send := func(ctx context.Context, f *flooder) {
		atOnce(accounts, func(account int) {
			c := f.client(account, overHTTP1, 0)
			for ctx.Err() == nil {
				session, got := c.inSession(ctx)
				if f.count(ctx, got) {
					f.count(ctx, session.send(ctx, http.MethodDelete, ""))
				}
			}
		})
	}
	return flood{
		name: "ended_sessions", accounts: accounts, send: send, hasArrived: refusedFor("ended_sessions"),
		outcomes: []outcome{served},
	}
}

// abandonedBursts has one new account after another send a burst, and hang up on half of it.
func abandonedBursts() flood {
	const accounts, requests, patience = 6, 300, 10 * time.Millisecond
	send := func(ctx context.Context, f *flooder) {
		for account := range accounts {
			f.onManyConnections(account, requests, overHTTP2, 0, func(c client, i int) {
				c.send(ctx, http.MethodOptions, "") // connects, and has nobody looked up
				impatient, hangUp := context.WithTimeout(ctx, patience)
				defer hangUp()
				own := ctx
				if i%2 == 0 {
					own = impatient
				}
				f.count(own, c.rpc(own, "ping", "{}"))
			})
		}
	}
	return flood{
		name: "abandoned_bursts", accounts: accounts, send: send,
		outcomes: []outcome{served, dropped}, isVariant: true,
	}
}

// calling returns a flood of n equal calls at once. ROW in the arguments stands for the prepared row.
func calling(n int, tool string, arguments ...string) func(context.Context, *flooder) {
	return func(ctx context.Context, f *flooder) {
		session, got := f.client(0, overHTTP2, 0).inSession(ctx)
		if got.outcome() != served {
			f.count(ctx, got)
			return
		}
		atOnce(n, func(i int) {
			written := strings.Replace(arguments[i%len(arguments)], "ROW", f.RowID, 1)
			f.count(ctx, session.call(ctx, tool, written))
		})
	}
}

func aggregating(n int, stages string) func(context.Context, *flooder) {
	return calling(n, "aggregate", `{"class_name":"Ticket","pipeline":[`+stages+`]}`)
}

// doubled is an expression that doubles a text so many times.
func doubled(text string, times int) string {
	return fmt.Sprintf(`{"$reduce":{"input":{"$range":[0,%d]},"initialValue":"%s",`+
		`"in":{"$concat":["$$value","$$value"]}}}`, times, text)
}

func listOf(n int, member string) string {
	return "[" + strings.Join(slices.Repeat([]string{member}, n), ",") + "]"
}

func storing(class, text string) func(testing.TB, *server, stack.User) string {
	return func(tb testing.TB, s *server, owner stack.User) string {
		tb.Helper()
		return s.world.storePrivate(tb, owner, class, text)
	}
}

func queryFloods() []flood {
	const (
		oneRow    = `{"$limit":1},`
		threeWays = `{"$project":{"a":{"$range":[0,100]},"b":{"$range":[0,100]},"c":{"$range":[0,100]}}},` +
			`{"$unwind":"$a"},{"$unwind":"$b"},{"$unwind":"$c"},{"$group":{"_id":null,"n":{"$sum":"$c"}}}`
	)
	costly, cut := []outcome{tooCostly}, []outcome{served}
	controls := strings.Repeat("\x01", 3*megabyte)
	patterns := `{"$or":` + listOf(240, `{"text":{"$regex":"^(.|.)*\\d{3}"}}`) + `}`
	sentence := strings.Repeat("no digits here ", 4)
	return []flood{
		{
			name: "doubled_string", outcomes: costly,
			send: aggregating(8, oneRow+`{"$project":{"s":`+doubled(strings.Repeat(`\u0001`, 12), 20)+`}}`),
		},
		{
			name: "escaped_row", prepare: storing("Upload", controls), outcomes: cut,
			send: calling(8, "get_object", `{"class_name":"Upload","object_id":"ROW"}`),
		},
		{
			name: "escaped_row_rest", prepare: storing("Contract", controls), outcomes: cut, isVariant: true,
			send: calling(8, "query_class", `{"class_name":"Contract"}`),
		},
		{
			name: "ranges", outcomes: costly,
			send: aggregating(1, oneRow+`{"$project":{"n":{"$size":[`+listOf(40, `{"$range":[0,6000000]}`)+`]}}}`),
		},
		{
			name: "string_search", outcomes: costly,
			send: aggregating(1, oneRow+`{"$project":{"at":{"$indexOfBytes":[`+doubled("a", 22)+
				`,{"$concat":[`+doubled("a", 21)+`,"b"]}]}}}`),
		},
		{
			name: "unwinds", send: aggregating(59, threeWays), outcomes: costly,
			hasArrived: func(m metrics) bool { return len(m.refusals()) > 0 },
		},
		{
			name: "patterns", prepare: storing("Upload", sentence), outcomes: costly,
			send: calling(8, "count_objects", `{"class_name":"Upload","where":`+patterns+`}`),
		},
		{
			name: "patterns_rest", prepare: storing("Contract", sentence), outcomes: costly, isVariant: true,
			send: calling(8, "count_objects", `{"class_name":"Contract","where":`+patterns+`}`),
		},
		{
			name: "distinct_words", prepare: storeDistinctWords, outcomes: cut,
			send: calling(1, "atlas_text_search", `{"class_name":"Note","query":"a1"}`),
		},
		{
			name: "index_churn", prepare: churnBoard, outcomes: cut,
			send: calling(1, "atlas_text_search", `{"class_name":"Board","query":"draft"}`),
		},
		{
			name: "large_row", prepare: storing("Upload", strings.Repeat("word ", megabyte/5)), outcomes: cut,
			send: calling(1, "get_object", `{"class_name":"Upload","object_id":"ROW"}`),
		},
		{
			name: "large_export", prepare: storeEvents, outcomes: cut,
			send: calling(1, "export_data", fmt.Sprintf(`{"class_name":"Event","limit":%d}`, exportRows)),
		},
	}
}

func storeDistinctWords(tb testing.TB, s *server, owner stack.User) string {
	tb.Helper()
	for row := range 15 {
		s.world.storePrivate(tb, owner, "Note", distinctWords(row, megabyte))
	}
	harness.Eventually(tb, "the index to load", func() bool {
		got := s.ordinary(0).call(tb.Context(), "atlas_text_search", `{"class_name":"Note","query":"refund"}`)
		return got.outcome() != "unavailable"
	})
	return ""
}

// churnBoard replaces all the rows of a searched class, which never has more than its max_rows.
func churnBoard(tb testing.TB, s *server, owner stack.User) string {
	tb.Helper()
	draft := stack.Object{"text": "A draft", "ACL": stack.ReadableBy(owner.ID)}
	for range 2 {
		ids := s.world.app.Create(tb, "Board", slices.Repeat([]stack.Object{draft}, boardRows)...)
		searched := s.client(owner, overHTTP1).call(tb.Context(), "atlas_text_search",
			`{"class_name":"Board","query":"draft"}`)
		harness.Check(tb, searched.problem(""))
		for _, id := range ids {
			harness.Check(tb, s.world.app.Master().Delete(tb.Context(), "Board", id))
		}
	}
	return ""
}

var sharedEvents = harness.Shared(func(tb testing.TB) []string {
	event := stack.Object{"text": strings.Repeat("Something happened. ", 15)}
	return sharedWorld(tb).app.Create(tb, "Event", slices.Repeat([]stack.Object{event}, exportRows)...)
})

func storeEvents(tb testing.TB, _ *server, _ stack.User) string {
	tb.Helper()
	return sharedEvents(tb)[0]
}
