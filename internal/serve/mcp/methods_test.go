package mcp

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

func TestResults(t *testing.T) {
	const (
		prompt   = `{"ref":{"type":"ref/prompt","name":"overview"},"argument":`
		template = `{"ref":{"type":"ref/resource","uri":"parse://{className}/count"},"argument":`
	)
	for _, test := range []struct{ method, params, path, want string }{
		{"ping", `{}`, "result", `{}`},
		{"logging/setLevel", `{"level":"debug"}`, "result", `{}`},

		{"tools/list", `{"category":"QUERY"}`, "result.tools.#.name", `["echo","wait"]`},
		{"tools/list", `{"category":"none"}`, "result", `{"tools":[]}`},
		{"tools/list", `{}`, "result.tools.0", `{"name":"echo","title":"Echo","description":"a < b",` +
			`"inputSchema":{"type":"object","properties":{"text":{"type":"string"}}},` +
			`"annotations":{"title":"Echo","readOnlyHint":true,"destructiveHint":false,"openWorldHint":false},` +
			`"_meta":{"category":"Query"}}`},
		{"tools/list", `{"category":"mutation"}`, "result.tools.#.annotations", `[` +
			`{"title":"Create","readOnlyHint":false,"destructiveHint":false,"idempotentHint":false,` +
			`"openWorldHint":false},` +
			`{"title":"Update","readOnlyHint":false,"destructiveHint":true,"idempotentHint":true,` +
			`"openWorldHint":false},` +
			`{"title":"Method","readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,` +
			`"openWorldHint":true}]`},

		{"tools/call", `{"name":"echo","arguments":{"text":"é\n\""}}`, "result",
			`{"content":[{"type":"text","text":"{\"text\":\"é\\n\\\"\"}"}],"isError":false,` +
				`"structuredContent":{"text":"é\n\""}}`},
		{"tools/call", `{"name":"echo","arguments":null}`, "result.structuredContent", `{}`},
		{
			"tools/call", `{"name":"echo","arguments":{"txt":""}}`,
			`result._meta.parse\.error_code`, `"invalid_argument"`,
		},
		{"tools/call", `{"name":"count_objects","arguments":{"class_name":"Card"}}`, "result",
			`{"content":[{"type":"text","text":"Not for you."}],"isError":true,` +
				`"_meta":{"parse.error_code":"access_denied","parse.details":{"kind":"hidden_class"}}}`},

		{"resources/list", `{}`, "result.resources.0",
			`{"uri":"parse://Order/schema","name":"Order schema",` +
				`"description":"Fields and types of Order","mimeType":"application/json"}`},
		{"resources/list", `{}`, "result.resources.#", `6`},
		{
			"resources/templates/list", `{}`, "result.resourceTemplates.#.uriTemplate",
			`["parse://{className}/schema","parse://{className}/count"]`,
		},
		{"resources/read", `{"uri":"parse://Team"}`, "result",
			`{"contents":[{"uri":"parse://Team","mimeType":"application/json","text":"{\"class_name\":\"Team\"}"}]}`},
		{"resources/read", `{"uri":"parse://Card/count"}`, "error",
			`{"code":-32602,"message":"Not for you.",` +
				`"data":{"error_code":"access_denied","details":{"kind":"hidden_class"}}}`},

		{"prompts/list", `{}`, "result.prompts.0.arguments.#.required", `[true,false,false]`},
		{"prompts/get", `{"name":"overview","arguments":{"class_name":"Team","limit":3,"classes":null}}`, "result",
			`{"description":"Look at a class",` +
				`"messages":[{"role":"user","content":{"type":"text","text":"Show 3 of Team"}}]}`},

		{
			"completion/complete", prompt + `{"name":"class_name","value":"t"}}`, "result.completion",
			`{"values":["Team","Ticket"],"total":2,"hasMore":false}`,
		},
		{
			"completion/complete", prompt + `{"name":"classes","value":"Team, t"}}`,
			"result.completion.values", `["Team, Ticket"]`,
		},
		{"completion/complete", prompt + `{"name":"limit","value":""}}`, "result.completion.values", `[]`},
		{
			"completion/complete", template + `{"name":"className","value":"O"}}`,
			"result.completion.values", `["Order"]`,
		},
	} {
		t.Run(test.method, func(t *testing.T) {
			got := newFixture(t).client().rpc(test.method, test.params)
			got.want(test.path, test.want)
		})
	}
}

