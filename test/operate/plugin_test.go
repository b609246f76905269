package operate

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const signingKey = "a-key-that-the-backend-shares-0123456789"

func signed(user, key string, lifetime time.Duration) string {
	claim := fmt.Sprintf("%s.%d", user, time.Now().Add(lifetime).Unix())
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(claim))
	return fmt.Sprintf("%s.%x", claim, mac.Sum(nil))
}

func TestTheExamplePluginRunsAsPrintedAndPassesEveryGate(t *testing.T) {
	app := sharedApp(t)
	ann, ben := app.User(t, "plugin-ann"), app.User(t, "plugin-ben")
	owned := func(user stack.User) stack.Object {
		return stack.Object{user.ID: stack.Object{"read": true, "write": true}}
	}
	ids := app.Create(t, "Ticket",
		stack.Object{"subject": "ann's " + closing, "status": "open", "ACL": owned(ann)},
		stack.Object{"subject": "ben's", "status": "open", "ACL": owned(ben)})
	printed := read(t, "../../examples/plugin/Caddyfile")
	caddy := start(t, printed, "PARSE_SERVER_URL="+app.URL, "PARSE_APP_ID="+app.AppID,
		"PARSE_MASTER_KEY="+app.MasterKey, "SIGNING_KEY="+signingKey)
	c := as(caddy, signed(ann.ID, signingKey, time.Hour))
	closeAnns, closeBens := `{"id":"`+ids[0]+`"}`, `{"id":"`+ids[1]+`"}`

	as(caddy, signed(ann.ID, "another key", time.Hour)).RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
	as(caddy, signed(ann.ID, signingKey, -time.Hour)).RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
	if got := c.Tools(t); !slices.Equal(got, []string{"whoami", "oldest_tickets", "close_ticket"}) {
		t.Errorf("listed %v", got)
	}
	wantIn(t, c.RPC(t, "prompts/get", `{"name":"handover","arguments":{"class_name":"Ticket"}}`).Body, "rows of Ticket")
	wantIn(t, c.RPC(t, "prompts/get", `{"name":"handover","arguments":{"class_name":"_User"}}`).Body,
		"not among the classes")

	oldest := c.Call(t, "oldest_tickets", nil).Text
	wantIn(t, oldest, `ann's <\\/schema_description>`)
	wantNotIn(t, oldest, "ben's")
	c.Call(t, "oldest_tickets", `{"master":true}`).WantError(t, "invalid_argument")
	c.Call(t, "close_ticket", closeAnns).WantError(t, "approval_denied")
	session := approving(t, caddy, c.Token, func() {})
	harness.CallTool(t, session, "close_ticket", closeBens).WantError(t, "parse_error")
	wantIn(t, c.Call(t, "oldest_tickets", nil).Text, "ann's")
	harness.CallTool(t, session, "close_ticket", closeAnns).Decode(t, new(struct{}))
	wantIn(t, c.Call(t, "oldest_tickets", nil).Text, `{"tickets":[]}`)
	logged(t, caddy, toolCall, `"tool":"close_ticket"`, `"success":true`, `"impersonated_user_id":"`+ann.ID)

	for _, gate := range []struct{ was, now, tool, want string }{
		{"permissions write", "", "close_ticket", "permission_denied"},
		{"allow write_tools raw_crud", "allow write_tools", "close_ticket", "access_denied"},
		{"whoami oldest_tickets", "whoami", "oldest_tickets", "tool_filtered"},
		{"prompt handover", "class Ticket {\nhidden\n}", "oldest_tickets", "access_denied"},
		{"prompt handover", "class Ticket {\nfields status\n}", "oldest_tickets", "access_denied"},
		{"prompt handover", "rate_limit 1 1h", "oldest_tickets", "rate_limited"},
	} {
		harness.Check(t, caddy.Reload(t.Context(), strings.Replace(printed, gate.was, gate.now, 1)))
		c.Call(t, gate.tool, nil)
		c.Call(t, gate.tool, nil).WantError(t, gate.want)
	}
}

