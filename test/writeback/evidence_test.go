package writeback

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// newClasses creates a class like Job on each server, before any agent has read the schema.
func newClasses(t *testing.T, names ...string) {
	for _, name := range names {
		onMongoDB(t).CreateClass(t, stack.Class{Name: name, Fields: maps.Clone(jobFields)})
		onPostgreSQL(t).CreateClass(t, stack.Class{Name: name, Fields: maps.Clone(jobFields)})
	}
}

func (d deployment) create(t *testing.T, class, data string) (string, error) {
	result, err := d.call(t, "create_object", fmt.Sprintf(`{"class_name": %q, "data": %s}`, class, data))
	return result.Get("object_id").Str, err
}

func TestANewRowGetsItsTypesFromReadableRows(t *testing.T) {
	newClasses(t, "Copied")
	eachDeployment(t, func(t *testing.T, d deployment) {
		row := object(`"slots": [@1], "team": [&u1], "lines": [{"at": @2, "sku": #2}], "info": {"a": {"b": [@3]}}`)
		copied := d.read(t, "Copied", d.seed(t, "Copied", row), "").Get("{slots,team,lines,info}").Raw
		d.seed(t, "Copied", object(`"ACL": {}, "slots": [#1], "info": {"private": @1}`))
		d.seed(t, "Copied", object(`"tags": ["a", &u1], "inbox": [@1, #2]`))
		for data, want := range map[string]string{
			copied: row,
			object(`"team": ["u2"], "info": {"private": #1}`): object(`"team": [&u2], "info": {"private": #1}`),
			object(`"tags": ["word"], "inbox": ["word"]`):     object(`"tags": ["word"], "inbox": ["word"]`),
		} {
			id, err := d.create(t, "Copied", data)
			harness.Check(t, err)
			d.wantStored(t, "Copied", id, want, data)
		}
		for _, data := range []string{`"tags": ["u2"]`, `"inbox": [#3]`} {
			if _, err := d.create(t, "Copied", object(data)); err == nil || !strings.Contains(err.Error(), "settle") {
				t.Errorf("%s gave %v", data, err)
			}
		}
		id := d.seed(t, "Copied", `{"slots": []}`)
		d.succeed(t, "update_object", updating("Copied", id, object(`"slots": `+add("#4")+`, "team": `+add(`"u3"`))))
		d.wantStored(t, "Copied", id, object(`"slots": [@4], "team": [&u3]`), "adding to empty lists")
	})
}

// propose returns what a person is asked, who approves once meanwhile has run.
func (d deployment) propose(t *testing.T, tool, args string, meanwhile func()) (agent.Proposal, error) {
	var asked agent.Proposal
	_, err := d.agent.Execute(t.Context(), agent.Request{
		Tool:            tool,
		Arguments:       json.RawMessage(args),
		RequireApproval: true,
		Approver: func(_ context.Context, proposal agent.Proposal) agent.Verdict {
			asked = proposal
			meanwhile()
			return agent.Verdict{Outcome: agent.Approved}
		},
	})
	return asked, err
}

func TestAColumnThatCannotBeReadIsNoEvidence(t *testing.T) {
	newClasses(t, "Inbox")
	eachDeployment(t, func(t *testing.T, d deployment) {
		for _, data := range []string{`"inbox": [#1]`, `"inbox": ` + remove("#1"), `"inbox": ` + addUnique(`"u1"`)} {
			replies := map[string]bool{}
			for _, held := range []string{"@1", "#1", "&u1", "@1, #1", ""} {
				id := d.seed(t, "Inbox", object(`"inbox": [`+held+`]`))
				asked, err := d.propose(t, "update_object", updating("Inbox", id, object(data)), func() {})
				replies[strings.ReplaceAll(fmt.Sprint(asked.Message, string(asked.Preview), err), id, "")] = true
			}
			if len(replies) != 1 {
				t.Errorf("the replies to %s differ: %v", data, replies)
			}
		}
	})
}

