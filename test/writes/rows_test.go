package writes

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

func TestEveryTypeIsStoredAsParseStoresIt(t *testing.T) {
	w := sharedWorld(t)
	ann := as(t, w.ann.SessionToken)
	created := succeed(t, ann, "create_object", creating("Task", `{
		"Title": "<é> $5", "points": "2.5", "done": false, "due": "Aug 1, 2025", "parent": "a1",
		"place": {"latitude": 0, "longitude": 2}, "area": {"coordinates": [[0, 0], [0, 1], [1, 1], [0, 0]]},
		"blob": {"base64": "aGk="},
		"tags": ["2025-08-01", {"_type": "Pointer", "class": "Task", "id": "a1"}, null],
		"meta": {"_type": "mine", "at": {"__type": "Date", "iso": "2025-08-01T02:00+02:00"}}}`))
	stored := w.stored(t, "/classes/Task/"+created.Get("object_id").Str)
	date := `{"__type": "Date", "iso": "2025-08-01T00:00:00.000Z"}`
	wantJSON(t, stored.Get("{title,points,done,due,parent,place,area,blob,tags,meta,org,ACL}"), `{
		"title": "<é> $5", "points": 2.5, "done": false, "due": `+date+`, "parent": `+pointer("Task", "a1")+`,
		"place": {"__type": "GeoPoint", "latitude": 0, "longitude": 2},
		"area": {"__type": "Polygon", "coordinates": [[0, 0], [0, 1], [1, 1], [0, 0]]},
		"blob": {"__type": "Bytes", "base64": "aGk="},
		"tags": ["2025-08-01", `+pointer("Task", "a1")+`, null], "meta": {"_type": "mine", "at": `+date+`},
		"org": `+pointer("Org", "a")+`, "ACL": {"`+w.ann.ID+`": {"read": true, "write": true}}}`)
	wantJSON(t, created, fmt.Sprintf(`{"class_name": "Task", "object_id": %s, "created_at": %s}`,
		stored.Get("objectId").Raw, stored.Get("createdAt").Raw))
}

// Task has a beforeSave trigger, in which a File with no url would end Parse Server's process.
func TestAFileIsWrittenByItsName(t *testing.T) {
	w := sharedWorld(t)
	ann := as(t, w.ann.SessionToken)
	first := fmt.Sprintf("%q", w.Upload(t, "a b.txt", []byte("a"))["name"])
	second := fmt.Sprintf("%q", w.Upload(t, "c.txt", []byte("c"))["name"])
	id := succeed(t, ann, "create_object", creating("Task", `{"doc": `+first+`}`)).Get("object_id").Str
	wantJSON(t, w.stored(t, "/classes/Task/"+id).Get("doc.name"), first)

	succeed(t, ann, "update_object",
		updating("Task", id, `{"doc": {"_type": "File", "name": `+second+`, "url": "https://files.example/c.txt"}}`))
	doc := w.stored(t, "/classes/Task/"+id).Get("doc")
	if doc.Get("name").Raw != second || strings.Contains(doc.Raw, "files.example") {
		t.Errorf("the database has %s", doc.Raw)
	}
}

func TestANewRowOfNullsCanBeRead(t *testing.T) {
	ann := as(t, sharedWorld(t).ann.SessionToken)
	id := succeed(t, ann, "create_object",
		creating("Task", `{"title": null, "due": null, "parent": null, "tags": null, "meta": null,
		"place": null, "blob": null, "doc": null, "area": null}`)).Get("object_id").Str
	if got := succeed(t, ann, "get_object", row("Task", id)); !strings.Contains(got.Raw, `"place":null`) {
		t.Errorf("got %s", got.Raw)
	}
}

