package files

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"image"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("hello")) }

func TestOnlyAFileWithinTheViewIsRead(t *testing.T) {
	w := sharedWorld(t)
	file := w.Upload(t, "a.txt", []byte("hello"))
	ids := w.Create(t, "Guarded",
		stack.Object{"doc": file, "secret": file, "unlisted": file, "owner": w.ann.Pointer()},
		stack.Object{"doc": file, "ACL": stack.ReadableBy(w.ann.ID)},
		stack.Object{"doc": file, "kind": "filtered"},
		stack.Object{})
	ann, bob := as(t, w.ann, w.config()), as(t, w.bob, w.config())
	wantAll(t, ann.read(t, reading("Guarded", ids[0], "secret")).Raw, `"text":"hello"`)
	wantAll(t, ann.read(t, reading("Guarded", ids[1], "doc")).Raw, `"text":"hello"`)

	for _, id := range []string{ids[1], ids[2], "missing"} {
		bob.refused(t, "read_file", reading("Guarded", id, "doc"), security.ParseError, "Object not found")
	}
	for _, id := range []string{ids[0], ids[3]} {
		bob.refused(t, "read_file", reading("Guarded", id, "secret"), security.InvalidArgument, "has no file in secret")
	}
	ann.refused(t, "read_file", reading("Guarded", ids[0], "unlisted"), security.AccessDenied, "unlisted")
	ann.refused(t, "read_file", reading("Guarded", ids[0], "kind"), security.InvalidArgument, "such as doc")

	files := newHost(t)
	unsigned := reading("Signed", files.signed(t, w, []byte("hello")), "link")
	as(t, w.bob, w.config(files.URL)).refused(t, "read_file", unsigned, security.PermissionDenied, "HTTP 403")
}

func TestWithoutFilesThereIsNoSuchTool(t *testing.T) {
	w := sharedWorld(t)
	config := w.config()
	wantAll(t, as(t, w.ann, config).call(t, "get_schema", `{"class_name":"Note"}`).Raw, "read_file", "base64")
	config.Files = nil
	ann := as(t, w.ann, config)
	isListed := slices.ContainsFunc(ann.Tools(), func(tool *agent.Tool) bool { return tool.Name == "read_file" })
	if isListed || strings.Contains(ann.call(t, "get_schema", `{"class_name":"Note"}`).Raw, "read_file") {
		t.Error("read_file is offered")
	}
	ann.refused(t, "read_file", w.note(t, "a.txt", []byte("hello")), security.InvalidArgument, "has not set files")
}

func TestOnlyListedOriginsAreRequested(t *testing.T) {
	w, listed, other := sharedWorld(t), newHost(t), newHost(t)
	ann := as(t, w.ann, w.config(listed.URL))
	name := fmt.Sprint(w.Upload(t, "a b.txt", []byte("hello"))["name"])
	route, outside := w.URL+"/files/"+w.AppID+"/", other.serve(hello)
	for _, url := range []string{
		route + name, listed.serve(hello), listed.redirect(listed.serve(hello)) + "?signature=s",
		listed.redirect(route + name),
	} {
		wantAll(t, ann.read(t, w.link(t, url)).Raw, `"text":"hello"`)
	}
	for _, url := range []string{
		outside, listed.redirect(outside), listed.redirect(listed.redirect(outside)),
		other.URL + "/files/" + w.AppID + "/" + name, listed.URL + "@" + strings.TrimPrefix(outside, "http://"),
		w.URL + "/health", route + "../../health", route + "%2e%2e%2f%2e%2e%2fhealth",
		listed.redirect(w.URL + "/health"), "a.txt",
	} {
		ann.refused(t, "read_file", w.link(t, url), security.SecurityBlocked, "was not fetched")
	}
	loop := listed.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Path)
		w.WriteHeader(http.StatusFound)
	})
	ann.refused(t, "read_file", w.link(t, loop), security.InvalidArgument, "redirects more than")
	ann.refused(t, "read_file", w.link(t, route+"gone.txt"), security.InvalidArgument, "HTTP 404")

	if len(other.seen()) > 0 {
		t.Errorf("an origin that is not listed was asked for %s", other.seen()[0].URL)
	}
	for _, request := range listed.seen() {
		for header := range request.Header {
			if header != "User-Agent" && header != "Accept-Encoding" {
				t.Errorf("a request has the header %s", header)
			}
		}
	}
}

func TestAFileIsHeldToMaxSize(t *testing.T) {
	w, files := sharedWorld(t), newHost(t)
	config := w.config(files.URL)
	config.Files.MaxSize = 200_000
	ann := as(t, w.ann, config)
	zipped := func(size int) string {
		return files.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			_, _ = packer.Write(bytes.Repeat([]byte("a"), size))
			_ = packer.Close()
		})
	}
	wantAll(t, ann.read(t, w.link(t, zipped(200_000))).Raw, `"size":200000`)
	for _, args := range []string{
		w.link(t, zipped(200_001)), w.link(t, zipped(30<<20)), w.note(t, "a.txt", make([]byte, 200_001)),
	} {
		ann.refused(t, "read_file", args, security.InvalidArgument, "max_size")
	}
	short := files.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "100")
		hello(w, r)
	})
	ann.refused(t, "read_file", w.link(t, short), security.Unavailable, "holds the file")
}

func TestThroughCaddy(t *testing.T) {
	w, files := sharedWorld(t), newHost(t)
	caddy := harness.StartCaddy(t, harness.Site(harness.Handler(w.App, `
		files {
			origins `+files.URL+`
			max_size 1MiB
		}
		class Signed {
			file_fields link
		}
		agent users {
			auth parse_session
		}`)))
	ann := harness.Caller{URL: caddy.URL + "/mcp", Token: w.ann.SessionToken}
	args := reading("Signed", files.signed(t, w, sample(t, "rotated.jpg")), "link")
	var result struct {
		Content []struct {
			Type, Text, MIMEType string
			Data                 []byte
		}
		StructuredContent json.RawMessage
	}
	ann.RPC(t, "tools/call", `{"name":"read_file","arguments":`+args+`}`).Decode(t, &result)
	if len(result.Content) != 2 || result.Content[1].Type != "image" || result.StructuredContent != nil {
		t.Fatalf("the result is %+v", result)
	}
	shown := agent.Image{MIMEType: result.Content[1].MIMEType, Data: result.Content[1].Data}
	wantCorners(t, answer{images: []agent.Image{shown}}.picture(t), image.Pt(240, 160))

	scanned := reading("Signed", files.signed(t, w, sample(t, "scanned.pdf")), "doc")
	var scan harness.Result
	harness.AwaitPDFEngine(func() string {
		scan = ann.Call(t, "read_file", scanned)
		return scan.Text
	})
	wantAll(t, scan.Text, `"image":1`)
	text := ann.Call(t, "read_file", w.note(t, "a.txt", []byte("hello")))
	wantAll(t, gjson.GetBytes(text.Structured, "text").Str, "hello")

	files.Close()
	failed := ann.Call(t, "read_file", args)
	failed.WantError(t, "unavailable")
	harness.Eventually(t, "the log", func() bool { return strings.Contains(caddy.Log(), "fetching a file") })
	if strings.Contains(caddy.Log()+failed.Text+scan.Text+result.Content[0].Text, "signature") {
		t.Error("a signed URL is in a result or in the log")
	}
}
