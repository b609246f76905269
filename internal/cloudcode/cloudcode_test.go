package cloudcode

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
)

// files holds sources by name.
type files map[string]string

func scan(t testing.TB, sources files) *Findings {
	t.Helper()
	folder := fstest.MapFS{}
	for name, source := range sources {
		folder[name] = &fstest.MapFile{Data: []byte(source)}
	}
	found, err := Scan(t.Context(), folder)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// signatures spells each function as name(param!:type=default[values] ^header ...), where ! is
// required, ... may take more, and ? is an unread handler.
func signatures(found *Findings) string {
	var all []string
	for _, function := range found.Functions {
		var parts []string
		for _, param := range function.Params {
			parts = append(parts, spell(param))
		}
		for _, header := range function.Headers {
			parts = append(parts, "^"+header)
		}
		if function.MayTakeMore {
			parts = append(parts, "...")
		}
		if function.Unread {
			parts = append(parts, "?")
		}
		if function.NeedsMaster {
			parts = append(parts, "master")
		}
		all = append(all, function.Name+"("+strings.Join(parts, " ")+")")
	}
	return strings.Join(all, " ")
}

func spell(param *Param) string {
	text := param.Name
	if param.Required {
		text += "!"
	}
	if param.Type != "" {
		text += ":" + param.Type
	}
	if param.Default != nil {
		text += "=" + string(param.Default)
	}
	if param.Values != nil {
		text += fmt.Sprintf("%s", param.Values)
	}
	return text
}

var oneFileCases = []struct{ name, source, want string }{
	{"members", `Parse.Cloud.define("f", async (req) => [req.params.a, req.params["b-c"], req?.params?.d, req.user.x])`,
		"f(a b-c d)"},
	{"old style", `Parse.Cloud.define('f', function (request, response) { response.success(request.params.a) })`,
		"f(a)"},
	{"destructuring", `Parse.Cloud.define('f', ({ params: { a, b: renamed, c = 5, d: { e } }, user }) => {})`,
		"f(a b c:number=5 d:object)"},
	{"variables", `Parse.Cloud.define('f', (r) => {
		const { params } = r; let p; p = params || {}; const { a, ...rest } = p; return rest.b })`, "f(a b)"},
	{"shadowing", `Parse.Cloud.define('f', (req) => {
		others.map((req) => req.params.no); { const req = other; req.params.never } return req.params.a })`, "f(a)"},
	{"callbacks", `Parse.Cloud.define('f', (req) => query.find().then(() => req.params.a))`, "f(a)"},
	{"types from use", `Parse.Cloud.define('f', ({ params: p }) => {
		p.a.trim(); p.b.map(g); for (const x of p.c) {} p.d || 10; p.e ?? false; p.f.length; Number(p.g); p.h > 0 })`,
		"f(a:string b:array c:array d:number e:boolean f g:number h:number)"},
	{"headers", `Parse.Cloud.define('f', (req) => req.headers['sessiontoken'] + req.headers.origin)`,
		"f(^sessiontoken ^origin)"},
	{"mentions", "// Parse.Cloud.define('a', f)\n/* Parse.Cloud.define('b', f) */\n" +
		"const s = \"Parse.Cloud.define('c', f)\", t = `Parse.Cloud.define('d', ${1 / 2})`;\n" +
		"if (s) /Parse.Cloud.define('e', f)[/'\"`]/.test(s);\n" +
		"Parse.Cloud.define('real', (req) => `req.params.no ${req.params.a}` /* req.params.never */)", "real(a)"},
	{"other defines", `define('a', f); customElements.define('b', f); Parse.Cloud.job('c', (r) => r.params.x);
		Parse.Cloud.beforeSave('D', (r) => r.params.y); Parse.Cloud.run('e')`, ""},
	{"aliases", `const { define } = Parse.Cloud; const C = Parse.Cloud; const d = C.define.bind(C);
		const { Cloud: { define: e } } = require('parse/node');
		define('a', () => {}); C.define('b', () => {}); d('c', () => {}); e('d', () => {});
		global.Parse['Cloud']['define']('e', () => {})`, "a() b() c() d() e()"},
	{"imported Parse", `import P, { Cloud } from 'parse/node';
		P.Cloud.define('a', () => {}); Cloud.define('b', () => {})`, "a() b()"},
	{"named handlers", `Parse.Cloud.define('a', later); function later(r) { return r.params.x }
		const all = { b(r) { return r.params.y } }; Parse.Cloud.define('b', all.b);
		class C { static async c(r) { return r.params.z } } Parse.Cloud.define('c', C.c.bind(C))`, "a(x) b(y) c(z)"},
	{"names", "const P = 'v1'; const N = Object.freeze({ a: 'it\\'s \"é\"' }); const h = () => {};" +
		"Parse.Cloud.define(`${P}:a`, h); Parse.Cloud.define(P + '-b', h); Parse.Cloud.define(N.a, h)",
		`it's "é"() v1-b() v1:a()`},
	{"loops", `const all = { a: (r) => r.params.x, b: (r) => r.params.y };
		Object.entries(all).forEach(([name, h]) => Parse.Cloud.define(name, h));
		for (const name in all) Parse.Cloud.define('in_' + name, all[name]);
		for (const key of ['c', 'd']) Parse.Cloud.define(key, (r) => r.params[key])`,
		"a(x) b(y) c(c) d(d) in_a(x) in_b(y)"},
	{"wrappers", `const signedIn = (h) => async (req) => { check(req.user); return h(req.user, req.params) };
		function add(name, h) { Parse.Cloud.define(name, signedIn(h)) }
		add('a', (user, { x }) => x); add('b', (user, params) => params.y)`, "a(x) b(y)"},
	{"helpers", `function page({ skip = 0 }) { return page({}) }
		Parse.Cloud.define('f', (req) => { console.log(req.params); page(req.params) })`, "f(skip:number=0)"},
	{"a package's wrapper", `Parse.Cloud.define('f', require('wrap')((req) => req.params.a))`, "f(a ...)"},
	{"lost parameters", `Parse.Cloud.define('a', (r) => row.save(r.params));
		Parse.Cloud.define('b', (r) => r.params[key]); Parse.Cloud.define('c', (r) => ({ ...r.params }));
		Parse.Cloud.define('d', require('pkg').d)`, "a(...) b(...) c(...) d(?)"},
	{"nested parameters", `function inner({ options: { given } }) { return given.x }
		Parse.Cloud.define('a', (r) => Parse.Push.send({ data: { payload: r.params } }));
		Parse.Cloud.define('b', (r) => queue.addAll([r.params]));
		Parse.Cloud.define('c', (r) => inner({ options: { given: r.params } }));
		Parse.Cloud.define('d', (r) => { const o = {}; o.self = o; send(o) })`, "a(...) b(...) c(x) d()"},
	{"defined later", `module.exports = (Parse) => { ready.then(() => Parse.Cloud.define('f', (r) => r.params.a)) }`,
		"f(a)"},
	{"defined twice", `Parse.Cloud.define('f', (r) => r.params.a); Parse.Cloud.define('f', (r) => r.params.b)`, "f(b)"},
	{"early return", "#!/usr/bin/env node\nif (!global.Parse) return;\nParse.Cloud.define('f', () => {})", "f()"},
	{"fields as a list", `Parse.Cloud.define('f', (r) => r.params.c, { fields: ['a', 'b'], requireMaster: true })`,
		"f(a! b! c master)"},
	{"fields", `const KINDS = ['x', 'y']; const shared = { id: { type: String, required: true } };
		Parse.Cloud.define('f', ({ params: { id = 'no' } }) => {}, { fields: {
			...shared, kind: { options: KINDS, default: 'x', required: true }, n: { type: Number, default: -1.5 },
			on: { type: Boolean }, tags: { type: Array }, one: { options: 7 }, bare: Object,
			checked: { options: (v) => v > 1 }, partly: { options: ['a', other] } } })`,
		`f(id!:string kind:string="x"["x" "y"] n:number=-1.5 on:boolean tags:array one:number[7] bare:object ` +
			`checked partly)`},
	{"a validator function", `Parse.Cloud.define('f', () => {}, (r) => { if (!r.params.a) throw 'no' })`, "f(a)"},
}

func TestFindsWhatOneFileDefines(t *testing.T) {
	for _, c := range oneFileCases {
		for _, name := range []string{"main.js", "main.ts"} {
			found := scan(t, files{name: c.source})
			if got := signatures(found); got != c.want || found.Gaps != nil {
				t.Errorf("%s, as %s:\n got %s\nwant %s\ngaps %q", c.name, name, got, c.want, found.Gaps)
			}
		}
	}
}

func TestFollowsImports(t *testing.T) {
	found := scan(t, files{
		"main.js": `import a from './fn/a.js'; import { b as renamed } from './fn';
			import * as all from './fn/index.js';
			import d from './fn/d.cjs'; import { e } from './typed.js'; import { def } from './def.mjs';
			Parse.Cloud.define('a', a); Parse.Cloud.define('b', renamed); Parse.Cloud.define('c', all.c);
			Parse.Cloud.define('d', d); def('e', e); const late = await import('./fn/a.js'); def('f', late.default)`,
		"old.js": `const { g } = require('./fn/g'); Parse.Cloud.define('g', g);
			Parse.Cloud.define('h', require('./fn/g').h); const built = require('./built');
			Parse.Cloud.define('i', (r) => (0, built.i)(r))`,
		"def.mjs":     `export const def = Parse.Cloud.define`,
		"fn/a.js":     `import '../main.js'; export default async function (request) { return request.params.a1 }`,
		"fn/index.js": `export * from './b'; export { default as c } from './c'`,
		"fn/b.js":     `const inner = (r) => r.params.b1; export { inner as b }`,
		"fn/c.js":     `export default ({ params }) => params.c1`,
		"fn/d.cjs":    `module.exports = function (r) { return r.params.d1 }`,
		"fn/g.js":     `exports.g = (r) => r.params.g1; module.exports.h = (r) => r.params.h1`,
		"built.js": `exports.i = void 0; exports.i = i;
			function i(r) { return __awaiter(this, void 0, void 0, function* () { return r.params.i1 }) }`,
		"typed.ts": `import type { Request } from 'x'; interface P { e1: string } enum Names { J = 'j' }
			export async function e<T>(r: Request<P>): Promise<T> { return (r.params as P).e1! as T }
			@sealed class K { @log private k(@inject r: Request) { return <string>r.params.j1 } }
			Parse.Cloud.define<(p: P) => void>(Names.J, new K().k satisfies unknown)`,
		"types.d.ts": `export const a: number`,
	})
	const want = "a(a1) b(b1) c(c1) d(d1) e(e1) f(a1) g(g1) h(h1) i(i1) j(j1)"
	if got := signatures(found); got != want || found.Gaps != nil {
		t.Errorf("got %s\nwant %s\ngaps %q", got, want, found.Gaps)
	}
}

func TestReadsFilesAsEditorsSaveThem(t *testing.T) {
	const source = "// Größe\nParse.Cloud.define('f', (req) => {\n  return req.params.a\n})\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(source)
	if err != nil {
		t.Fatal(err)
	}
	for form, saved := range map[string]string{
		"CRLF and a mark": "\ufeff" + strings.ReplaceAll(source, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(source, "\n", "\r"),
		"Latin-1":         strings.ReplaceAll(source, "öß", "\xf6\xdf"),
		"UTF-16":          utf16,
	} {
		if got := signatures(scan(t, files{"MAIN.JS": saved})); got != "f(a)" {
			t.Errorf("%s: got %s", form, got)
		}
	}
}

func TestSaysWhatItCouldNotRead(t *testing.T) {
	const defines = "Parse.Cloud.define('skipped', () => {})\n"
	dir := t.TempDir()
	for name, source := range (files{
		"main.js": `require('../common/more'); Parse.Cloud.define('f', () => {}); const names = ['a', 'b'];
			for (let i = 0; i < 2; i++) Parse.Cloud.define(names[i], () => {});
			Parse.Cloud.define(test ? 'c' : 'd', () => {})`,
		"broken.js":               defines + "const key = sk live;",
		"bundle.js":               defines + strings.Repeat(" ", maxFileBytes),
		"deep.js":                 defines + strings.Repeat("[", maxFileBytes-len(defines)),
		"node_modules/p/index.js": defines,
		".git/hooks/hook.js":      defines,
		"README.md":               defines,
	}) {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(".", filepath.Join(dir, "loop")); err != nil {
		t.Fatal(err)
	}
	found, err := Scan(t.Context(), os.DirFS(dir))
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"loop was not read: it is a link.",
		"node_modules was not read: it holds packages.",
		"broken.js was not read: it has a syntax error on line 2.",
		"bundle.js was not read: it is over 1 MiB.",
		"deep.js was not read: it is nested too deeply.",
		"../common/more was not read: it is outside the folder.",
		"main.js defines a function whose name is worked out as it runs, from names[i].",
		`main.js defines a function whose name is worked out as it runs, from test ? "c" : "d".`,
	}
	if !slices.Equal(found.Gaps, want) || signatures(found) != "f()" {
		t.Errorf("got %s, and the gaps:\n%s", signatures(found), strings.Join(found.Gaps, "\n"))
	}
}

func TestGivesUpOnCodeThatBranchesWithoutEnd(t *testing.T) {
	var source strings.Builder
	for i := range maxCallDepth {
		fmt.Fprintf(&source, "function f%d(r) { %s }\n", i, strings.Repeat(fmt.Sprintf("f%d(r);", i+1), 10))
	}
	found := scan(t, files{"main.js": source.String() + "Parse.Cloud.define('f', f0)"})
	if len(found.Gaps) != 1 || !strings.Contains(found.Gaps[0], "too tangled") {
		t.Errorf("gaps: %q", found.Gaps)
	}
}

func FuzzScan(f *testing.F) {
	for _, c := range oneFileCases {
		f.Add(c.source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		found := scan(t, files{"main.js": source, "index.ts": source})
		for _, function := range found.Functions {
			if len(function.Files) == 0 || len(function.Params) > maxParams {
				t.Errorf("%q has the files %q and %d parameters", function.Name, function.Files, len(function.Params))
			}
		}
		if found.Files < 2 && len(found.Gaps) == 0 {
			t.Error("a file was passed over in silence")
		}
	})
}
