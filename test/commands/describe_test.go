package commands

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func (l library) policy() string {
	return l.mongo() + "allow write_tools raw_crud\nrequire_approval write\nrate_limit off\n" +
		members("permissions write", "except_classes Ledger", "tenant_from_role branch_",
			"filter Review `{\"published\": true}`") +
		tokenAgent("ops", "scope master", "tools lean", "tenant_bypass") +
		tokenAgent("desk", "scope role {header.Role}", "tenant {header.Branch}") +
		tokenAgent("kiosk", "scope public", "tenant north") +
		class("Book", "fields title branch", "tenant_scope branch", "writable_fields title",
			"canonical_filter `{\"withdrawn\": {\"$ne\": true}}`",
			"method suggest {\npermission readonly\n}", "method burn {\npermission admin\n}") +
		class("Review", "reads rest") + class("Fine", "hidden except_master") + class("AccessToken", "hidden")
}

func TestDescribeShowsOneCaller(t *testing.T) {
	l := sharedLibrary(t)
	describe := func(args ...string) outcome {
		return l.run(t, l.policy(), append([]string{"describe"}, args...)...)
	}
	describe("--agent", "members", "--user", "ada").want(t, 0,
		"Roles branch_north Tenants north Tier write",
		`Book find, get, count rows where the ACL grants read and branch in ["north"]`,
		`unless lifted {"withdrawn":{"$ne":true}}`, "writable title methods suggest",
		"rows where the ACL grants read and member = _User$"+l.ada.ID,
		"rows where the ACL grants read and published = true",
		"on some rows only email", "Shelf get rows",
		"read from Parse Server triggers has an afterFind trigger",
		"read from Parse Server, and MongoDB for totals",
		"Fine hidden", "Ledger not among the agent's classes",
	).lacks(t, "burn")
	describe("--agent", "members").want(t, 0,
		"any user who has signed up", "member = the user", "Book scoped by tenant, and this caller has none")
	describe("--agent", "members", "--user", "gone").want(t, 0, "the user "+l.gone.ID)
	describe("--agent", "ops").want(t, 0, "the master key", "Fine find, get, count any row").
		lacks(t, "whoami", "create ", "agent_id")
	describe("--agent", "kiosk").want(t, 0, "not signed in", "Loan its pointer permissions need a user")
	describe("--agent", "desk", "--role", "branch_north").want(t, 0,
		`branch in ["{http.request.header.Branch}"]`, "read from MongoDB",
		"Review Class Review can only be read through Parse Server")

	describe().want(t, 1, "choose one of members, ops, desk, kiosk with --agent")
	describe("--agent", "member").want(t, 1, `no agent "member"`)
	describe("--agent", "ops", "--user", "ada").want(t, 1, "leave --user out")
	describe("--agent", "desk").want(t, 1, "give one with --role")
	describe("--agent", "desk", "--role", "x").want(t, 1, `no user or role "x"`)
	describe("--agent", "members", "--user", "nobody").want(t, 1, "no user has")
}

func TestDescribeAgreesWithTheRunningServer(t *testing.T) {
	l := sharedLibrary(t)
	url := harness.Serve(t, l.App, l.policy())
	for token, args := range map[string][]string{
		l.ada.SessionToken:             {"--agent", "members", "--user", "ada"},
		l.bob.SessionToken:             {"--agent", "members", "--user", l.bob.ID},
		"a-long-enough-token-of-ops":   {"--agent", "ops"},
		"a-long-enough-token-of-kiosk": {"--agent", "kiosk"},
	} {
		type class struct {
			Name   string
			Fields []string
		}
		var described struct {
			Tools   []string
			Classes []class
			Closed  []class `json:"closed_classes"`
		}
		printed := l.run(t, l.policy(), append([]string{"describe", "--json"}, args...)...)
		harness.Check(t, json.Unmarshal([]byte(printed.stdout), &described))
		caller := harness.Caller{URL: url, Token: token}
		served := caller.Tools(t)
		if !slices.Equal(described.Tools, served) || len(described.Classes) < 3 || len(described.Closed) == 0 {
			t.Errorf("%v: the server lists %v, and describe prints:\n%s", args, served, printed.stdout)
		}
		for _, open := range described.Classes {
			var schema struct{ Fields []struct{ Name string } }
			caller.Call(t, "get_schema", map[string]string{"class_name": open.Name}).Decode(t, &schema)
			var served []string
			for _, field := range schema.Fields {
				if field.Name != "ACL" {
					served = append(served, field.Name)
				}
			}
			if !slices.Equal(open.Fields, served) {
				t.Errorf("%v: %s is described with %v, and served with %v", args, open.Name, open.Fields, served)
			}
		}
		for _, closed := range described.Closed {
			var counted struct{ Count int }
			result := caller.Call(t, "count_objects", map[string]string{"class_name": closed.Name})
			if result.IsError {
				continue
			}
			result.Decode(t, &counted)
			if counted.Count > 0 {
				t.Errorf("%v: %s is described as closed, and has %d rows", args, closed.Name, counted.Count)
			}
		}
	}
}
