package mcp

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

// discard is a ResponseWriter that costs next to nothing.
type discard struct {
	header http.Header
	status int
	size   int
}

func (d *discard) Header() http.Header            { return d.header }
func (d *discard) WriteHeader(status int)         { d.status = status }
func (d *discard) Write(p []byte) (int, error)    { d.size = len(p); return len(p), nil }
func (*discard) SetReadDeadline(time.Time) error  { return nil }
func (*discard) SetWriteDeadline(time.Time) error { return nil }

// BenchmarkToolCall measures the handler with no network, including Admit and Execute. The
// "execute" rows are Execute alone, so the difference is what the wire costs.
func BenchmarkToolCall(b *testing.B) {
	const row = `{"objectId":"Ab3dE6gH9k","subject":"The printer on floor 2 is out of toner","open":true,"total":12}`
	for _, size := range []struct {
		name string
		rows int
	}{{"tiny", 0}, {"20KB", 200}} {
		output := json.RawMessage(`{"results":[` + strings.Repeat(row+",", size.rows) + `{}]}`)
		f := newFixture(b, func(f *fixture) {
			run := func(context.Context, *agent.Call) (any, error) { return output, nil }
			f.app.Tools = []*agent.Tool{{Name: "rows", Run: run}}
		})
		b.Run(size.name+"/session", func(b *testing.B) {
			benchmarkPost(b, f.client().initialize(latestSessionVersion), `{"name":"rows"}`, 2*len(output))
		})
		b.Run(size.name+"/stateless", func(b *testing.B) {
			c := f.client().stateless("tools/call", "rows")
			benchmarkPost(b, c, `{"name":"rows",`+statelessMeta+`}`, 2*len(output))
		})
		b.Run(size.name+"/execute", func(b *testing.B) {
			r := f.client().request(b.Context(), http.MethodPost, nil)
			b.ReportAllocs()
			for b.Loop() {
				caller, err := f.config.Authenticate(r)
				if err == nil {
					_, err = caller.Execute(r.Context(), agent.Request{Tool: "rows", Arguments: json.RawMessage("{}")})
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func benchmarkPost(b *testing.B, c client, params string, minSize int) {
	b.Helper()
	body := rpcBody("1", "tools/call", params)
	c.post(body).want("result.isError", "false")
	reader := strings.NewReader(body)
	r, w := c.request(b.Context(), http.MethodPost, reader), &discard{header: http.Header{}}
	r.Body = io.NopCloser(reader)
	b.ReportAllocs()
	for b.Loop() {
		reader.Reset(body)
		clear(w.header)
		c.handler.ServeHTTP(w, r)
		if w.status != http.StatusOK || w.size < minSize {
			b.Fatalf("got HTTP %d with %d bytes", w.status, w.size)
		}
	}
}
