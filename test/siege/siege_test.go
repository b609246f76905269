package siege

import (
	"cmp"
	"context"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// wantOrdinaryService runs every errand over each version of HTTP.
func (s *server) wantOrdinaryService(tb testing.TB) {
	tb.Helper()
	for user := range 3 {
		c := s.ordinary(user)
		for _, e := range s.world.errands() {
			if err := e.run(tb.Context(), c); err != nil {
				tb.Errorf("an ordinary user's %s: %v", e.name, err)
			}
		}
	}
	harness.Check(tb, s.world.readAsApp(tb.Context()))
}

func TestOrdinaryUsersAreServedDuringEachFlood(t *testing.T) {
	w := sharedWorld(t)
	for _, f := range floods() {
		t.Run(f.name, func(t *testing.T) {
			s := w.serve(t, w.app, "")
			running := startFlood(t, f, s.prepareFlood(t, f))
			if f.hasArrived == nil {
				<-running.child.Exited
			} else {
				harness.Eventually(t, "the flood", func() bool { return f.hasArrived(s.metrics(t)) })
			}
			s.wantOrdinaryService(t)
			counted := running.stop(t)
			if f.hasArrived == nil && counted[f.outcomes[0]] == 0 {
				t.Errorf("no request ended as %s: %v", f.outcomes[0], counted)
			}
			harness.Eventually(t, "Caddy and MongoDB to be idle", func() bool { return len(s.remainingWork(t)) == 0 })

			refusals := s.metrics(t).refusals()
			if counted[refused]+counted[tooCostly] > 0 && len(refusals) == 0 {
				t.Errorf("no metric counts the refusals among %v", counted)
			}
			principal := cmp.Or(f.principal, `agent:\"stranger\":`)
			for limit := range refusals {
				if !strings.Contains(s.Log(), `"limit":"`+limit+`","principal":"`+principal) {
					t.Errorf("the log names nobody for %s", limit)
				}
			}
		})
	}
}

// An outage is what a flood of streams turns into lines of the log.
type outage struct {
	name string
	// start returns a server, and the link on which it depends.
	start func(testing.TB, *world) (*server, *harness.Link)
}

var outages = []outage{
	{"parse_server_down", func(tb testing.TB, w *world) (*server, *harness.Link) {
		link, url := harness.LinkTo(tb, w.app.URL)
		behind := *w.app.Parse
		behind.URL = url
		return w.serve(tb, &harness.App{Parse: &behind}, ""), link
	}},
	{"store_down", func(tb testing.TB, w *world) (*server, *harness.Link) {
		link, url := harness.LinkTo(tb, harness.NewValkey(tb, stack.ValkeyOptions{}).URL)
		return w.serve(tb, w.app, "store redis "+url), link
	}},
}

const (
	outageStreams = 200
	// maxOutageLines allows a first line and a count for each of several causes.
	maxOutageLines = 20
)

// logLinesOf has an outage strike open streams, and returns the errors that are logged until their
// repeats have been counted.
func logLinesOf(tb testing.TB, o outage) int {
	tb.Helper()
	w := sharedWorld(tb)
	s, link := o.start(tb, w)
	ctx, hangUp := context.WithCancel(tb.Context())
	defer hangUp()
	c := s.client(w.newAccounts(tb, 1)[0], overHTTP2)
	for range outageStreams {
		session, got := c.inSession(ctx)
		harness.Check(tb, got.problem(""))
		harness.Check(tb, session.listen(ctx).problem(""))
	}
	link.Set(harness.LinkDown)
	lines, repeats := 0, 0
	harness.Eventually(tb, "a count of every stream's failure", func() bool {
		lines, repeats = 0, 0
		for line := range strings.Lines(s.Log()) {
			if gjson.Get(line, "level").Str == "error" {
				lines++
				repeats += int(gjson.Get(line, "count").Int())
			}
		}
		return lines+repeats >= outageStreams
	})
	if lines > maxOutageLines {
		tb.Errorf("%d streams logged %d lines", outageStreams, lines)
	}
	return lines
}

func TestAnOutageIsLoggedByCauseAndNotByStream(t *testing.T) {
	for _, o := range outages {
		t.Run(o.name, func(t *testing.T) {
			t.Parallel()
			t.Logf("%d lines", logLinesOf(t, o))
		})
	}
}
