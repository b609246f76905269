package security

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var (
	anonymous = Principal{}
	member1   = Principal{UserID: "u1", Roles: []string{"staff"}}
)

func TestClassLevelPermissions(t *testing.T) {
	const denied, byACL, ownRows, noRows = "denied", "by ACL", "own rows", "no rows"
	cases := []struct{ permissions, anonymous, user string }{
		{``, byACL, byACL},
		{`{}`, denied, denied},
		{`{"get": {"*": true}}`, denied, denied},
		{`{"find": {"*": true}, "readUserFields": ["owner"]}`, byACL, byACL},
		{`{"find": {"role:staff": true}}`, denied, byACL},
		{`{"find": {"role:other": true, "u2": true, "u1": false}}`, denied, denied},
		{`{"find": {"requiresAuthentication": true}}`, denied, byACL},
		{`{"find": {"requiresAuthentication": true, "pointerFields": ["owner"]}}`, denied, ownRows},
		{`{"find": {}, "readUserFields": ["owner"]}`, noRows, ownRows},
		{`{"find": {}, "writeUserFields": ["owner"]}`, denied, denied},
	}
	outcome := func(schema *Schema, who Principal) string {
		view, err := testPolicy.For(schema, who).View("Order", Find)
		switch {
		case kindOf(err) == CLPDenied:
			return denied
		case err != nil:
			return err.Error()
		case MatchesNothing(view.Rows()):
			return noRows
		case slices.Contains(columnsOf(view.Rows()), "owner"):
			return ownRows
		}
		return byACL
	}
	for _, c := range cases {
		schema := testSchema(t, c.permissions)
		got := []string{outcome(schema, anonymous), outcome(schema, member1)}
		if !slices.Equal(got, []string{c.anonymous, c.user}) {
			t.Errorf("%s: got %q, want %q and %q", c.permissions, got, c.anonymous, c.user)
		}
		if rows := mustView(t, testPolicy.For(schema, Principal{Master: true}), "Order").Rows(); rows != nil {
			t.Errorf("%s: master is filtered by %v", c.permissions, rows)
		}
	}
}

func TestProtectedFieldsAreTheIntersectionOfTheSetsThatApply(t *testing.T) {
	cases := []struct{ sets, anonymous, user string }{
		{`{"*": ["org", "total"]}`, "org total", "org total"},
		{`{"*": ["org", "total"], "role:staff": ["total", "due"]}`, "org total", "total"},
		{`{"*": ["org"], "u1": []}`, "org", ""},
		{`{"authenticated": ["org"]}`, "", "org"},
		{`{"userField:owner": ["org"], "role:other": ["org"]}`, "", ""},
	}
	for _, c := range cases {
		schema := testSchema(t, `{"find": {"*": true}, "protectedFields": `+c.sets+`}`)
		for who, want := range map[*Principal]string{&anonymous: c.anonymous, &member1: c.user} {
			view := mustView(t, testPolicy.For(schema, *who), "Order")
			if got := strings.Join(view.protection.fields, " "); got != want {
				t.Errorf("%s for %q: got %q, want %q", c.sets, who.UserID, got, want)
			}
		}
	}
}

func TestWhichClassesCanBeReached(t *testing.T) {
	policy := &Policy{Classes: map[string]ClassPolicy{
		"User":     {Hidden: HideExceptMaster},
		"_Session": {Hidden: HideNever},
	}}
	cases := []struct {
		who   Principal
		class string
		want  DenialKind
	}{
		{member1, "_User", HiddenClass},
		{member1, "User", HiddenClass},
		{Principal{Master: true}, "User", ""},
		{Principal{Master: true}, "_Hooks", HiddenClass},
		{member1, "_Product", HiddenClass},
		{member1, "Product", ""},
		{member1, "_Session", ""},
		{anonymous, "_Session", CLPDenied},
		{member1, "_Installation", CLPDenied},
		{Principal{Classes: NameFilter{Only: []string{"Card"}}}, "Order", ClassFilter},
		{Principal{Master: true, Classes: NameFilter{Except: []string{"User"}}}, "_User", ClassFilter},
		{Principal{UserID: "role:staff"}, "Order", UnenforceableScope},
	}
	for _, c := range cases {
		_, err := policy.For(testSchema(t, ""), c.who).View(c.class, Find)
		if kindOf(err) != c.want || (err == nil) != (c.want == "") {
			t.Errorf("%+v on %s: got %v, want %q", c.who, c.class, err, c.want)
		}
	}
}