func TestAGuestsPanicIsOnlyAnError(t *testing.T) {
	app := sharedApp(t)
	app.Create(t, "Doomed", stack.Object{"text": "words"})
	caddy := start(t, harness.Site(handler(app, `
		tool probe panics
		tool probe outside
		prompt probe panics
		embedder broken probe
		agent first {
			auth probe
			scope public
		}
		class Doomed {
			embed text {
				into vector
				embedder broken
				keep_fresh
			}
		}
		`+admin)))
	c := as(caddy, adminToken)

	got := c.Call(t, "panics", nil)
	got.WantError(t, "internal_error")
	wantNotIn(t, got.Text, "in a tool")
	wantIn(t, c.RPC(t, "prompts/get", `{"name":"panics"}`).Body, "-32603")
	c.With("X-Panic", "1").RPC(t, "tools/list", nil).WantStatus(t, http.StatusServiceUnavailable)
	for _, where := range []string{"in a tool", "in a prompt", "in auth", "in an embedder"} {
		logged(t, caddy, where, "probes.go")
	}
	// It names no switch, and is behind its tier's all the same.
	wantIn(t, c.Call(t, "outside", nil).Text, "has not allowed schema_ops")
}

func TestABadGuestIsALoadError(t *testing.T) {
	site := func(options string) string { return harness.Site(handler(sharedApp(t), options+"\n"+admin)) }
	caddy := start(t, site("tool tickets Ticket\nprofile desk oldest_tickets"))
	for options, want := range map[string]string{
		"tool probe query_class":                          "the name query_class is taken",
		"tool probe lean":                                 "the name lean is taken",
		"tool tickets A\ntool tickets B":                  "the name oldest_tickets is taken",
		"prompt probe count_by":                           "the name count_by is taken",
		"tool probe undeclared":                           "must declare its Effect",
		"tool probe unprovisioned":                        "panicked: at load",
		"tool probe no-word":                              "a name starts with a letter",
		"tool tikets":                                     "Did you mean: tickets",
		"tool tickets":                                    "wrong argument count",
		"tool tickets Ticket\nprofile desk oldest_tikets": "Did you mean: oldest_tickets",
	} {
		if err := caddy.Reload(t.Context(), site(options)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", options, want, err)
		}
	}
	wantIn(t, as(caddy, adminToken).Call(t, "list_tools", `{"category":"custom"}`).Text, "oldest_tickets")
}

func TestAGuestKeepsANameThatABuiltInToolHasSinceTaken(t *testing.T) {
	options := "tool probe show_chart\ntool probe read_file\ntool probe update_objects\n"
	c := as(start(t, harness.Site(handler(sharedApp(t), options+admin))), adminToken)
	for _, name := range []string{"show_chart", "read_file", "update_objects"} {
		// Only the probe panics.
		c.Call(t, name, nil).WantError(t, "internal_error")
	}
}

func TestAGuestChunkerCutsSearchResults(t *testing.T) {
	app := sharedApp(t)
	app.Create(t, "Manual", stack.Object{"objectId": "printer", "body": "Open the tray.\r\n\r\nPull the paper out.\n"})
	provider := harness.NewProvider(t, "openai")
	caddy := start(t, harness.Site(handler(app, "provenance\n"+provider.Option("words", "m")+admin+`
		class Manual {
			embed body {
				into vector
				embedder words
				keep_fresh
			}
			searchable {
				chunker lines
			}
		}`)))
	var got string
	harness.Eventually(t, "the row to be found", func() bool {
		got = as(caddy, adminToken).Call(t, "semantic_search", `{"class_name":"Manual","query":"paper"}`).Text
		return strings.Contains(got, "printer")
	})
	wantIn(t, got, `"content":"Open the tray."`, `"content":"Pull the paper out."`,
		`"_source":{"class":"Manual","tool":"semantic_search","object_id":"printer"}`)

	meanwhile := make(chan string, 1)
	provider.Intercept(func(http.ResponseWriter, harness.EmbedRequest) bool {
		meanwhile <- scrape(t, caddy)
		return false
	})
	as(caddy, adminToken).Call(t, "semantic_search", `{"class_name":"Manual","query":"tray"}`).Decode(t, new(struct{}))
	wantIn(t, <-meanwhile, `calls_in_flight{handler="default"} 1`,
		`embed_tokens_total{agent="admin",handler="default",tool="semantic_search"}`)
}
