package writes

import (
	"strings"
	"testing"
)

func TestAWriterStaysInTheirTenant(t *testing.T) {
	w := sharedWorld(t)
	theirs := pointer("Task", "b1")
	refusals := []refusal{
		{"create_object", creating("Task", `{"org": "b"}`), "tenant", "yours: a."},
		{"create_object", creating("Task", `{"org": null}`), "tenant", ""},
		{"create_object", creating("Note", `{"team": "b"}`), "tenant", ""},
		{"update_object", updating("Task", "a1", `{"org": `+pointer("Org", "b")+`}`), "tenant", ""},
		{"update_object", updating("Task", "a1", `{"org": {"__op": "Delete"}}`), "tenant", ""},
		{"update_object", updating("Task", "a1", `{"org.objectId": "b"}`), "invalid_argument", ""},
		{"update_object", updating("Task", "a1", `{"meta.ref.objectId": "b1"}`), "security_blocked", ""},
		{"update_object", updating("Task", "a1", `{"meta.other": `+theirs+`}`), "invalid_argument", "not found"},
		{"update_object", updating("Task", "b1", `{"org": "a"}`), "parse_error", "not found"},
		{"update_object", updating("Task", "b1", `{"title": "x"}`), "parse_error", "not found"},
		{"delete_object", row("Task", "b1"), "parse_error", "not found"},
		{"call_method", calling("finish", "b1", `{}`), "parse_error", "not found"},
		{"call_method", calling("finish", "a1", `{"next": "b1"}`), "invalid_argument", "not found"},
		{"call_method", calling("ping", "", `{"any": [`+theirs+`]}`), "invalid_argument", "not found"},
	}
	for _, data := range []string{
		`{"parent": "b1"}`,
		`{"parent": "a1", "tags": [[` + theirs + `]]}`,
		`{"tags": [{"_type": "Pointer", "class": "Task", "id": "b1"}]}`,
		`{"tags": [{"__type": "Object", "className": "Task", "objectId": "b1"}]}`,
		`{"meta": {"deep": {"er": ` + theirs + `}}}`,
		`{"links": {"__op": "AddRelation", "objects": ["a1", "b1"]}}`,
		`{"links": {"__op": "Batch", "ops": [{"__op": "AddRelation", "objects": [` + theirs + `]}]}}`,
	} {
		refusals = append(refusals,
			refusal{"create_object", creating("Task", data), "invalid_argument", "not found"},
			refusal{"update_object", updating("Task", "a1", data), "invalid_argument", "not found"})
	}
	refusals = append(refusals, refusal{
		"create_object", creating("Task", `{"tags": {"__op": "Add", "objects": [`+theirs+`]}}`), "invalid_argument",
		"not found",
	})

	for _, token := range []string{w.ann.SessionToken, token("tenant")} {
		caller := as(t, token)
		w.wantRefused(t, caller, refusals...)
		for _, r := range refusals {
			if !strings.Contains(r.args, "b1") {
				continue
			}
			other := caller.Call(t, r.tool, r.args)
			missing := caller.Call(t, r.tool, strings.ReplaceAll(r.args, "b1", "zz"))
			if strings.ReplaceAll(other.Text, "b1", "zz") != missing.Text || other.Code != missing.Code {
				t.Errorf("%s tells another tenant's row from a missing one: %q and %q",
					r.args, other.Text, missing.Text)
			}
		}
	}
}

func TestACallerWithSeveralTenantsNamesOne(t *testing.T) {
	w := sharedWorld(t)
	for _, token := range []string{w.mia.SessionToken, token("root")} {
		caller := as(t, token)
		id := succeed(t, caller, "create_object", creating("Note", `{"team": "b"}`)).Get("object_id").Str
		wantJSON(t, w.stored(t, "/classes/Note/"+id).Get("team"), `"b"`)
		w.wantRefused(t, caller,
			refusal{"create_object", creating("Note", `{}`), "tenant", "Set team"},
			refusal{"update_object", updating("Task", "a1", `{"org": null}`), "tenant", ""},
		)
	}
	w.wantRefused(t, as(t, w.mia.SessionToken),
		refusal{"update_object", updating("Task", "a1", `{"org": "b"}`), "tenant", "cannot be moved"})
	w.wantRefused(t, as(t, ""), refusal{"create_object", creating("Task", `{"org": "a"}`), "tenant", "belong to none"})
}
