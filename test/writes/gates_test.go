package writes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestEverySwitchAndTier(t *testing.T) {
	w := sharedWorld(t)
	switches := []string{"write_tools", "raw_crud", "schema_ops", "raw_schema"}
	var handlers []string
	for _, closed := range switches {
		allow := strings.Replace(allSwitches, " "+closed, "", 1)
		handlers = append(handlers,
			strings.Replace(harness.Handler(w.App, allow+agents+classes), "parse_mcp", "parse_mcp /"+closed, 1))
	}
	site := harness.StartCaddy(t, harness.Site(handlers...)).URL

	// Each call is at fault in its arguments, so that one which passes the gates changes nothing.
	for _, op := range []struct{ tool, args, needs, lowest string }{
		{"create_object", creating("Open", `{"text": 1}`), "write_tools raw_crud", "writer"},
		{"update_object", updating("Task", "a1", `{}`), "write_tools raw_crud", "writer"},
		{"delete_object", row("Task", strings.Repeat("a", 1025)), "write_tools raw_crud", "root"},
		{"create_class", `{"class_name": "Task"}`, "schema_ops raw_schema", "root"},
		{"delete_class", `{"class_name": "Task"}`, "schema_ops raw_schema", "root"},
		{"call_method", calling("huge", "a1", `{}`), "", "reader"},
		{"call_method", calling("ping", "a1", `{"dry_run": true}`), "write_tools", "writer"},
		{"call_method", calling("purge", "a1", `{"dry_run": true}`), "schema_ops", "root"},
	} {
		check := func(caller harness.Caller, refused bool, code string) {
			if !refused {
				code = "invalid_argument"
			}
			listed := slices.Contains(caller.Tools(t), op.tool)
			got := caller.Call(t, op.tool, op.args)
			if got.Code != code || listed != (!refused || op.tool == "call_method") {
				t.Errorf("%s %s by %.6s at %s: listed %t, got %s (%s), want %s",
					op.tool, op.args, caller.Token, caller.URL, listed, got.Code, got.Text, code)
			}
		}
		for _, closed := range switches {
			check(harness.Caller{URL: site + "/" + closed, Token: token("root")}, strings.Contains(op.needs, closed),
				"access_denied")
		}
		ladder := []string{"reader", "writer", "root"}
		for i, name := range ladder {
			check(as(t, token(name)), i < slices.Index(ladder, op.lowest), "permission_denied")
		}
	}
	w.wantRefused(t, harness.Caller{URL: site + "/write_tools", Token: token("root")},
		refusal{"update_object", updating("Task", "a1", `{"title": "x"}`), "access_denied", "write_tools"},
		refusal{"call_method", calling("ping", "", `{}`), "access_denied", "write_tools"})
	w.wantRefused(t, as(t, token("writer")),
		refusal{"delete_object", row("Task", "a1"), "permission_denied", "admin"},
		refusal{"call_method", calling("purge", "", `{}`), "permission_denied", "admin"})
}

