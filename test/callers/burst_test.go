package callers

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// The benchmark has 1,000, who on a busy machine could take longer than a queue lets them wait.
const burst = 300

func TestABurstOfNewUsersIsServed(t *testing.T) {
	w := sharedWorld(t)
	users := make([]stack.User, burst)
	for n := range users {
		users[n] = w.User(t, fmt.Sprintf("burst%d", n))
	}
	const read = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
		"params": {"name": "get_object", "arguments": {"class_name": "Deal", "object_id": "a"}}}`
	for route, options := range map[string]string{"rest": "", "direct": w.mongo() + "reads direct\n"} {
		url := harness.Serve(t, w.App, options+"agent user {\nauth parse_session\n}")
		var all errgroup.Group
		for _, user := range users {
			request := harness.Caller{URL: url, Token: user.SessionToken}.Request(t.Context(), t, http.MethodPost, read)
			all.Go(func() error {
				response, err := http.DefaultClient.Do(request)
				if err != nil {
					return err
				}
				defer response.Body.Close()
				body, err := io.ReadAll(response.Body)
				if err == nil && !strings.Contains(string(body), "acme") {
					return fmt.Errorf("%s: HTTP %d: %s", route, response.StatusCode, body)
				}
				return err
			})
		}
		harness.Check(t, all.Wait())
	}
}

func TestDirectReadsGoOnWhileParseServerIsDown(t *testing.T) {
	w := sharedWorld(t)
	var isDown atomic.Bool
	behind := w.Behind(t, func(*http.Request) bool { return !isDown.Load() })
	policy := security.Policy{
		Reads:   security.ReadsDirect,
		Classes: map[string]security.ClassPolicy{"Doc": {Reads: security.ReadsREST}},
	}
	counter := func(masterKey string) func(class string) string {
		config := agent.Config{MasterKey: masterKey, MongoURI: w.DatabaseURI, Policy: policy, CacheTTL: -time.Second}
		admitted, err := factoryOf(t, behind, config).Admit(t.Context(), agent.Caller{Scope: agent.MasterScope()})
		harness.Check(t, err)
		return func(class string) string {
			request := agent.Request{Tool: "count_objects", Arguments: fmt.Appendf(nil, `{"class_name": %q}`, class)}
			result, err := admitted.Execute(t.Context(), request)
			if err != nil {
				return string(security.AsError(err).Code)
			}
			return string(result)
		}
	}
	right, wrong := counter(w.MasterKey), counter("wrong")
	for _, step := range []struct {
		isDown      bool
		count       func(string) string
		class, want string
	}{
		{true, right, "Company", `"count":2`},
		{true, right, "Doc", "unavailable"},
		{false, right, "Company", `"count":2`},
		{true, right, "Company", `"count":2`},
		{false, wrong, "Company", "unavailable"},
		{false, wrong, "Doc", "unavailable"},
	} {
		isDown.Store(step.isDown)
		if got := step.count(step.class); !strings.Contains(got, step.want) {
			t.Errorf("%s, down %t: got %s, want %s", step.class, step.isDown, got, step.want)
		}
	}
}
