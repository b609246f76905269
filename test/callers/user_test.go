package callers

import (
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// userFilters are filters on Doc, in which ME is the placeholder, and the rows that each shows Ann.
var userFilters = []struct{ agent, filter, want string }{
	{"pointer", `{"owner": ME}`, "a"},
	{"typed", `{"owner": {"__type": "Pointer", "className": "_User", "objectId": ME}}`, "a"},
	{"text", `{"author": {"$in": [ME, "me"]}}`, "a none"},
	{"pointers", `{"signers": ME}`, "a"},
	{"ids", `{"readers": {"$all": [ME, "dan"]}}`, "a"},
	{"inside", `{"meta.by": ME}`, "a"},
	{"ne", `{"signers": {"$ne": ME}}`, "b none"},
	{"nin", `{"readers": {"$nin": [ME]}}`, "b none"},
	{"nor", `{"$nor": [{"owner": ME}]}`, "b none"},
	{"or", `{"$or": [{"owner": ME}, {"author": "me"}]}`, "a none"},
}

func filter(class, where string) string {
	return "filter " + class + " `" + strings.ReplaceAll(where, "ME", `"{parse_mcp.user_id}"`) + "`\n"
}

var userCaddy = harness.Shared(func(tb testing.TB) *harness.Caddy {
	w := sharedWorld(tb)
	body := common + w.mongo() + "class Draft {\ncreate_acl class_default\n}\n" + agents("open", "", true)
	for _, c := range userFilters {
		body += agents(c.agent, filter("Doc", c.filter), true)
	}
	body += agents("wrong", filter("Deal", `{"company": {"$ne": ME}}`), false) +
		agents("owner", filter("*", `{"owner": ME, "state": "open"}`)+"except_classes _User", false) +
		agents("shared", filter("Draft", `{"$or": [{"owner": ME}, {"signers": ME}, {"meta.by": ME}]}`), false)
	scoped := agents("own", "tenant {parse_mcp.user_id}\nlabel {parse_mcp.user_id}", false) +
		agents("header", "tenant {header.X-Org}", false) +
		"class Doc {\ntenant_scope owner\n}\nclass Draft {\ntenant_scope owner\n}\n"
	return harness.StartCaddy(tb, harness.Site(
		harness.Handler(w.App, body),
		strings.Replace(harness.Handler(w.App, common+scoped), "parse_mcp {", "parse_mcp /scoped {", 1),
	))
})

func TestAFilterNamesTheUser(t *testing.T) {
	w := sharedWorld(t)
	url := userCaddy(t).URL + "/mcp"
	for _, c := range userFilters {
		want := strings.Fields(c.want)
		for _, ann := range []harness.Caller{as(url, c.agent, w.ann.SessionToken), actingAs(url, c.agent, w.ann.ID)} {
			wantRows(t, ann, "Doc", `{}`, want...)
			wantTexts(t, c.agent, aggregate(t, ann, "Doc", object{"$limit": 9}).Get("#.objectId"), want...)
			got := ann.Call(t, "get_object", object{"class_name": "Doc", "object_id": "b"})
			if got.IsError == strings.Contains(c.want, "b") {
				t.Errorf("%s: the get of Bob's row gave %s", c.agent, got.Text)
			}
		}
		nobody := as(url, c.agent, masterToken)
		wantDenied(t, nobody.Call(t, "query_class", `{"class_name": "Doc"}`), "no_user", "not signed in as a user")
		wantRows(t, nobody, "Deal", `{"objectId": "a"}`, "a")
	}
	wrong := as(url, "wrong", w.ann.SessionToken).Call(t, "query_class", `{"class_name": "Deal"}`)
	wantDenied(t, wrong, "unenforceable_scope", "closed")
}

func TestAUserIDIsNeverSyntax(t *testing.T) {
	w := sharedWorld(t)
	url := userCaddy(t).URL + "/mcp"
	sly := w.userWithID(t, `x"},{"owner":{"a":"b`, nil)
	wantRows(t, as(url, "or", sly.SessionToken), "Doc", `{}`, "none")
	w.importUser(t, w.ann.ID+"$x")
	got := actingAs(url, "nor", w.ann.ID+"$x").Call(t, "query_class", `{"class_name": "Doc"}`)
	wantDenied(t, got, "no_user", "holds a $")
}

func TestWritesStayInsideAFilterThatNamesTheUser(t *testing.T) {
	w := sharedWorld(t)
	url := userCaddy(t).URL + "/mcp"
	refuse := func(c harness.Caller, tool string, args object) {
		t.Helper()
		wantDenied(t, c.Call(t, tool, args), "outside_filter", "rows of Draft that are yours")
	}

	owner := as(url, "owner", w.ann.SessionToken)
	id := call(t, owner, "create_object", creating("Draft", `{"title": "x"}`)).Get("object_id").Str
	wantTexts(t, "the stamped owner", w.stored(t, "Draft", id).Get("owner.objectId"), w.ann.ID)
	call(t, owner, "update_object", updating("Draft", id, `{"title": "y"}`))
	for _, data := range []string{`{"owner": null}`, `{"owner": {"__op": "Delete"}}`, `{"state": "shut"}`} {
		refuse(owner, "create_object", creating("Draft", data))
		refuse(owner, "update_object", updating("Draft", id, data))
	}
	nobody := as(url, "owner", masterToken)
	wantDenied(t, nobody.Call(t, "create_object", creating("Draft", `{"title": "x"}`)), "no_user", "not signed in")

	shared := as(url, "shared", w.ann.SessionToken)
	const me = `{"__type": "Pointer", "className": "_User", "objectId": "me"}`
	refuse(shared, "create_object", creating("Draft", `{"title": "x"}`))
	refuse(shared, "create_object", creating("Draft", `{"owner": "cat"}`))
	refuse(shared, "update_object", updating("Draft", id, `{"owner": "cat"}`))
	call(t, shared, "update_object", updating("Draft", id, `{"owner": null, "signers": [`+me+`]}`))
	leave := `"signers": {"__op": "Remove", "objects": [` + me + `]}`
	refuse(shared, "update_object", updating("Draft", id, `{`+leave+`}`))
	call(t, shared, "update_object", updating("Draft", id, `{`+leave+`, "meta.by": "`+w.ann.ID+`"}`))
	refuse(shared, "update_object", updating("Draft", id, `{"meta.by": {"__op": "Delete"}}`))
	wantRows(t, shared, "Draft", object{"objectId": id}, id)
}

func TestTheUserIsATenantAndALabel(t *testing.T) {
	w := sharedWorld(t)
	caddy := userCaddy(t)
	url := caddy.URL + "/scoped"
	bob := as(url, "own", w.bob.SessionToken)
	wantRows(t, bob, "Doc", `{}`, "b")
	for _, data := range []string{`{"title": "x"}`, `{"owner": "me"}`} {
		id := call(t, bob, "create_object", creating("Draft", data)).Get("object_id").Str
		wantTexts(t, data, w.stored(t, "Draft", id).Get("owner.objectId"), w.bob.ID)
	}
	if !strings.Contains(caddy.Log(), `"impersonation_label":"`+w.bob.ID+`"`) {
		t.Error("no event has Bob's id as its label")
	}
	nobody := as(url, "own", masterToken).Call(t, "query_class", `{"class_name": "Doc"}`)
	wantDenied(t, nobody, "tenant", "not signed in")
	// What a request's placeholder yields is never expanded again.
	wantRows(t, as(url, "header", w.bob.SessionToken).With("X-Org", "{parse_mcp.user_id}"), "Doc", `{}`)
}

func TestMeIsTheCaller(t *testing.T) {
	w := sharedWorld(t)
	url := userCaddy(t).URL + "/mcp"
	nobody := as(url, "open", masterToken)
	for _, ann := range []harness.Caller{as(url, "open", w.ann.SessionToken), actingAs(url, "open", w.ann.ID)} {
		for _, where := range []string{
			`{"owner": "me"}`,
			`{"owner": {"$in": ["me", "cat"]}}`,
			`{"watchers": "me"}`,
			`{"watchers": {"$in": ["me"]}}`,
			`{"signers": {"__type": "Pointer", "className": "_User", "objectId": "me"}}`,
		} {
			wantRows(t, ann, "Doc", where, "a")
			got := nobody.Call(t, "query_class", `{"class_name": "Doc", "where": `+where+`}`)
			wantDenied(t, got, "no_user", `"me" stands for`)
		}
		wantRows(t, ann, "Doc", `{"owner": {"$ne": "me"}}`, "b", "none")
		wantRows(t, ann, "Doc", `{"author": "me"}`, "none")
		wantRows(t, ann, "Doc", `{"owner": "_User$me"}`)
		wantRows(t, ann, "Deal", `{"company": "me"}`)
		for _, match := range []object{{"owner": "me"}, {"$expr": object{"$eq": []string{"$owner", "me"}}}} {
			first := aggregate(t, ann, "Doc", object{"$match": match})
			wantTexts(t, "a leading $match", first.Get("#.objectId"), "a")
			later := aggregate(t, ann, "Doc", object{"$project": object{"owner": 1}}, object{"$match": match})
			wantTexts(t, "a later $match", later.Get("#.objectId"), "a")
		}
	}
	mine := creating("Draft", `{"owner": "me", "title": "me"}`)
	id := call(t, as(url, "open", w.cat.SessionToken), "create_object", mine).Get("object_id").Str
	wantTexts(t, "the row", w.stored(t, "Draft", id).Get("[owner.objectId,title]"), w.cat.ID, "me")
	wantDenied(t, nobody.Call(t, "create_object", mine), "no_user", `"me" stands for`)
}
