package files

import (
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// counted returns a Config whose uploads are counted on their way to Parse Server.
func (w *world) counted(tb testing.TB) (agent.Config, *atomic.Int32) {
	uploads := new(atomic.Int32)
	config := w.config()
	config.ServerURL = w.Behind(tb, func(r *http.Request) bool {
		if r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/files/") {
			uploads.Add(1)
		}
		return true
	}).URL
	return config, uploads
}

func wantUploads(tb testing.TB, uploads *atomic.Int32, want int32) {
	tb.Helper()
	if got := uploads.Swap(0); got != want {
		tb.Errorf("%d files were uploaded, want %d", got, want)
	}
}

func creating(doc string) string { return `{"class_name":"Note","data":{"doc":` + doc + `}}` }

func updating(id, doc string) string { return with(creating(doc), fmt.Sprintf(`"object_id":%q`, id)) }

func (c caller) wantText(tb testing.TB, id, want string) {
	tb.Helper()
	if got := c.read(tb, reading("Note", id, "doc")); got.Get("text").Str != want {
		tb.Errorf("the file is %s, want the text %q", got.Raw, want)
	}
}

func TestAFileIsUploadedOnlyOnceApproved(t *testing.T) {
	w := sharedWorld(t)
	config, uploads := w.counted(t)
	config.RequireApproval = []agent.Tier{agent.Write}
	ann := as(t, w.ann, config)
	data := asPNG(t, corners(600, 400))
	content := base64.StdEncoding.EncodeToString(data)
	doc := fmt.Sprintf(`{"name":"a b.png","base64":%q}`, content)
	id := w.Create(t, "Note", stack.Object{})[0]

	for tool, args := range map[string]string{
		"create_object":  creating(doc),
		"update_object":  updating(id, doc),
		"create_objects": `{"class_name":"Note","rows":[{"doc":` + doc + `}]}`,
		"update_objects": with(creating(doc), fmt.Sprintf(`"ids":[%q]`, id)),
	} {
		verdict := agent.Denied
		ann.approver = func(_ context.Context, proposal agent.Proposal) agent.Verdict {
			wantUploads(t, uploads, 0)
			wantAll(t, proposal.Message, "a b.png", "image/png", "B)")
			wantAll(t, string(proposal.Preview), fmt.Sprint(`{"name":"a b.png","type":"image/png","size":`, len(data)))
			if strings.Contains(proposal.Message+string(proposal.Preview), content[:40]) {
				t.Errorf("the preview of %s has the file's content", tool)
			}
			return agent.Verdict{Outcome: verdict}
		}
		ann.refused(t, tool, args, security.ApprovalDenied, "Not approved")
		if strings.HasSuffix(tool, "s") {
			wantAll(t, ann.call(t, tool, with(args, `"dry_run":true`)).Get("sample").Raw, `"type":"image/png"`)
		}
		wantUploads(t, uploads, 0)
		verdict = agent.Approved
		ann.call(t, tool, args)
		wantUploads(t, uploads, 1)
	}
	got := ann.read(t, reading("Note", id, "doc"))
	wantAll(t, got.Raw, `_a b.png"`, fmt.Sprint(`"size":`, len(data)))
	wantCorners(t, got.picture(t), image.Pt(600, 400))
}

func TestAnUploadIsRepeatedAndUndoneAsAnyChangeIs(t *testing.T) {
	w := sharedWorld(t)
	config, uploads := w.counted(t)
	ann := as(t, w.ann, config)
	args := with(creating(`{"name":"a.json","text":"{\"a\":\"Größe\"}"}`), `"idempotency_key":"first"`)
	id := ann.call(t, "create_object", args).Get("object_id").Str
	wantAll(t, ann.call(t, "create_object", args).Raw, id)
	wantUploads(t, uploads, 1)
	ann.wantText(t, id, `{"a":"Größe"}`)

	stored := ann.read(t, reading("Note", id, "doc")).Get("name").Raw
	change := ann.call(t, "update_object", updating(id, `{"name":`+stored+`,"text":"second"}`))
	ann.wantText(t, id, "second")
	ann.call(t, "undo_change", `{"change_id":`+change.Get("change_id").Raw+`}`)
	ann.wantText(t, id, `{"a":"Größe"}`)
}