func TestAPreviewShowsAChangeOfType(t *testing.T) {
	d := deploy(t, onMongoDB(t), "")
	const text = `{"__type": "String", "value": #1}`
	for _, c := range []struct{ row, data, message, preview string }{
		{
			`"info": {"at": @1}`, `"info": {"at": ` + text + `}`, "info.at: changes type, from Date to String",
			`"before":{"info":{"at":@1}},"after":{"info":{"at":#1}}`,
		},
		{
			`"slots": [#1, @2]`, `"slots": [@1, @2]`, "slots: changes type, from String to Date",
			`"after":{"slots":[@1,@2]}`,
		},
		{`"slots": [@1, #1]`, `"slots": ` + remove("@1"), "slots: remove [#1]", `"after":{"slots":[#1]}`},
		{`"slots": [@1]`, `"slots": [#1], "cost": 2`, "→ 2\n  Unchanged: slots", `"after":{"cost":2}`},
		{`"slots": [@1]`, `"slots": ` + add("#2"), "slots: text is read as Date", `"after":{"slots":[#1,#2]}`},
		{`"tags": ["a"]`, `"tags": ` + remove(`"a", "b"`), `tags: remove ["a"]`, `"after":{"tags":[]}`},
		{`"info": {"a*": 1, "ab": 5}`, `"info.a*": 2`, "info.a*: 1 → 2", `"before":{"info.a*":1}`},
		{
			`"info": {"sessionToken": "hush", "by": !c1}`, `"info": {"by": !blank, "n": 1}`, "info: ",
			`"after":{"info":{"by":!blank,"n":1}}`,
		},
	} {
		id := d.seed(t, "Job", object(c.row))
		asked, err := d.propose(t, "update_object", updating("Job", id, object(c.data)), func() {})
		harness.Check(t, err)
		shown := asked.Message + string(asked.Preview)
		isSpelled := strings.Contains(asked.Message, expand(c.message)) && strings.Contains(shown, expand(c.preview))
		if !isSpelled || strings.Contains(shown, "hush") || strings.Contains(shown, `"c1"`) {
			t.Errorf("%s showed:\n%s", c.data, shown)
		}
	}
}

func TestAnApprovalBindsTheTypesThatWereShown(t *testing.T) {
	newClasses(t, "Bound")
	d := deploy(t, onMongoDB(t), "")
	id := d.seed(t, "Bound", "{}")
	for _, c := range []struct{ tool, args, meanwhile string }{
		{"update_object", updating("Bound", id, object(`"slots": [#1]`)), `"slots": [@2]`},
		{"create_object", `{"class_name": "Bound", "data": {"team": ["u1"]}}`, `"team": [&u2]`},
	} {
		_, err := d.propose(t, c.tool, c.args, func() { d.seed(t, "Bound", object(c.meanwhile)) })
		if err == nil || security.AsError(err).Code != security.ApprovalDenied {
			t.Errorf("%s gave %v after the class's contents changed", c.tool, err)
		}
	}
	d.wantStored(t, "Bound", id, "{}", "a refused update")
}

func TestMethodArgumentsAreReadAsValuesAre(t *testing.T) {
	d := deploy(t, onMongoDB(t), "")
	for _, c := range []struct{ method, arguments, says string }{
		{"describe", `"a": {"z": {"$date": #1}, "s": #1}`, `{"a":{"z":"Date 2025-06-01T09:30:00.123Z","s":#1}}`},
		{"describe", `"a": {"$numberLong": "5"}, "b": "NumberLong(6)", "c": {"$oid": "x"}`, `{"a":5,"b":6,"c":"x"}`},
		{"typed", `"at": "ISODate('2025-06-01')", "n": {"$numberInt": "5"}`, `"Date 2025-06-01T00:00:00.000Z","n":5`},
		{"describe", `"a": [{"b": 1234567890123456789}]`, "doubles"},
		{"describe", `"a": 1234567890123456789`, "doubles"},
		{"typed", `"n": "1234567890123456789"`, "doubles"},
		{"typed", `"extra": {"n": 1234567890123456789}`, "doubles"},
	} {
		args := fmt.Sprintf(`{"class_name": "Person", "method_name": %q, "arguments": %s}`,
			c.method, object(c.arguments))
		result, err := d.call(t, "call_method", args)
		if got := fmt.Sprint(result.Get("result").Str, err); !strings.Contains(got, expand(c.says)) {
			t.Errorf("%s gave %s", c.arguments, got)
		}
	}
}
