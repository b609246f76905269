package writes

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

func calling(method, id, arguments string) string {
	return fmt.Sprintf(`{"class_name": "Task", "method_name": %q, "object_id": %q, "arguments": %s}`,
		method, id, arguments)
}

func TestAMethodRunsOnceAsTheCaller(t *testing.T) {
	w := sharedWorld(t)
	id := w.task(t, "a", stack.Object{})
	result := succeed(t, as(t, w.ann.SessionToken), "call_method",
		calling("finish", id, `{"times": "2", "at": "2025-08-01", "next": "a1", "dry_run": false}`))
	wantJSON(t, result.Get("{class_name,method,object_id,result.params.at}"),
		`{"class_name": "Task", "method": "finish", "object_id": "`+id+`", "at": "2025-08-01T00:00:00.000Z"}`)

	calls := w.stored(t, "/classes/Call?where="+url.QueryEscape(`{"params.objectId": "`+id+`"}`))
	wantJSON(t, calls.Get("results.#.{by,params}"), `[{"by": "`+w.ann.ID+`", "params": {
		"objectId": "`+id+`", "className": "Task", "times": 2,
		"at": {"__type": "Date", "iso": "2025-08-01T00:00:00.000Z"}, "next": `+pointer("Task", "a1")+`}}]`)

	wantJSON(t, succeed(t, as(t, token("writer")), "call_method", calling("ping", "", `{"any": [1]}`)),
		`{"class_name": "Task", "method": "ping", "object_id": null,
		"result": {"by": "master", "params": {"any": [1]}}}`)
}

func TestDryRunsChangeNothing(t *testing.T) {
	w := sharedWorld(t)
	ann, before := as(t, w.ann.SessionToken), w.everything(t)
	wantJSON(t,
		succeed(t, ann, "call_method", calling("finish", "a1", `{"dry_run": "true"}`)).Get("[dry_run,result.params]"),
		`[true, {"objectId": "a1", "className": "Task", "dry_run": true}]`)
	wantJSON(t,
		succeed(t, ann, "call_method",
			calling("ping", "", `{"dry_run": true, "n": 1}`)).Get("[dry_run,supports_real_dry_run,would_call]"),
		`[true, false, {"class": "Task", "method": "ping", "type": "class", "object_id": null, "args": {"n": 1}}]`)
	if w.everything(t) != before {
		t.Error("a dry run changed the app")
	}
}

func TestBadCallsRunNothing(t *testing.T) {
	const invalid, blocked = "invalid_argument", "security_blocked"
	w := sharedWorld(t)
	w.wantRefused(t, as(t, w.ann.SessionToken),
		refusal{"call_method", calling("record", "", `{}`), invalid, "no method"},
		refusal{"call_method", calling("finnish", "a1", `{}`), invalid, "Did you mean: finish"},
		refusal{"call_method", calling("finish", "", `{}`), invalid, "Give object_id"},
		refusal{"call_method", calling("finish", "unreadable", `{}`), "parse_error", "not found"},
		refusal{"call_method", calling("finish", "a1", `{"time": 1}`), invalid, "Did you mean: times"},
		refusal{"call_method", calling("finish", "a1", `{"times": 1.5}`), invalid, "whole number"},
		refusal{"call_method", calling("finish", "a1", `{"objectId": "b1"}`), blocked, "reserved"},
		refusal{"call_method", calling("ping", "", `{"_method": "GET"}`), blocked, "reserved"},
		refusal{"call_method", calling("ping", "", `{"q": {"$ne": 1}}`), blocked, "reserved"},
		refusal{"call_method", calling("ping", "", `{"dryRun": true}`), invalid, "dry_run"},
		refusal{"call_method", calling("ping", "", `{"dry_run": "yes"}`), invalid, "dry_run"},
		refusal{"call_method", calling("ping", "", `{"dry_run": true, "dry_run": false}`), invalid, "once"},
		refusal{"call_method", calling("fails", "", `{}`), "parse_error", "Not today."},
		refusal{"call_method", `{"class_name": "Frozen", "method_name": "thaw"}`, "clp_denied", "update"},
		refusal{"call_method", `{"class_name": "Card", "method_name": "any"}`, "hidden_class", ""},
	)
	w.wantRefused(t, as(t, token("narrow")),
		refusal{"call_method", calling("ping", "", `{}`), "tool_filtered", "Task.ping"})
}

func TestResultsAreShownUnderThePolicy(t *testing.T) {
	ann := as(t, sharedWorld(t).ann.SessionToken)
	// The function reads both tenants' rows with the master key.
	result := succeed(t, ann, "call_method", calling("everything", "", `{}`)).Get("result")
	wantJSON(t, result.Get("#.{title,cost,notes,card}"),
		`[{"title": "Ours", "card": {"className": "Card", "__redacted": true}}]`)

	huge := succeed(t, ann, "call_method", calling("huge", "", `{}`))
	if huge.Get("result").Raw != "null" || !strings.Contains(huge.Get("note").Str, "The method ran") {
		t.Errorf("got %.200s", huge.Raw)
	}
}

func TestSchemasListWhatTheCallerCanCall(t *testing.T) {
	for name, want := range map[string]string{
		"reader": `["everything", "huge", "fails"]`,
		"writer": `["finish", "ping", "everything", "huge", "fails"]`,
		"narrow": `["finish", "purge", "everything", "huge", "fails"]`,
	} {
		methods := succeed(t, as(t, token(name)), "get_schema", `{"class_name": "Task"}`).Get("agent_methods")
		wantJSON(t, methods.Get("#.name"), want)
		wantJSON(t, succeed(t, as(t, token(name)), "get_all_schemas", `{"names": "Task"}`).Get("custom.0.methods"),
			methods.Get("#").Raw)
	}
	finish := succeed(t, as(t, token("writer")), "get_schema", `{"class_name": "Task"}`).Get("agent_methods.0")
	wantJSON(t, finish.Get("[type,permission,supports_dry_run,parameters.times.type,parameters.next]"),
		`["instance", "write", true, "integer", {"type": "pointer:Task"}]`)
}
