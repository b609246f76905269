package direct

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const actingAgents = `
	agent as_user {
		auth token user-token
		scope user {header.X-As}
	}
	agent as_role {
		auth token role-token
		scope role {header.X-As}
	}
`

func asOperator(url string) harness.Caller { return harness.Caller{URL: url, Token: "operator-token"} }

func asUser(url, id string) harness.Caller {
	return harness.Caller{URL: url, Token: "user-token"}.With("X-As", id)
}

func asRole(url, name string) harness.Caller {
	return harness.Caller{URL: url, Token: "role-token"}.With("X-As", name)
}

func TestAReadGoesDirectOnlyIfEveryClassMay(t *testing.T) {
	app := harness.SharedApp(t)
	guarded, photo := stack.Pointer("Guarded", "g1"), stack.Pointer("Photo", "p1")
	app.Create(t, "Guarded", stack.Object{"objectId": "g1", "text": "guarded"})
	image := stack.Object{"__type": "File", "name": "sea.png"}
	app.Create(t, "Photo", stack.Object{"objectId": "p1", "title": "sea", "image": image})
	posts := make([]stack.Object, 300)
	for i := range posts {
		posts[i] = stack.Object{"objectId": fmt.Sprintf("n%03d", i), "links": []any{stack.Pointer("Post", "n000")}}
	}
	posts[298]["album"] = []any{photo}
	posts[298]["cover"] = photo
	posts[299]["links"] = []any{guarded}
	posts[299]["guard"] = guarded
	posts[1]["author"] = stack.Pointer("Writer", "w1")
	app.Create(t, "Post", posts...)
	app.Create(t, "Writer", stack.Object{"objectId": "w1", "name": "Wren"})
	addPost := stack.Object{"posts": stack.AddRelation("Post", "n001")}
	harness.Check(t, app.Master().Update(t.Context(), "Guarded", "g1", addPost))
	proxied, requests := watched(t, app, "/classes/")
	const classes = "\nclass Guarded {\nreads rest\n}\nclass Writer {\nreads auto\n}"
	const options = "max_result_tokens 100000\nreads direct\nmongo_uri "
	url := harness.Serve(t, proxied, operator+actingAgents+options+app.DatabaseURI+classes)
	master := asOperator(url)
	acting := asUser(url, app.User(t, "router").ID)

	const refused, withURL, withoutURL = "", `"name":"sea.png","url":"http`, `"name":"sea.png"}`
	for _, c := range []struct {
		args              string
		direct            bool
		shows, showsActor string
	}{
		{`"Post", "limit": 1, "include": "links"`, true, `"className":"Post"`, `"className":"Post"`},
		{`"Post", "skip": 299`, true, `"id":"g1"`, `"id":"g1"`},
		{`"Writer"`, false, "Wren", "Wren"},
		{`"Post", "limit": 2, "include": "author"`, false, "Wren", "Wren"},
		{`"Guarded"`, false, "guarded", refused},
		{`"Post", "skip": 299, "include": "guard"`, false, "guarded", refused},
		{`"Post", "skip": 299, "include": "links"`, false, "guarded", refused},
		{`"Post", "where": {"guard": {"$inQuery": {"className": "Guarded"}}}`, false, "n299", refused},
		{`"Post", "where": {"$relatedTo": {"object": "Guarded$g1", "key": "posts"}}`, false, "n001", refused},
		{`"Photo"`, false, withURL, withoutURL},
		{`"Photo", "keys": "title"`, true, "sea", "sea"},
		{`"Post", "skip": 298, "include": "cover"`, false, withURL, withoutURL},
		{`"Post", "skip": 298, "keys": "cover.title"`, true, "sea", "sea"},
		{`"Post", "skip": 298, "include": "album"`, false, withURL, withoutURL},
	} {
		args := `{"class_name": ` + c.args + "}"
		requests.Store(0)
		got := master.Call(t, "query_class", args)
		wentDirect := requests.Load() == 0
		if got.IsError || !strings.Contains(got.Text, c.shows) || wentDirect != c.direct {
			t.Errorf("%s: want %s and direct=%t, got %d requests and %s",
				args, c.shows, c.direct, requests.Load(), got.Text)
		}
		requests.Store(0)
		got = acting.Call(t, "query_class", args)
		wantRefusal := c.showsActor == refused
		gotRefusal := got.Details.Kind == "unenforceable_scope"
		if gotRefusal != wantRefusal || !strings.Contains(got.Text, c.showsActor) || requests.Load() != 0 {
			t.Errorf("%s, acting as a user: want %q, got %d requests and %s",
				args, c.showsActor, requests.Load(), got.Text)
		}
	}

	// Only the last row needs Parse Server, which takes over after the first group of rows.
	requests.Store(0)
	export := master.Call(t, "export_data", `{"class_name": "Post", "keys": "links.none", "limit": 1000}`)
	found := regexp.MustCompile(`\\n(n\d{3}),`).FindAllStringSubmatch(export.Text, -1)
	if len(found) != 300 || found[256][1] != "n256" || found[299][1] != "n299" || requests.Load() == 0 {
		t.Errorf("got %d requests and %d rows: %.500s", requests.Load(), len(found), export.Text)
	}
}

