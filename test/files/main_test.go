// Package files tests read_file and uploads against Parse Server, with file hosts of its own on loopback.
package files

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"image"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A world's Parse Server has a publicServerURL that nothing listens on.
type world struct {
	*harness.App
	ann, bob stack.User
}

var sharedWorld = harness.Shared(func(tb testing.TB) *world {
	cloud, err := filepath.Abs("testdata/cloud.js")
	harness.Check(tb, err)
	public := fmt.Sprintf("http://127.0.0.1:%d/api", harness.Port(tb))
	extra := map[string]any{"publicServerURL": public, "fileUpload": map[string]bool{"enableForAnonymousUser": true}}
	w := &world{App: harness.NewApp(tb, stack.ParseOptions{Cloud: cloud, Extra: extra})}
	w.ann, w.bob = w.User(tb, "ann"), w.User(tb, "bob")
	file := stack.Field{Type: "File"}
	fields := stack.Fields{"title": stack.String, "link": stack.String, "host": stack.String, "doc": file}
	guarded := stack.ReadOnly("*")
	guarded.ProtectedFields = map[string][]string{"*": {"secret"}, "userField:owner": {}}
	w.CreateClass(tb,
		stack.Class{Name: "Note", Fields: fields},
		stack.Class{Name: "Signed", Fields: fields},
		stack.Class{Name: "Guarded", CLP: guarded, Fields: stack.Fields{
			"doc": file, "secret": file, "unlisted": file, "owner": stack.PointerTo("_User"), "kind": stack.String,
		}})
	return w
})

func (w *world) config(origins ...string) agent.Config {
	links := security.ClassPolicy{FileFields: []string{"link"}}
	guarded := security.ClassPolicy{Fields: []string{"doc", "secret", "owner", "kind"}}
	return agent.Config{
		ServerURL: w.URL,
		AppID:     w.AppID,
		MasterKey: w.MasterKey,
		MongoURI:  w.DatabaseURI,
		Tools:     tools.Builtin(),
		Policy: security.Policy{
			Classes: map[string]security.ClassPolicy{"Note": links, "Signed": links, "Guarded": guarded},
		},
		Files:      &agent.Files{Origins: origins},
		Allow:      []agent.Switch{agent.WriteTools, agent.RawCRUD, agent.Bulk},
		UndoWindow: time.Hour,
		RateLimit:  agent.RateLimit{Off: true},
		Logger:     slog.New(slog.DiscardHandler),
	}
}

// note returns the arguments that read a new row's file.
func (w *world) note(tb testing.TB, name string, data []byte) string {
	tb.Helper()
	return reading("Note", w.Create(tb, "Note", stack.Object{"doc": w.Upload(tb, name, data)})[0], "doc")
}

// link returns the arguments that read the file behind a new row's URL.
func (w *world) link(tb testing.TB, url string) string {
	tb.Helper()
	return reading("Note", w.Create(tb, "Note", stack.Object{"link": url})[0], "link")
}

func reading(class, id, field string) string {
	return fmt.Sprintf(`{"class_name":%q,"object_id":%q,"field":%q}`, class, id, field)
}

// with adds members to arguments.
func with(args, members string) string { return strings.TrimSuffix(args, "}") + "," + members + "}" }

func sample(tb testing.TB, name string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", filepath.Base(name)))
	harness.Check(tb, err)
	return data
}

type caller struct {
	*agent.Agent
	approver agent.Approver
}

func as(tb testing.TB, user stack.User, config agent.Config) caller {
	tb.Helper()
	app, err := agent.NewApp(config)
	harness.Check(tb, err)
	tb.Cleanup(func() { harness.Check(tb, app.Close()) })
	filters := map[string]json.RawMessage{"Guarded": json.RawMessage(`{"kind":{"$ne":"filtered"}}`)}
	factory, err := app.Define(agent.Definition{Name: "users", Permissions: agent.Admin, Filters: filters})
	harness.Check(tb, err)
	admitted, err := factory.Admit(tb.Context(), agent.Caller{Scope: agent.SessionScope(user.SessionToken)})
	harness.Check(tb, err)
	return caller{Agent: admitted}
}

type answer struct {
	gjson.Result
	images []agent.Image
}

func (c caller) try(tb testing.TB, tool, args string) (got answer, err error) {
	harness.AwaitPDFEngine(func() string {
		got, err = c.tryOnce(tb, tool, args)
		if err == nil {
			return ""
		}
		return security.AsError(err).Message
	})
	return got, err
}