func TestUpdatesAndOperations(t *testing.T) {
	w := sharedWorld(t)
	ann := as(t, w.ann.SessionToken)
	// The canonical filter leaves this row out of reads, and is no barrier.
	id := w.task(t, "a", stack.Object{
		"title": "x", "done": true, "points": 2, "tags": []string{"a"}, "meta": stack.Object{"keep": 1, "n": 1},
	})
	for _, step := range []struct{ data, path, want string }{
		{`{"points": {"__op": "Increment", "amount": -2}, "title": null}`, "[points,title]", `[0, null]`},
		{
			`{"points": {"__op": "Increment", "amount": 0}, "title": {"__op": "Delete"}}`, "{points,title}",
			`{"points": 0}`,
		},
		{`{"tags": {"__op": "AddUnique", "objects": ["a", "b"]}}`, "tags", `["a", "b"]`},
		{`{"tags": {"__op": "Add", "objects": ["a"]}}`, "tags", `["a", "b", "a"]`},
		{`{"tags": {"__op": "Remove", "objects": ["a"]}}`, "tags", `["b"]`},
		{
			`{"meta.n": {"__op": "Increment", "amount": 1}, "meta.l": {"__op": "Add", "objects": [1]}}`, "meta",
			`{"keep": 1, "n": 2, "l": [1]}`,
		},
		{`{"meta.l": {"__op": "Delete"}}`, "meta", `{"keep": 1, "n": 2}`},
		{`{"meta.n": 5, "meta.a": {"b": "c"}}`, "meta", `{"keep": 1, "n": 5, "a": {"b": "c"}}`},
		{`{"meta.ref": ` + pointer("Task", "a1") + `}`, "meta.ref", pointer("Task", "a1")},
		{
			`{"meta.at": {"__type": "Date", "iso": "2025-08-01"}}`, "meta.at",
			`{"__type": "Date", "iso": "2025-08-01T00:00:00.000Z"}`,
		},
		{`{"meta": {"__op": "Delete"}}`, "{meta}", `{}`},
		{`{"meta.n": {"__op": "Delete"}}`, "{meta}", `{}`},
		{
			`{"due": null, "parent": null, "place": null, "blob": null, "doc": null, "area": null}`,
			"{due,place,blob,doc,area}", `{"due": null, "place": null, "blob": null, "doc": null}`,
		},
		{`{"meta.n": {"__op": "Increment", "amount": 1}}`, "meta", `{"n": 1}`},
		{`{"org": "a", "title": "stamped"}`, "[org.objectId,cost]", `["a", 4242]`},
	} {
		result := succeed(t, ann, "update_object", updating("Task", id, step.data))
		stored := w.stored(t, "/classes/Task/"+id)
		wantJSON(t, stored.Get(step.path), step.want)
		// Parse's own reply also holds what a trigger set.
		wantJSON(t, result, fmt.Sprintf(`{"class_name": "Task", "object_id": %q, "updated_at": %s}`,
			id, stored.Get("updatedAt").Raw))
	}

	members := "/classes/Task?order=objectId&where=" +
		url.QueryEscape(`{"$relatedTo": {"key": "links", "object": `+pointer("Task", id)+`}}`)
	succeed(t, ann, "update_object",
		updating("Task", id, `{"links": {"__op": "AddRelation", "objects": ["a1", "readOnly"]}}`))
	wantJSON(t, w.stored(t, members).Get("results.#.objectId"), `["a1", "readOnly"]`)
	succeed(t, ann, "update_object",
		updating("Task", id, `{"links": {"__op": "Batch", "ops": [{"__op": "RemoveRelation", "objects": ["a1"]}]}}`))
	wantJSON(t, w.stored(t, members).Get("results.#.objectId"), `["readOnly"]`)

	wantJSON(t, succeed(t, ann, "delete_object", row("Task", id)),
		fmt.Sprintf(`{"class_name": "Task", "object_id": %q, "deleted": true}`, id))
	if _, err := w.Master().Get(t.Context(), "Task", id); err == nil {
		t.Error("the row is still there")
	}
}

