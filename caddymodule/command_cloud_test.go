package caddymodule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/internal/cloudcode"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/inspect"
)

// everywhere is Cloud Code that has a text in each place from which init copies one.
const everywhere = `const text = %s;
Parse.Cloud.define(text, () => {});
Parse.Cloud.define(text + '_', () => {});
Parse.Cloud.define(unknown[%[1]s], () => {});
Parse.Cloud.define('names', (r) => r.params[text] + r.params[text + '_'] + r.headers[text]);
Parse.Cloud.define('values', () => {}, { fields: {
	a: { default: text }, b: { options: [text, 'x', text], default: text }, c: { options: ['x'], default: text },
	d: { type: Number, options: [1, 1.5, 1e21], default: text }, e: { options: [true], default: true },
	f: { type: Array, default: text, options: [text] }, bookId: { default: text }, g: { options: [1, text] },
} });`

func FuzzFunctionBlocks(f *testing.F) {
	for _, text := range []string{
		"", " ", "plain", "two words", "a-b", "a.b:c", "_a", "9", "é", "query_class", "lean", "search", "fetch",
		"import", "userId", "bookId", "objectId", "className", "dry_run", "dryRun", "idempotency_key", "sessionToken",
		"sessiontoken", "X-Session-Token", "cursor", "limit", "ACL", "__proto__", "constructor", "$gt", "null", "true",
		"a\nrespond 200", "a\r}", "a\u2028b", "\x1b[2J", "{$PARSE_MASTER_KEY}", "{env.HOME}", "{param.a}", "{", "}",
		"`", `"`, `\`, "#", "<<END", "a,", strings.Repeat("long", 30),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		source := &fstest.MapFile{Data: fmt.Appendf(nil, everywhere, strconv.Quote(text))}
		name := strings.ToValidUTF8(strings.ReplaceAll("main"+text+".js", "/", ""), "")
		found, err := cloudcode.Scan(t.Context(), fstest.MapFS{name: source})
		if err != nil {
			t.Fatal(err)
		}
		blocks, gaps := inspect.FunctionBlocks(found, []string{"Book"})
		lines := slices.Concat(blocks...)
		commented := "# " + strings.Join(slices.Concat(lines, gaps), "\n# ")
		tokens, err := caddyfile.Tokenize([]byte(commented), "Caddyfile")
		hasEffect := strings.ContainsAny(commented, "`\r\x1b") || strings.Contains(commented, "{$")
		if err != nil || len(tokens) > 0 || hasEffect {
			t.Fatalf("this is more than a comment (%v):\n%s", err, commented)
		}
		site := ":80 {\nparse_mcp {\nserver_url http://127.0.0.1:1/parse\napp_id a\nmaster_key m\n" +
			"agent users {\nauth parse_session\n}\n" + strings.Join(lines, "\n") + "\n}\n}"
		if _, err := adapt(site); err != nil {
			t.Errorf("%v, in:\n%s", err, site)
		}
	})
}