func (c caller) tryOnce(tb testing.TB, tool, args string) (answer, error) {
	var got answer
	result, err := c.Execute(tb.Context(), agent.Request{
		Tool:      tool,
		Arguments: json.RawMessage(args),
		Approver:  c.approver,
		OnImage:   func(image agent.Image) { got.images = append(got.images, image) },
	})
	got.Result = gjson.ParseBytes(result)
	return got, err
}

func (c caller) call(tb testing.TB, tool, args string) answer {
	tb.Helper()
	got, err := c.try(tb, tool, args)
	if err != nil {
		tb.Fatalf("%s %.300s: %v (%v)", tool, args, err, security.AsError(err).Cause)
	}
	return got
}

func (c caller) read(tb testing.TB, args string) answer {
	tb.Helper()
	return c.call(tb, "read_file", args)
}

// readAll follows next_call to the end.
func (c caller) readAll(tb testing.TB, args string) []answer {
	tb.Helper()
	const mostCalls = 500
	var all []answer
	for args != "" && len(all) < mostCalls {
		got := c.read(tb, args)
		all = append(all, got)
		args = got.Get("next_call.arguments").Raw
	}
	return all
}

// refused returns the message of a call that must fail with this code and these words.
func (c caller) refused(tb testing.TB, tool, args string, code security.Code, says string) string {
	tb.Helper()
	got, err := c.try(tb, tool, args)
	if err == nil {
		tb.Fatalf("%s %.300s gave %.300s, want a refusal that says %q", tool, args, got.Raw, says)
	}
	failure := security.AsError(err)
	if failure.Code != code || !strings.Contains(failure.Message, says) || len(got.images) > 0 {
		tb.Errorf("%s %.300s: %s: %s (%v), want %s and %q", tool, args, failure.Code, err, failure.Cause, code, says)
	}
	return failure.Message
}

// picture decodes the one image of an answer.
func (a answer) picture(tb testing.TB) image.Image {
	tb.Helper()
	if len(a.images) != 1 {
		tb.Fatalf("%d images came with %s, want 1", len(a.images), a.Raw)
	}
	decoded, format, err := image.Decode(bytes.NewReader(a.images[0].Data))
	harness.Check(tb, err)
	if a.images[0].MIMEType != "image/"+format {
		tb.Errorf("a %s image has the type %s", format, a.images[0].MIMEType)
	}
	return decoded
}

func wantAll(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is missing from %.1500q", part, text)
		}
	}
}

// A host serves files beside Parse Server, and keeps the requests that it gets.
type host struct {
	*httptest.Server
	*http.ServeMux

	mu       sync.Mutex
	requests []*http.Request
}

func newHost(tb testing.TB) *host {
	h := &host{ServeMux: http.NewServeMux()}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.requests = append(h.requests, r)
		h.mu.Unlock()
		h.ServeHTTP(w, r)
	}))
	tb.Cleanup(h.Close)
	return h
}

func (h *host) seen() []*http.Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.requests
}

// serve returns the URL of a new handler.
func (h *host) serve(handler http.HandlerFunc) string {
	path := "/" + rand.Text()
	h.Handle(path, handler)
	return h.URL + path
}

func (h *host) redirect(to string) string {
	return h.serve(http.RedirectHandler(to, http.StatusFound).ServeHTTP)
}

// signed returns a new row of Signed, whose doc and link both lead to data that needs a signature.
func (h *host) signed(tb testing.TB, w *world, data []byte) string {
	name := rand.Text()
	mac := hmac.New(sha256.New, []byte("sample-key"))
	mac.Write([]byte("/" + name))
	signature := hex.EncodeToString(mac.Sum(nil))
	h.HandleFunc("/"+name, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("signature") != signature {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = w.Write(data)
	})
	link := h.URL + "/" + name
	doc := stack.Object{"__type": "File", "name": name, "url": link}
	return w.Create(tb, "Signed", stack.Object{"host": h.URL, "link": link, "doc": doc})[0]
}

// eachWay reads data from Parse Server's own storage, and through an afterFind that signs its URL.
func eachWay(t *testing.T, data []byte, check func(*testing.T, answer)) {
	w, files := sharedWorld(t), newHost(t)
	ann := as(t, w.ann, w.config(files.URL))
	id := files.signed(t, w, data)
	for way, args := range map[string]string{
		"stored":      w.note(t, "misnamed.txt", data),
		"signed File": reading("Signed", id, "doc"),
		"signed link": reading("Signed", id, "link"),
	} {
		t.Run(way, func(t *testing.T) { check(t, ann.read(t, args)) })
	}
}
