package callers

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var customIDs = []string{
	"sku.100", "auth0|42", "a@b.co", "two words", "é世😀", "a/b", "plain/", `a\b`, "100%", "%2E%2E", "a?b=c", "a#b",
	".", "..", "../../schemas/Item", "é/世", "a$b", "$name", "a:b", "a+b,c", `"q"`, "line\nbreak", "*", "role:x",
	strings.Repeat("long", 256),
}

// resolving returns the app behind a proxy that decodes and resolves each path, as nginx can.
func (w *world) resolving(tb testing.TB) *harness.App {
	return w.Behind(tb, func(r *http.Request) bool {
		r.URL.Path = path.Clean(strings.ReplaceAll(r.URL.Path, `\`, "/"))
		r.URL.RawPath = ""
		return true
	})
}

const itemPolicy = `
class Item {
	text_search name
	method echo {
		permission readonly
		instance
		param to pointer:Item
	}
}
`

func TestCustomIDsWorkInEveryTool(t *testing.T) {
	w := sharedWorld(t)
	w.CreateClass(t,
		stack.Class{Name: "Item", Fields: stack.Fields{"name": stack.String}},
		stack.Class{Name: "Line", Fields: stack.Fields{
			"item": stack.PointerTo("Item"), "list": stack.Array, "links": stack.RelationTo("Item"),
		}})
	w.Create(t, "Item", object{"objectId": "plain", "name": "untouched"})
	for i, id := range customIDs {
		w.Create(t, "Item", object{"objectId": id, "name": fmt.Sprint("word", i)})
	}
	body := common + w.mongo() + agents("a", "", true) + itemPolicy + "class Line {\ncreate_acl class_default\n}\n"
	endpoint := harness.Serve(t, w.resolving(t), body)
	rest := as(endpoint, "a", w.ann.SessionToken)
	direct := actingAs(endpoint, "a", w.ann.ID)

	for i, id := range customIDs {
		pointer := stack.Pointer("Item", id)
		data := object{"item": id, "list": []any{pointer}, "links": object{"__op": "AddRelation", "objects": []any{id}}}
		line := call(t, rest, "create_object", object{"class_name": "Line", "data": data}).Get("object_id").Str
		for _, c := range []harness.Caller{rest, direct} {
			wantReadable(t, c, id, line)
		}
		found := call(t, rest, "atlas_text_search", object{"class_name": "Item", "query": fmt.Sprint("word", i)})
		wantTexts(t, "search", found.Get("results.#.objectId"), id)
		args := object{"class_name": "Item", "method_name": "echo", "object_id": id, "arguments": object{"to": id}}
		wantTexts(t, "a method", call(t, rest, "call_method", args).Get("result.id"), id)
	}
	wantRows(t, rest, "Item", `{}`, append([]string{"plain"}, customIDs...)...)

	unproxied := as(harness.Serve(t, w.App, body), "a", w.ann.SessionToken)
	for _, id := range customIDs {
		writer := rest
		if id == "." || id == ".." || id == "é/世" {
			// These have to go by URL, where the proxy leads them to no route.
			if got := rest.Call(t, "delete_object", object{"class_name": "Item", "object_id": id}); !got.IsError {
				t.Errorf("through the proxy, %q gave %s", id, got.Text)
			}
			writer = unproxied
		}
		call(t, writer, "update_object", updating("Item", id, `{"name": "new"}`))
		wantTexts(t, "the update of "+id, w.stored(t, "Item", id).Get("name"), "new")
		row := object{"class_name": "Item", "object_id": id}
		call(t, writer, "delete_object", row)
		if got := rest.Call(t, "get_object", row); !strings.Contains(got.Text, "not found") {
			t.Errorf("after its deletion, %q gave %s", id, got.Text)
		}
	}
	w.Create(t, "Item", object{"objectId": "../.."})
	rest.Call(t, "update_object", updating("Item", "../..", `{"name": "new"}`)).WantError(t, "invalid_argument")
	wantRows(t, rest, "Item", `{}`, "plain", "../..")
	wantTexts(t, "another row", w.stored(t, "Item", "plain").Get("name"), "untouched")
}

// wantReadable reads an Item, and the Line that points to it, in every way.
func wantReadable(t *testing.T, c harness.Caller, id, line string) {
	t.Helper()
	got := call(t, c, "get_object", object{"class_name": "Item", "object_id": id})
	wantTexts(t, "get_object", got.Get("object.objectId"), id)
	got = call(t, c, "get_objects", object{"class_name": "Item", "ids": []string{id, "plain"}})
	wantTexts(t, "get_objects", got.Get("objects.@values.#.objectId"), id, "plain")
	wantRows(t, c, "Item", object{"objectId": id}, id)
	wantRows(t, c, "Line", object{"item": id, "list": stack.Pointer("Item", id), "links": id}, line)
	wantRows(t, c, "Line", object{"item": object{"$in": []string{"Item$" + id}}}, line)

	got = call(t, c, "get_object", object{"class_name": "Line", "object_id": line, "include": "item,list"})
	wantTexts(t, "an include in an Array", got.Get("object.list.#.objectId"), id)
	if strings.Contains(id, "$") {
		// Parse Server cuts a Pointer column at the $, and so finds no row to include.
		wantTexts(t, "an include of "+id, got.Get("object.item.objectId"))
	} else {
		wantTexts(t, "an include", got.Get("object.item.objectId"), id)
	}

	lookup := object{"from": "Item", "localField": "item", "foreignField": "objectId", "as": "joined"}
	joined := aggregate(t, c, "Line", object{"$match": object{"item": id}}, object{"$lookup": lookup})
	wantTexts(t, "a join", joined.Get("0.joined.#.objectId"), id)
}

func TestUsersHaveCustomIDs(t *testing.T) {
	w := sharedWorld(t)
	body := common + w.mongo() + agents("a", "", true) +
		"agent support {\nauth token " + actingToken + "\nscope impersonate {query.user} mint\n}\n"
	endpoint := harness.Serve(t, w.resolving(t), body)
	impersonating := func(id string) harness.Caller {
		return harness.Caller{URL: endpoint + "?user=" + url.QueryEscape(id), Token: actingToken}
	}
	w.Create(t, "Memo", object{"objectId": "hidden", "ACL": stack.ReadableBy("role:x")})

	for i, id := range []string{"auth0|7", "u@b", "ü ser", "u/1", "u:1", "u%3F?#"} {
		user := w.userWithID(t, id, nil)
		role := fmt.Sprint("team", i)
		w.Role(t, stack.Role{ID: "id/" + id, Name: role, Users: []string{id}})
		byRole := w.Create(t, "Memo", object{"text": "", "ACL": stack.ReadableBy("role:" + role)})[0]
		session := as(endpoint, "a", user.SessionToken)
		own := call(t, session, "create_object", creating("Memo", `{"text": "x"}`)).Get("object_id").Str
		wantRows(t, session, "Memo", `{}`, byRole, own)
		wantRows(t, actingAs(endpoint, "a", id), "Memo", `{}`, byRole, own)
		// With no session left, impersonation has to mint one.
		harness.Check(t, w.As(user.SessionToken).LogOut(t.Context()))
		wantRows(t, impersonating(id), "Memo", `{}`, byRole, own)
	}

	for i, id := range []string{"u@b.co", "..", "../u"} {
		w.importUser(t, id)
		role := fmt.Sprint("imported", i)
		w.Role(t, stack.Role{Name: role, Users: []string{id}})
		byRole := w.Create(t, "Memo", object{"ACL": stack.ReadableBy("role:" + role)})[0]
		wantRows(t, actingAs(endpoint, "a", id), "Memo", `{}`, byRole)
		wantRows(t, impersonating(id), "Memo", `{}`, byRole)
	}

	star := w.userWithID(t, "*", nil)
	got := as(endpoint, "a", star.SessionToken).Call(t, "create_object", creating("Memo", `{"text": "x"}`))
	wantDenied(t, got, "unenforceable_scope", "cannot be told apart")
	for _, id := range []string{"*", "role:x", "../_User/cat", "cat/"} {
		for _, c := range []harness.Caller{impersonating(id), actingAs(endpoint, "a", id)} {
			if got := c.RPC(t, "ping", nil); got.Status != http.StatusUnauthorized {
				t.Errorf("the user %q got HTTP %d", id, got.Status)
			}
		}
	}
}