func TestAnAppsOwnUserClassKeepsItsOwnPolicy(t *testing.T) {
	schema := NewSchema([]Class{{Name: "User"}, {Name: "_User"}})
	for hidden, open := range map[string]string{"User": "_User", "_User": "User"} {
		policy := &Policy{Classes: map[string]ClassPolicy{hidden: {Hidden: HideAlways}}}
		access := policy.For(schema, member1)
		if _, err := access.View(hidden, Find); kindOf(err) != HiddenClass {
			t.Errorf("%s is hidden, and gave %v", hidden, err)
		}
		if got := mustView(t, access, open).Class(); got != open {
			t.Errorf("%s was read as %s", open, got)
		}
		concealed := access.Concealed()
		if !slices.Contains(concealed, hidden) || slices.Contains(concealed, open) {
			t.Errorf("with %s hidden, these are concealed: %v", hidden, concealed)
		}
	}
}

func TestAGrantThatNamesAClassReplacesTheGeneralOnes(t *testing.T) {
	policy := &Policy{Classes: map[string]ClassPolicy{"Order": {TenantScope: "org"}}}
	general := Tenancy{Tenants: []string{"a", ""}}
	order := []string{"Order"}
	cases := []struct {
		tenancy []Tenancy
		admits  string
	}{
		{nil, "denied"},
		{[]Tenancy{{Tenants: []string{""}}}, "denied"},
		{[]Tenancy{general}, "a"},
		{[]Tenancy{general, {Tenants: []string{"b"}, Classes: order}}, "b"},
		{[]Tenancy{general, {Classes: order}}, "denied"},
		{[]Tenancy{general, {Bypass: true, Classes: []string{"Card"}}}, "a"},
		{[]Tenancy{general, {Bypass: true, Classes: order}}, "ab"},
	}
	for _, c := range cases {
		got := "denied"
		if view, err := policy.For(testSchema(t, ""), Principal{Tenancy: c.tenancy}).View("Order", Get); err == nil {
			got = ""
			for _, org := range []string{"a", "b"} {
				if view.Admits(Row(`{"org":"` + org + `"}`)) {
					got += org
				}
			}
		}
		if got != c.admits {
			t.Errorf("%+v: got %s, want %s", c.tenancy, got, c.admits)
		}
	}
}

func TestPolicyFiltersInMemory(t *testing.T) {
	const row = `{"org":"a","total":5,"due":{"__type":"Date","iso":"2025-08-01T00:00:00.000Z"},"tags":["x",{"n":2}],
		"meta":{"k":null},"owner":{"__type":"Pointer","className":"_User","objectId":"u1"}}`
	cases := map[string]bool{
		`{"org": "a", "total": {"$gte": 5, "$lt": 6}}`: true,
		`{"org": {"$ne": "a"}}`:                        false,
		`{"cost": {"$ne": 1}}`:                         true,
		`{"cost": {"$lt": 1}}`:                         false,
		`{"cost": null}`:                               true,
		`{"meta.k": {"$exists": true}}`:                true,
		`{"due": {"$gt": "2025-08-01"}}`:               false,
		`{"tags": "x", "tags.n": 2, "tags.0": "x"}`:    true,
		`{"tags": {"$nin": ["x"]}}`:                    false,
		`{"tags": {"$all": ["x", "y"]}}`:               false,
		`{"tags": {"$containedBy": ["x"]}}`:            false,
		`{"owner": "u1", "card": {"$exists": false}}`:  true,
		`{"org": {"$regex": "^A", "$options": "i"}}`:   true,
		`{"$nor": [{"org": "b"}, {"total": 5}]}`:       false,
		`{"absent": {"$ne": true}}`:                    true,
		`{"$or": [{"absent": 1}, {"org": "b"}]}`:       false,
	}
	for where, want := range cases {
		who := Principal{Filters: map[string]json.RawMessage{"*": json.RawMessage(where)}}
		if err := ValidateFilter(json.RawMessage(where)); err != nil {
			t.Errorf("%s: %v", where, err)
		}
		if got := mustView(t, testPolicy.For(testSchema(t, ""), who), "Order").Admits(row); got != want {
			t.Errorf("%s: got %t, want %t", where, got, want)
		}
	}
}

func TestResolveRoles(t *testing.T) {
	parents := map[string][]Role{"1": {{"2", "b"}}, "2": {{"3", "c"}, {"1", "a"}}}
	lookUp := func(ids []string) (found []Role, err error) {
		for _, id := range ids {
			found = append(found, parents[id]...)
		}
		return found, nil
	}
	if got, err := ResolveRoles([]Role{{"1", "a"}}, lookUp); err != nil || fmt.Sprint(got) != "[a b c]" {
		t.Errorf("through a cycle: got %v, %v", got, err)
	}
	down := errors.New("down")
	fail := func([]string) ([]Role, error) { return nil, down }
	if got, err := ResolveRoles([]Role{{"1", "a"}}, fail); got != nil || !errors.Is(err, down) {
		t.Errorf("with a failed look-up: got %v, %v", got, err)
	}
}