func TestBadDataChangesNothing(t *testing.T) {
	const invalid, blocked = "invalid_argument", "security_blocked"
	var many []string
	for i := range 101 {
		many = append(many, fmt.Sprintf(`"t%d"`, i))
	}
	var refusals []refusal
	for _, c := range []struct{ data, code, says string }{
		{`"titel": "x"`, "field_denied", "Did you mean: title"},
		{`"cost": 1`, "field_denied", "cannot be written"},
		{`"notes": "x"`, "field_denied", "cannot be written"},
		{`"_method": "DELETE"`, blocked, "reserved"},
		{`"ACL": {}`, blocked, "reserved"},
		{`"objectId": "b1"`, blocked, "reserved"},
		{`"object_id": "b1"`, "field_denied", ""},
		{`"createdAt": "2020-01-01"`, blocked, "reserved"},
		{`"title": 5`, invalid, "takes a string"},
		{`"title": "a", "Title": "b"`, invalid, "twice"},
		{`"title": "forbidden"`, "parse_error", "That title is not allowed."},
		{`"points": "many"`, invalid, "takes a number"},
		{`"due": "01/02/2025"`, invalid, "just one way"},
		{`"blob": {"_type": "Bytes", "base64": "aGk=..."}`, invalid, "whole"},
		{`"meta": {"b": {"__type": "Bytes", "base64": "aGk="}}`, invalid, "Bytes column"},
		{`"area": {"coordinates": [[0, 0], [0, 1], [0, 0]]}`, invalid, "three different points"},
		{`"doc": "../x"`, invalid, "uploaded file"},
		{`"tags": [{"__type": "File", "name": "a.txt"}]`, invalid, "File column"},
		{
			`"meta": {"f": {"_type": "File", "name": "a.txt", "url": "https://files.example/a.txt"}}`, invalid,
			"File column",
		},
		{`"place": {"latitude": 91, "longitude": 0}`, invalid, "latitude"},
		{`"tags": "a"`, invalid, "takes a list"},
		{`"tags": [1e999]`, invalid, "takes a number"},
		{`"tags": [{"className": "Card", "__redacted": true}]`, blocked, "__redacted"},
		{`"tags": [{"__op": "Delete"}]`, blocked, "__op"},
		{`"meta": {"a": {"$gt": 1}}`, blocked, "$gt"},
		{`"meta": {"a": {"sessionToken": "x"}}`, blocked, "sessionToken"},
		{`"meta": {"a": {"__type": "Relation", "className": "Task"}}`, invalid, "Relation"},
		{`"meta": ` + pointer("Task", "a1"), invalid, "plain JSON object"},
		{`"title.x": 1`, invalid, "dotted"},
		{`"parent": "a\u0000"`, "pointer_shape_mismatch", "object id"},
		{`"parent": "../x"`, invalid, `row "../x" of class Task, which was not found`},
		{`"parent": ` + pointer("Frozen", "f1"), "pointer_shape_mismatch", "Task"},
		{`"parent": "unreadable"`, invalid, "not found"},
		{`"card": "c1"`, "hidden_class", "not available"},
		{`"tags": [` + pointer("Card", "c1") + `]`, "hidden_class", "not available"},
		{`"links": ["a1"]`, invalid, "AddRelation"},
		{`"links": {"__op": "Delete"}`, invalid, "does not apply"},
		{`"links": {"__op": "AddRelation", "objects": [` + strings.Join(many, ",") + `]}`, invalid, "at most 100"},
		{`"title": {"__op": "Increment", "amount": 1}`, invalid, "does not apply"},
		{`"points": {"__op": "Increment"}`, invalid, "amount"},
		{`"points": {"__op": "SetOnInsert", "amount": 1}`, invalid, "Use one of"},
	} {
		// The good field beside the bad one must not be written either.
		data := `{"done": true, ` + c.data + `}`
		refusals = append(refusals, refusal{"update_object", updating("Task", "a1", data), c.code, c.says},
			refusal{"create_object", creating("Task", data), c.code, c.says})
	}
	w := sharedWorld(t)
	w.wantRefused(t, as(t, w.ann.SessionToken), append(refusals,
		refusal{"update_object", updating("Task", "a1", `{}`), invalid, "empty"},
		refusal{"update_object", updating("Task", "a1", `{"meta": {}, "meta.a": 1}`), invalid, "twice"},
		refusal{"update_object", updating("Task", "a1", `{"meta.ref.x": 1}`), invalid, "Give meta.ref whole"},
		refusal{"update_object", updating("Task", "a1", `{"meta.x": null}`), invalid, "Delete"},
		refusal{
			"update_object", updating("Task", "a1", `{"meta.x": 1, "meta.y": {"__op": "Delete"}}`), invalid,
			"two calls",
		},
		refusal{
			"update_object", updating("Task", w.task(t, "a", stack.Object{"meta": nil}), `{"meta.x": 1}`), invalid,
			"not a plain object",
		},
		refusal{
			"update_object", updating("Task", "a1", `{"tags": {"__op": "Add", "objects": [1]}}`), invalid,
			"holds no Array",
		},
		refusal{
			"update_object", updating("Task", "a1", `{"meta.x": {"__op": "Remove", "objects": [1]}}`), invalid,
			"holds no Array",
		},
		refusal{
			"update_object",
			updating("Task", w.task(t, "a", stack.Object{"points": 1e308}),
				`{"points": {"__op": "Increment", "amount": 1e308}}`), invalid, "largest",
		},
		refusal{"update_object", updating("Task", "../a1", `{"done": true}`), "parse_error", "not found"},
		refusal{"update_object", updating("Task", strings.Repeat("a", 1025), `{"done": true}`), invalid,
			"not an object id"},
		refusal{"create_object", creating("Task", `{"meta.a": 1}`), invalid, "dotted"},
		refusal{"create_object", creating("Open", `{"txet": "x"}`), invalid, "Did you mean: text"},
		refusal{"create_object", creating("Opne", `{}`), invalid, "Did you mean: Open"},
	)...)
}

