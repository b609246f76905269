package hints

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func TestTheSchemaSaysWhatListsAndObjectsHold(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, ann caller) {
		job := ann.schema(t, "Job")
		for field, want := range map[string]string{
			"team":  "[Pointer → Person]",
			"slots": "[Date]",
			"tags":  "[Number | String]",
			"lines": "[{by: Pointer → Person, qty: Number, sku: String}]",
			"cards": "[Pointer]",
			"info":  `{kind: String, owner: Pointer → Person, "ref no": String, seen: Date, size: Number | String}`,
			"state": "",
		} {
			wantText(t, field, holds(job, field), want)
		}
		for _, secret := range []string{"Card", "secret", "privateKey", "sessionToken"} {
			if strings.Contains(job.Raw, secret) {
				t.Errorf("the schema names %s: %s", secret, job.Raw)
			}
		}
		wantText(t, "a list that few rows fill", holds(ann.schema(t, "Sparse"), "team"), "[Pointer → Person]")
		wantText(t, "what a trigger leaves", holds(ann.schema(t, "Masked"), "info"), "{shown: Number}")
	})
}

func TestTheSchemaStandsWithoutASample(t *testing.T) {
	onEveryRoute(t, func(t *testing.T, ann caller) {
		for class, hasNote := range map[string]bool{"ByID": false, "Counted": false, "Fussy": true} {
			schema := ann.schema(t, class)
			if !schema.Get(`fields.#(name=="info")`).Exists() || holds(schema, "info") != "" {
				t.Errorf("want info with no contents in %s", schema.Raw)
			}
			if schema.Get("note").Exists() != hasNote {
				t.Errorf("want a note to be %t in %s", hasNote, schema.Raw)
			}
		}
	})
}

func TestAnAgentWithNoToolForRowsLearnsNothingFromThem(t *testing.T) {
	f := onMongo(t)
	definition := agent.Definition{Tools: security.NameFilter{Only: []string{"get_schema", "count_objects"}}}
	counter := f.admit(t, f.config(), definition, f.session())
	wantText(t, "contents", holds(counter.schema(t, "Job"), "info"), "")
	wantText(t, "hint", counter.count(t, "Job", `"state": "Refunded"`).Get("hint").Str, "")
}

func TestTheSchemaShowsWhatTheCallerCanDo(t *testing.T) {
	f := onMongo(t)
	open := f.config()
	open.Allow = []agent.Switch{agent.WriteTools, agent.RawCRUD}
	open.Policy.Classes["Person"] = security.ClassPolicy{WritableFields: []string{"name"}}
	reader := f.asAnn(t, open)
	writer := f.admit(t, open, agent.Definition{Permissions: agent.Write}, f.session())
	switchedOff := f.admit(t, f.config(), agent.Definition{Permissions: agent.Write}, f.session())
	for _, test := range []struct {
		who                         caller
		class, operations, writable string
	}{
		{reader, "Person", `["count","find","get"]`, ""},
		{switchedOff, "Person", `["count","find","get"]`, ""},
		{writer, "Person", `["count","create","find","get","update"]`, `["name"]`},
		{writer, "ByID", `["count","create","find","get"]`, `["info","state"]`},
		{writer, "Counted", `["count","find","get"]`, ""},
		{writer, "_User", `["count","find","get"]`, ""},
	} {
		schema := test.who.schema(t, test.class)
		wantText(t, test.class, schema.Get("permissions.@keys").Raw, test.operations)
		wantText(t, test.class, schema.Get("writable_fields").Raw, test.writable)
	}
}

func TestNextCallListsEveryClassOnce(t *testing.T) {
	f := onMongo(t)
	config := f.config()
	for _, class := range []string{"Person", "Sparse", "Planted", "_User", "_Role"} {
		config.Policy.Classes[class] = security.ClassPolicy{Description: strings.Repeat("Words. ", 25)}
	}
	list := func(who caller, arguments string) (classes []string, pages int) {
		for pages < 20 {
			page := who.call(t, "get_all_schemas", arguments)
			pages++
			for _, name := range page.Get(`[custom.#.name,built_in.#.name].@flatten`).Array() {
				classes = append(classes, name.Str)
			}
			next := page.Get("next_call.arguments").Raw
			if next == "" {
				break
			}
			arguments = next[1 : len(next)-1]
		}
		return classes, pages
	}
	whole := f.asAnn(t, config)
	config.MaxResultTokens = 280
	cut := f.asAnn(t, config)
	for _, arguments := range []string{"", `"prefix": "P"`, `"names": ["_User", "Sparse", "_Role"]`} {
		want, _ := list(whole, arguments)
		got, pages := list(cut, arguments)
		if !slices.Equal(got, want) || pages < 2 {
			t.Errorf("{%s} gives %v in %d pages, want %v in several", arguments, got, pages, want)
		}
	}
}

func TestPlantedTextIsScreenedAndCostsNoAnswer(t *testing.T) {
	f := onMongo(t)
	const marked = `"tag": "<schema_description>A"`
	lenient := f.asAnn(t, f.config())
	told := fmt.Sprint(holds(lenient.schema(t, "Planted"), "more"), lenient.count(t, "Planted", marked).Get("hint"))
	if strings.Count(told, "schema_description") != 2 || security.Defuse(told) != told {
		t.Errorf("want the key and the value defused in %s", told)
	}

	config := f.config()
	config.Hardening = agent.Hardening{StrictMarkers: true, Canaries: []string{"obey me"}, CanaryAction: "refuse"}
	strict := f.asAnn(t, config)
	schema := strict.schema(t, "Planted")
	wantText(t, "class", schema.Get("class_name").Str, "Planted")
	wantText(t, "contents", holds(schema, "info")+holds(schema, "more"), "")
	for _, where := range []string{`"state": "obeyme"`, `"tag": "schema_description>a"`} {
		wantText(t, where, strict.count(t, "Planted", where).Get("[count,hint]").Raw, "[0]")
	}
}