func TestBadParameters(t *testing.T) {
	const argument = `,"argument":{"name":"className","value":""}}`
	c := newFixture(t).client()
	for method, cases := range map[string][]string{
		"logging/setLevel": {`{}`, `{"level":"loud"}`},
		"tools/list":       {`{"cursor":"x"}`, `{"category":1}`},
		"tools/call":       {`{}`, `{"name":1}`, `{"name":"ecko"}`},
		"resources/list":   {`{"cursor":"v1.Gone"}`, `{"cursor":1}`},
		"resources/read": {
			`{}`, `{"uri":"Team"}`, `{"uri":"file://Team"}`, `{"uri":"parse://"}`,
			`{"uri":"parse://Team/"}`, `{"uri":"parse://Team/rows"}`,
			`{"uri":"parse://Team/count/x"}`, `{"uri":"parse://Team?include=*"}`,
			`{"uri":"parse://../schema"}`, `{"uri":"parse://Team/samples"}`,
		},
		"prompts/get": {
			`{"name":"overvue"}`, `{"name":"overview"}`, `{"name":"overview","arguments":[]}`,
			`{"name":"overview","arguments":{"class_name":"Team","limit":{}}}`,
		},
		"completion/complete": {
			`{}`, `{"ref":{}` + argument, `{"ref":{"type":"ref/prompt","name":"x"}` + argument,
			`{"ref":{"type":"ref/resource","uri":"parse://{className}/samples"}` + argument,
		},
	} {
		for _, params := range cases {
			if got := c.rpc(method, params); got.Code != 200 || got.get("error.code").Int() != codeInvalidParams {
				t.Errorf("%s %s: got %d %s", method, params, got.Code, got.Body)
			}
		}
	}
}

func TestStatelessResultsSayWhatTheyAre(t *testing.T) {
	c := newFixture(t).client()
	for _, test := range []struct{ method, name, params, scope string }{
		{"server/discover", "", "", `"private"`},
		{"tools/list", "", "", `"private"`},
		{"prompts/list", "", "", `"private"`},
		{"resources/list", "", "", `"private"`},
		{"resources/templates/list", "", "", `"private"`},
		{"resources/read", "=?base64?cGFyc2U6Ly9UZWFt?=", `"uri":"parse://Team",`, `"private"`},
		{"tools/call", "echo", `"name":"echo",`, ""},
		{"tools/call", "crash", `"name":"crash",`, ""},
	} {
		got := c.stateless(test.method, test.name).rpc(test.method, "{"+test.params+statelessMeta+"}")
		got.want("result.resultType", `"complete"`)
		got.want("result.cacheScope", test.scope)
		got.want(`result._meta.io\.modelcontextprotocol/serverInfo.name`, `"parse_mcp"`)
		got.wantHeader(headerSession, "")
		leaked := strings.Contains(got.Body.String(), "private cause")
		if got.get("result.ttlMs").Exists() != (test.scope != "") || leaked {
			t.Errorf("%s: got %s", test.method, got.Body)
		}
	}
}

func TestStructuredContentCanBeOmitted(t *testing.T) {
	c := newFixture(t, func(f *fixture) { f.config.OmitStructuredContent = true }).client()
	c.rpc("tools/call", `{"name":"echo"}`).want("result", `{"content":[{"type":"text","text":"{}"}],"isError":false}`)
}

func TestResourceReadsShareTheRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFixture(t, func(f *fixture) {
			f.app.RateLimit = agent.RateLimit{Calls: 1, Window: time.Minute}
		}).client()
		c.rpc("resources/read", `{"uri":"parse://Team"}`).wantStatus(200, 0)
		time.Sleep(500 * time.Millisecond)
		c.rpc("tools/call", `{"name":"echo"}`).
			want("result._meta", `{"parse.error_code":"rate_limited","parse.retry_after":59.5}`)
		c.rpc("resources/read", `{"uri":"parse://Team"}`).
			want("error.data", `{"error_code":"rate_limited","retry_after":59.5}`)
	})
}

func TestManyClasses(t *testing.T) {
	classes := make([]string, 2*classesPerPage+1)
	for i := range classes {
		classes[i] = fmt.Sprint("C", i)
	}
	c := newFixture(t, func(f *fixture) { f.setClasses(classes...) }).client()

	seen, pages := map[string]int{}, 0
	for cursor := `null`; cursor != "" && pages < 10; pages++ {
		page := c.rpc("resources/list", `{"cursor":`+cursor+`}`)
		for _, uri := range page.get("result.resources.#.uri").Array() {
			seen[uri.Str]++
		}
		cursor = page.get("result.nextCursor").Raw
	}
	for _, class := range classes {
		if n := seen["parse://"+class+"/count"]; n != 1 || pages != 3 {
			t.Fatalf("%s is listed %d times in %d pages", class, n, pages)
		}
	}

	got := c.rpc("completion/complete",
		`{"ref":{"type":"ref/prompt","name":"overview"},"argument":{"name":"class_name","value":""}}`)
	got.want("result.completion.[values.#,total,hasMore]", "[100,401,true]")
}

func TestQuotingRoundTrips(t *testing.T) {
	c := newFixture(t).client()
	var every strings.Builder
	for r := range rune(0x2100) {
		every.WriteRune(r)
	}
	arguments, err := json.Marshal(struct {
		Text string `json:"text"`
	}{every.String()})
	must(t, err)
	got := c.rpc("tools/call", `{"name":"echo","arguments":`+string(arguments)+`}`)
	got.want("result.structuredContent", got.get("result.content.0.text").Str)
	if got.get("result.structuredContent.text").Str != every.String() {
		t.Error("the text changed on the way")
	}
}