func TestPermissionsAndPolicyRefuse(t *testing.T) {
	w := sharedWorld(t)
	const change = `{"title": "x"}`
	w.wantRefused(t, as(t, w.ann.SessionToken),
		refusal{"update_object", updating("Task", "readOnly", change), "access_denied", "do not let you update"},
		refusal{"delete_object", row("Task", "readOnly"), "access_denied", "do not let you delete"},
		refusal{"update_object", updating("Task", "unreadable", change), "parse_error", "not found"},
		refusal{"create_object", creating("Frozen", `{}`), "clp_denied", ""},
		refusal{"update_object", updating("Frozen", "f1", `{"text": "x"}`), "clp_denied", ""},
		refusal{"delete_object", row("Frozen", "f1"), "clp_denied", ""},
		refusal{"delete_object", row("Card", "c1"), "hidden_class", ""},
	)
	w.wantRefused(t, as(t, token("narrow")),
		refusal{"update_object", updating("Task", "a1", change), "parse_error", "not found"},
		refusal{"create_object", creating("Open", `{}`), "class_filter", ""},
	)
	w.wantRefused(t, as(t, token("root")),
		refusal{
			"update_object",
			updating("_Role", "roleA", `{"users": {"__op": "AddRelation", "objects": ["`+w.bob.ID+`"]}}`),
			"field_denied", "Parse's own",
		},
		refusal{"create_object", creating("Role", `{"name": "org_c"}`), "field_denied", "Parse's own"},
		refusal{"update_object", updating("_User", w.bob.ID, `{"email": "x@example.com"}`), "field_denied", ""},
		refusal{"update_object", updating("_User", w.bob.ID, `{"password": "x"}`), "security_blocked", ""},
		refusal{"update_object", updating("_User", w.bob.ID, `{"authData": {}}`), "security_blocked", ""},
		refusal{"delete_object", row("_User", w.bob.ID), "access_denied", "Parse's own"},
	)
	succeed(t, as(t, w.ann.SessionToken), "update_object", updating("User", w.ann.ID, `{"nickname": "Annie"}`))
	wantJSON(t, w.stored(t, "/users/"+w.ann.ID).Get("nickname"), `"Annie"`)
}

func TestNewRowsGetTheirACL(t *testing.T) {
	w := sharedWorld(t)
	for _, c := range []struct{ token, class, data, want string }{
		{
			w.ann.SessionToken, "Note", `{"secret": "s"}`,
			`{"team": "a", "secret": "s", "ACL": {"` + w.ann.ID + `": {"read": true}, "role:org_a": {"write": true}}}`,
		},
		{w.ann.SessionToken, "Open", `{}`, `{}`},
		{token("writer"), "Frozen", `{}`, `{}`},
		{token("writer"), "Owned", `{}`, `{"ACL": {}}`},
	} {
		id := succeed(t, as(t, c.token), "create_object", creating(c.class, c.data)).Get("object_id").Str
		wantJSON(t, w.stored(t, "/classes/"+c.class+"/"+id).Get("{team,secret,ACL}"), c.want)
	}
	w.wantRefused(t, as(t, ""), refusal{"create_object", creating("Owned", `{}`), "access_denied", "not signed in"})
}