func TestManyRowsGetTheirFiles(t *testing.T) {
	w := sharedWorld(t)
	config, uploads := w.counted(t)
	ann := as(t, w.ann, config)
	made := ann.call(t, "create_objects", `{"class_name":"Note","rows":[
		{"title":"many","doc":{"name":"a.txt","text":"one"}},
		{"title":"many","doc":{"name":"unwanted.txt","text":"two"}},
		{"title":"many","doc":{"name":"a.txt","text":"three"}}]}`)
	wantAll(t, made.Raw, "was not uploaded", "Not that one")
	wantUploads(t, uploads, 3)
	rows := ann.call(t, "query_class", `{"class_name":"Note","where":{"title":"many"}}`)
	ids := rows.Get("results.#.objectId").Array()
	var texts string
	for _, id := range ids {
		texts += ann.read(t, reading("Note", id.Str, "doc")).Get("text").Str
	}
	if texts != "onethree" && texts != "threeone" {
		t.Fatalf("the rows have the files %q", texts)
	}

	ann.call(t, "update_objects", with(creating(`{"name":"b.txt","text":"shared"}`), `"where":{"title":"many"}`))
	wantUploads(t, uploads, 1)
	for _, id := range ids {
		ann.wantText(t, id.Str, "shared")
	}

	ann.call(t, "create_objects", `{"class_name":"Note","rows":[{"title":"many"},{"title":"many"},{"title":"many"}]}`)
	unwanted := with(creating(`{"name":"unwanted.txt","text":"shared"}`), `"where":{"title":"many"}`)
	wantAll(t, ann.call(t, "update_objects", unwanted).Raw, `"failed":5`, "Not that one")
	wantUploads(t, uploads, 3)

	lapse := with(creating(`{"name":"lapse.txt","text":"later"}`), `"where":{"title":"many"}`)
	wantAll(t, ann.call(t, "update_objects", lapse).Raw, `"changed":4`, `"failed":1`, "The storage is away")
	wantUploads(t, uploads, 2)
}

func TestABadUploadIsRefused(t *testing.T) {
	w := sharedWorld(t)
	config, uploads := w.counted(t)
	config.Files.MaxSize = 10
	ann := as(t, w.ann, config)
	for doc, says := range map[string]string{
		`{"name":"a.txt","text":"12345678901"}`:                "max_size",
		`{"name":"a.txt","text":""}`:                           "empty",
		`{"name":"a.txt","text":"a","base64":"YQ=="}`:          "one string",
		`{"name":"a.txt","text":{"a":1}}`:                      "one string",
		`{"text":"a"}`:                                         "takes a name",
		`{"name":"a.txt","content":"a"}`:                       `no key "content"`,
		`{"name":"../a.txt","text":"a"}`:                       "cannot name a file",
		`{"name":"a.png","base64":"data:image/png;base64,YQ"}`: "not valid",
	} {
		ann.refused(t, "create_object", creating(doc), security.InvalidArgument, says)
	}
	wantUploads(t, uploads, 0)

	const doc = `{"name":"a.txt","text":"a"}`
	message := as(t, w.bob, config).refused(t, "create_object", creating(doc), security.ParseError, "Only Ann")
	wantAll(t, message, "Nothing was changed")
	config.Files = nil
	as(t, w.ann, config).refused(t, "create_object", creating(doc), security.InvalidArgument, "has not set files")
	wantUploads(t, uploads, 1)
}

func TestANameThatWasNeverUploadedIsRefused(t *testing.T) {
	w := sharedWorld(t)
	name := fmt.Sprintf("%q", w.Upload(t, "a b.txt", []byte("hello"))["name"])
	for _, files := range []*agent.Files{nil, {}} {
		config := w.config()
		config.Files = files
		ann := as(t, w.ann, config)
		id := ann.call(t, "create_object", creating(name)).Get("object_id").Str
		for tool, args := range map[string]string{
			"create_object":  creating(`"made-up.txt"`),
			"update_object":  updating(id, `{"__type":"File","name":"made-up.txt"}`),
			"create_objects": `{"class_name":"Note","rows":[{"doc":{"name":"made-up.txt"}}]}`,
			"update_objects": with(creating(`"made-up.txt"`), fmt.Sprintf(`"ids":[%q]`, id)),
		} {
			ann.refused(t, tool, args, security.InvalidArgument, "No file named")
		}
	}
}
