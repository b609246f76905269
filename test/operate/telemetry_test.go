package operate

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestACallIsALogLineAnEventASpanAndMetrics(t *testing.T) {
	app := sharedApp(t)
	app.Create(t, "Counted", stack.Object{"org": "acme", "status": "open"})
	caddy := start(t, "{\n"+subscribed+"}\n"+harness.Site("tracing", handler(app, `
		name desk
		cost_per_million_tokens 3
		agent analyst {
			auth token `+adminToken+`
			scope master
			tenant acme
			except_classes Payment
			filter Counted {"status":"open"}
		}
		class Counted {
			tenant_scope org
		}`)), printSpans...)
	c := as(caddy, adminToken).InSession(t)
	size := len(c.Call(t, "query_class", `{"class_name":"Counted","limit":5,"where":{}}`).Text)
	c.Call(t, "count_objects", `{"class_name":"Payment"}`).WantError(t, "access_denied")
	c.Call(t, "delete_class", nil).WantError(t, "access_denied")
	for i := range 3 {
		c.RPC(t, "tools/call", fmt.Sprintf(`{"name":"invented_%d"}`, i))
	}
	as(caddy, "wrong").RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
	as(caddy, "").RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)

	var traceID string
	for _, logger := range []string{eventsLog, "probe"} {
		event := logged(t, caddy, `"logger":"`+logger+`"`, toolCall, "query_class")
		wantIn(t, event.Raw, `"handler":"desk"`, `"args_keys":["class_name","limit"]`, `"auth_type":"master_key"`,
			`"using_master_key":true`,
			`"permissions":"readonly"`, `"agent_id":"analyst"`, `"principal":"agent:`, `"class_name":"Counted"`,
			`"tenant":"acme"`, `"success":true`,
			`"classes_except":["Payment"]`, `"filters":{"Counted":["status"]}`,
			`"correlation_id":"`+c.Header.Get("Mcp-Session-Id"),
			fmt.Sprintf(`"result_size":%d`, size), fmt.Sprintf(`"est_input_tokens":%d`, size/4))
		seconds := event.Get("duration").Float()
		if seconds <= 0 || seconds > 30 || math.Abs(event.Get("est_cost_usd").Float()-float64(size/4)*3e-6) > 1e-9 {
			t.Errorf("wrong duration or cost: %s", event.Raw)
		}
		logged(t, caddy, `"logger":"`+logger+`"`, `"success":false`, `"error_code":"access_denied"`,
			`"denial_kind":"class_filter"`)
		traceID = event.Get("traceID").Str
	}

	span := logged(t, caddy, `"Name":"tools/call query_class"`, `"TraceID":"`+traceID+`"`, `"parse_mcp.agent_id"`,
		`"Code":"Unset"`)
	logged(t, caddy, `"Name":"handler","SpanContext":{"TraceID":"`+traceID+`","SpanID":"`+span.Get("Parent.SpanID").Str)
	logged(t, caddy, `"Name":"tools/call count_objects"`, `"Code":"Error","Description":"access_denied"`)

	metrics := scrape(t, caddy)
	wantIn(t, metrics,
		`tool_calls_total{agent="analyst",handler="desk",outcome="ok",tool="query_class"} 1`,
		`tool_calls_total{agent="analyst",handler="desk",outcome="invalid_argument",tool=""} 3`,
		`tool_call_duration_seconds_count{handler="desk",tool="count_objects"} 1`,
		`refusals_total{agent="analyst",handler="desk",reason="class_filter",tool="count_objects"} 1`,
		`refusals_total{agent="analyst",handler="desk",reason="access_denied",tool="delete_class"} 1`,
		fmt.Sprintf(`result_tokens_total{agent="analyst",handler="desk",tool="query_class"} %d`, size/4),
		`auth_failures_total{handler="desk",reason="refused"} 1`)
	wantNotIn(t, metrics, "invented", "Counted", "acme")
}

func TestGaugesFollowStreamsAcrossAReload(t *testing.T) {
	app := sharedApp(t)
	app.CreateClass(t, stack.Class{Name: "Watched"})
	live := handler(app, "client_key "+app.ClientKey+"\nlive_query_url "+app.LiveQueryURL+"\n"+admin)
	// Unnamed handlers share their series.
	site := harness.Site(live, strings.Replace(live, "parse_mcp", "parse_mcp /other", 1))
	caddy := start(t, site)
	var streams []harness.Stream
	for _, path := range []string{"/mcp", "/other"} {
		c := harness.Caller{URL: caddy.URL + path, Token: adminToken}.InSession(t)
		streams = append(streams, c.Listen(t))
		c.RPC(t, "resources/subscribe", `{"uri":"parse://Watched/count"}`).Decode(t, new(struct{}))
	}
	await := func(n int) {
		harness.Eventually(t, fmt.Sprint(n, " streams and subscriptions"), func() bool {
			return missing(scrape(t, caddy), []string{
				fmt.Sprintf("streams{handler=\"default\"} %d\n", n),
				fmt.Sprintf("subscriptions{handler=\"default\"} %d\n", n),
			}) == ""
		})
	}
	await(2)
	harness.Check(t, caddy.Reload(t.Context(), site))
	await(2)
	streams[0].Drop()
	await(1)
}

func TestACallThatOutlivesAReloadIsStillRecorded(t *testing.T) {
	app := sharedApp(t)
	app.CreateClass(t, stack.Class{Name: "Approved", Fields: stack.Fields{"n": stack.Number}})
	site := "{\n" + subscribed + "}\n" +
		harness.Site(handler(app, "allow write_tools raw_crud\nrequire_approval write\n"+admin))
	caddy := start(t, site)
	session := approving(t, caddy, adminToken, func() {
		if err := caddy.Reload(t.Context(), site); err != nil {
			t.Error(err)
		}
	})
	harness.CallTool(t, session, "create_object", `{"class_name":"Approved","data":{"n":1}}`).Decode(t, new(struct{}))

	for _, logger := range []string{eventsLog, "probe"} {
		logged(t, caddy, `"logger":"`+logger+`"`, "parse.agent.approval", `"outcome":"approve"`,
			`"effective_permission":"write"`, `"timeout":300`)
		logged(t, caddy, `"logger":"`+logger+`"`, toolCall, `"tool":"create_object"`)
	}
	wantIn(t, scrape(t, caddy),
		`approvals_total{agent="admin",handler="default",outcome="approve",tool="create_object"} 1`,
		`outcome="ok",tool="create_object"} 1`)
	wantNotIn(t, caddy.Log(), "event handling stopped")
}

func TestEventsCanLeaveTheLogAndKeepWarningsAndMetrics(t *testing.T) {
	caddy := start(t, "{\nlog {\nexclude "+eventsLog+"\n}\n}\n"+harness.Site(handler(sharedApp(t), admin)))
	as(caddy, adminToken).Call(t, "whoami", nil)
	wantIn(t, scrape(t, caddy), `outcome="ok",tool="whoami"} 1`)
	logged(t, caddy, "has master scope")
	wantNotIn(t, caddy.Log(), toolCall)
}