func TestActingAsAUserOrARole(t *testing.T) {
	app := harness.SharedApp(t)
	ann := app.User(t, "ann")
	team := app.Role(t, stack.Role{Name: "team", Users: []string{ann.ID}})
	division := app.Role(t, stack.Role{Name: "division", Roles: []string{team}})
	app.Role(t, stack.Role{Name: "company", Roles: []string{division}})
	for id, reader := range map[string]string{
		"ann": ann.ID, "company": "role:company", "division": "role:division", "public": "*", "team": "role:team",
	} {
		app.Create(t, "Memo", stack.Object{"objectId": id, "ACL": stack.ReadableBy(reader)})
	}
	probed, probes := watched(t, app, "/batch")
	proxied, requests := watched(t, probed, "/")
	url := harness.Serve(t, proxied, operator+actingAgents+"mongo_uri "+app.DatabaseURI)
	const memos = `{"class_name": "Memo"}`

	wantIDs(t, asUser(url, ann.ID), memos, "ann company division public team")
	wantIDs(t, asRole(url, "division"), memos, "company division public")
	for want, caller := range map[string]harness.Caller{
		"acl_user": asUser(url, ann.ID),
		"acl_role": asRole(url, "team"),
	} {
		var who struct {
			AuthType string `json:"auth_type"`
		}
		caller.Call(t, "whoami", nil).Decode(t, &who)
		if who.AuthType != want {
			t.Errorf("auth_type is %q, want %s", who.AuthType, want)
		}
		caller.Call(t, "explain_query", memos).WantError(t, "permission_denied")
	}

	// A user row with such an id must not make it pass.
	_, err := database(t, app.DatabaseURI).Collection("_User").InsertOne(t.Context(), bson.M{"_id": "role:team"})
	harness.Check(t, err)
	for _, name := range []string{"", "nobody", "*", "role:team", `{"$ne": null}`} {
		for _, caller := range []harness.Caller{asUser(url, name), asRole(url, name)} {
			if status := caller.RPC(t, "tools/list", nil).Status; status != http.StatusUnauthorized {
				t.Errorf("%s as %q: HTTP %d, want 401", caller.Token, name, status)
			}
		}
	}

	// Deleting a role leaves its pairs behind, and they must not lead on to its parents.
	harness.Check(t, app.Master().Delete(t.Context(), "_Role", division))
	wantIDs(t, asUser(url, ann.ID), memos, "ann public team")
	if n := requests.Load() - probes.Load(); n != 0 {
		t.Errorf("Parse Server was asked %d times, probes apart", n)
	}
}

func TestAHiddenPointerCannotFailAnInclude(t *testing.T) {
	app := harness.SharedApp(t)
	app.CreateClass(t, stack.Class{Name: "Vault", CLP: &stack.CLP{}})
	app.Create(t, "Box", stack.Object{"objectId": "b1", "label": "box", "vault": stack.Pointer("Vault", "v1")})
	app.Create(t, "Shelf", stack.Object{
		"objectId": "h1",
		"boxes":    []any{stack.Pointer("Box", "b1")},
		"vaults":   []any{stack.Pointer("Vault", "v1")},
	})
	url := harness.Serve(t, app, actingAgents+"mongo_uri "+app.DatabaseURI+"\nclass Box {\nfields label\n}")
	caller := asUser(url, app.User(t, "shelver").ID)
	wantIDs(t, caller, `{"class_name": "Shelf", "include": "boxes.vault"}`, "h1")
	caller.Call(t, "query_class", `{"class_name": "Shelf", "include": "vaults"}`).WantError(t, "access_denied")
}