func TestClassesComeAndGoAtOnce(t *testing.T) {
	w, root := sharedWorld(t), as(t, token("root"))
	wantJSON(t, succeed(t, root, "create_class", `{"class_name": "Fresh", "fields": {
		"name": "string", "n": {"type": "Number", "required": true, "defaultValue": 0},
		"by": {"type": "Pointer", "targetClass": "User"}}}`),
		`{"class_name": "Fresh", "created": true}`)
	wantJSON(t, w.stored(t, "/schemas/Fresh").Get("fields.{name,n,by}"),
		`{"name": {"type": "String"}, "n": {"type": "Number", "required": true, "defaultValue": 0},
		"by": {"type": "Pointer", "targetClass": "_User"}}`)
	id := succeed(t, root, "create_object", creating("Fresh", `{"name": "x"}`)).Get("object_id").Str

	with := func(fields string) string { return `{"class_name": "Other", "fields": ` + fields + `}` }
	w.wantRefused(t, root,
		refusal{"delete_class", `{"class_name": "Fresh"}`, "invalid_argument", "empty class"},
		refusal{"delete_class", `{"class_name": "_Role"}`, "access_denied", "Parse's own"},
		refusal{"delete_class", `{"class_name": "Card"}`, "hidden_class", ""},
		refusal{"create_class", `{"class_name": "Unborn"}`, "hidden_class", ""},
		refusal{"create_class", `{"class_name": "_Mine"}`, "hidden_class", ""},
		refusal{"create_class", `{"class_name": "User"}`, "invalid_argument", "exists"},
		refusal{"create_class", `{"class_name": "a/b"}`, "invalid_argument", "not a class name"},
		refusal{"create_class", with(`{"a": "Text"}`), "invalid_argument", "one of"},
		refusal{"create_class", with(`{"a": "Pointer"}`), "invalid_argument", "targetClass"},
		refusal{"create_class", with(`{"a": {"type": "String", "unique": true}}`), "invalid_argument", "defaultValue"},
		refusal{"create_class", with(`{"a": {"type": "Pointer", "targetClass": "Card"}}`), "hidden_class", ""},
		refusal{
			"create_class", with(`{"a": {"type": "Pointer", "targetClass": "Task", "defaultValue": "b1"}}`),
			"invalid_argument", "default",
		},
		refusal{
			"create_class", with(`{"a": {"type": "File", "defaultValue": "a.txt"}}`), "invalid_argument", "default",
		},
		refusal{"create_class", with(`{"sessionToken": "String"}`), "security_blocked", ""},
	)
	w.wantRefused(t, as(t, token("tenant")), refusal{"delete_class", `{"class_name": "Note"}`, "tenant", "all tenants"})
	w.wantRefused(t, as(t, w.ann.SessionToken),
		refusal{"create_class", `{"class_name": "Other"}`, "permission_denied", "master"})

	succeed(t, root, "delete_object", row("Fresh", id))
	wantJSON(t, succeed(t, root, "delete_class", `{"class_name": "Fresh"}`), `{"class_name": "Fresh", "deleted": true}`)
	root.Call(t, "get_schema", `{"class_name": "Fresh"}`).WantError(t, "invalid_argument")
	if strings.Contains(w.stored(t, "/schemas").Raw, "Fresh") {
		t.Error("the class is still there")
	}
}

func TestALostReplyIsNotRetried(t *testing.T) {
	w := sharedWorld(t)
	target, err := url.Parse(w.URL)
	harness.Check(t, err)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	var writes atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		// The probe for triggers is a POST.
		if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/batch") {
			forward.ServeHTTP(out, r)
			return
		}
		// The connection has just carried a read, which is when Go is readiest to repeat a request.
		writes.Add(1)
		forward.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}))
	defer proxy.Close()
	behind := *w.Parse
	behind.URL = proxy.URL + target.Path
	caller := harness.Caller{
		URL: harness.Serve(t, &harness.App{Parse: &behind}, allSwitches+agents+classes), Token: token("tenant"),
	}

	id, doomed := w.task(t, "a", stack.Object{"points": 10}), w.task(t, "a", stack.Object{"title": "doomed"})
	for _, c := range []struct {
		tool, args, class, where string
		rows                     int64
	}{
		{
			"update_object", updating("Task", id, `{"points": {"__op": "Increment", "amount": 1}}`), "Task",
			fmt.Sprintf(`{"objectId": %q, "points": 11}`, id), 1,
		},
		{"create_object", creating("Task", `{"title": "lost", "parent": "a1"}`), "Task", `{"title": "lost"}`, 1},
		{"delete_object", row("Task", doomed), "Task", `{"title": "doomed"}`, 0},
		{"call_method", calling("finish", id, `{}`), "Call", fmt.Sprintf(`{"params.objectId": %q}`, id), 1},
	} {
		got := caller.Call(t, c.tool, c.args)
		rows := w.stored(t, "/classes/"+c.class+"?where="+url.QueryEscape(c.where)).Get("results.#").Int()
		sent := writes.Swap(0)
		if !got.IsError || !strings.Contains(got.Text, "outcome is unknown") || sent != 1 || rows != c.rows {
			t.Errorf("%s was sent %d times, left %d rows, and gave: %s", c.tool, sent, rows, got.Text)
		}
	}
}
