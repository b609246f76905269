package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func sdkHandler() http.Handler {
	server := sdk.NewServer(&sdk.Implementation{Name: "reference", Version: "1"}, nil)
	server.AddTool(&sdk.Tool{Name: "echo", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{}, nil
		})
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
}

// Where the SDK refuses in plain text there is no code to compare, so only the status is.
func TestStatelessValidationAgreesWithTheSDK(t *testing.T) {
	const (
		future       = "2099-01-01"
		version      = `"` + metaVersion + `":"` + statelessVersion + `"`
		capabilities = `"` + metaCapabilities + `":`
	)
	base := newFixture(t).client()
	list, call := base.stateless("tools/list", ""), base.stateless("tools/call", "echo")
	body := func(method, params string) string { return rpcBody("1", method, "{"+params+statelessMeta+"}") }
	listWith := func(meta string) string { return rpcBody("1", "tools/list", `{"_meta":`+meta+`}`) }
	listBody, callBody := body("tools/list", ""), body("tools/call", `"name":"echo",`)

	type row struct {
		client client
		body   string
		status int
	}
	of := func(method, name, params string, status int) row {
		return row{base.stateless(method, name), body(method, params), status}
	}
	reference := sdkHandler()
	for name, test := range map[string]row{
		"good list":         {list, listBody, 200},
		"good call":         {call, callBody, 200},
		"good discover":     of("server/discover", "", "", 200),
		"good notification": {base.stateless(notifyCancelled, ""), cancelBody("1"), 202},
		"stray session id":  {list.with(headerSession, "old"), listBody, 200},
		"stray name header": {list.with(headerName, "x"), listBody, 200},

		"no version header":    {list.with(headerVersion, ""), listBody, 400},
		"older version header": {list.with(headerVersion, latestSessionVersion), listBody, 400},
		"newer version header": {list.with(headerVersion, future), listBody, 400},
		"unknown old version":  {list.with(headerVersion, "2020-01-01"), listBody, 400},
		"unknown new version": {
			list.with(headerVersion, future), strings.Replace(listBody, statelessVersion, future, 1), 400,
		},
		"version that is no date": {
			list.with(headerVersion, "latest"), strings.Replace(listBody, statelessVersion, "latest", 1), 400,
		},
		"older version in body":    {list, strings.Replace(listBody, statelessVersion, batchVersion, 1), 400},
		"no params":                {list, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, 400},
		"params by position":       {list, rpcBody("1", "tools/list", "[]"), 400},
		"no _meta":                 {list, rpcBody("1", "tools/list", "{}"), 400},
		"_meta in another case":    {list, strings.Replace(listBody, "_meta", "_Meta", 1), 400},
		"_meta not an object":      {list, listWith(`"x"`), 400},
		"no version in _meta":      {list, listWith(`{` + capabilities + `{}}`), 400},
		"version not a string":     {list, listWith(`{"` + metaVersion + `":1,` + capabilities + `{}}`), 400},
		"no capabilities":          {list, listWith(`{` + version + `}`), 400},
		"null capabilities":        {list, listWith(`{` + version + `,` + capabilities + `null}`), 400},
		"capabilities as a list":   {list, listWith(`{` + version + `,` + capabilities + `[]}`), 400},
		"elicitation as a boolean": {list, listWith(`{` + version + `,` + capabilities + `{"elicitation":true}}`), 400},
		"client info as a string": {
			list, listWith(`{` + version + `,` + capabilities + `{},"` + metaClientInfo + `":"x"}`), 400,
		},
		"null client info": {
			list, listWith(`{` + version + `,` + capabilities + `{},"` + metaClientInfo + `":null}`), 400,
		},

		"no method header":              {list.with(headerMethod, ""), listBody, 400},
		"wrong method header":           {list, callBody, 400},
		"method header in another case": {list.with(headerMethod, "Tools/List"), listBody, 400},
		"no method header, no _meta":    {list.with(headerMethod, ""), rpcBody("1", "tools/list", "{}"), 400},
		"notification without header":   {list.with(headerMethod, ""), cancelBody("1"), 202},
		"notification, wrong header":    {list, cancelBody("1"), 400},
		"no name header":                {call.with(headerName, ""), callBody, 400},
		"wrong name header":             {call.with(headerName, "create"), callBody, 400},
		"bad base64 name header":        {call.with(headerName, "=?base64?!?="), callBody, 400},
		"no name":                       of("tools/call", "echo", "", 400),
		"name not a string":             of("tools/call", "1", `"name":1,`, 400),
		"wrong URI header":              of("resources/read", "parse://A", `"uri":"parse://B",`, 400),
		"wrong prompt header":           of("prompts/get", "a", `"name":"b",`, 400),

		"unknown method":           of("tools/run", "", "", 404),
		"unknown method, no _meta": {list, rpcBody("1", "tools/run", "{}"), 404},
		"initialize":               of(methodInitialize, "", `"protocolVersion":"`+statelessVersion+`",`, 404),
		"ping":                     of("ping", "", "", 404),
		"setLevel":                 of("logging/setLevel", "", `"level":"info",`, 404),
		"subscribe":                of("resources/subscribe", "", `"uri":"parse://A",`, 404),
		"unknown tool":             of("tools/call", "nope", `"name":"nope",`, 400),
		"unknown prompt":           of("prompts/get", "nope", `"name":"nope",`, 400),
		"unknown resource":         of("resources/read", "a:b", `"uri":"a:b",`, 400),
		"bad cursor":               of("tools/list", "", `"cursor":"x",`, 400),
		"listen for nothing":       of("subscriptions/listen", "", "", 400),

		"not JSON":             {list, "{", 400},
		"empty body":           {list, "", 400},
		"batch":                {list, "[" + listBody + "]", 400},
		"JSON-RPC 1.0":         {list, strings.Replace(listBody, "2.0", "1.0", 1), 400},
		"null id":              {list, strings.Replace(listBody, `"id":1`, `"id":null`, 1), 400},
		"boolean id":           {list, strings.Replace(listBody, `"id":1`, `"id":true`, 1), 400},
		"no id":                {list, strings.Replace(listBody, `"id":1,`, "", 1), 400},
		"notification with id": of(notifyCancelled, "", "", 400),
		"wrong content type":   {list.with("Content-Type", "text/plain"), listBody, 415},
	} {
		ours, theirs := test.client.post(test.body), test.client.on(reference).post(test.body)
		code := theirs.get("error.code")
		otherCode := code.Exists() && code.Raw != ours.get("error.code").Raw
		if ours.Code != test.status || theirs.Code != test.status || otherCode {
			t.Errorf("%s: want HTTP %d\n ours: %d %s\nSDK's: %d %s",
				name, test.status, ours.Code, ours.Body, theirs.Code, theirs.Body)
		}
		if code.Int() == codeUnsupportedVersion {
			ours.want("error.data", theirs.get("error.data").Raw)
		}
	}
}

func connectSDK(t *testing.T, f *fixture, version string) (*sdk.ClientSession, string) {
	t.Helper()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", "Bearer alice")
		f.server.ServeHTTP(w, r)
	}))
	t.Cleanup(site.Close)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).
		Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: site.URL},
			&sdk.ClientSessionOptions{ProtocolVersion: version})
	must(t, err)
	t.Cleanup(func() { _ = session.Close() }) // the session may be over
	return session, session.InitializeResult().ProtocolVersion
}

func TestTheSDKClientSpeaksEveryVersion(t *testing.T) {
	for _, version := range supportedVersions {
		t.Run(version, func(t *testing.T) {
			f := newFixture(t)
			session, agreed := connectSDK(t, f, version)
			tools, err := session.ListTools(t.Context(), nil)
			must(t, err)
			params := &sdk.CallToolParams{Name: "echo", Arguments: json.RawMessage(`{"text":"hi"}`)}
			got, err := session.CallTool(t.Context(), params)
			must(t, err)
			text, _ := got.Content[0].(*sdk.TextContent)
			if agreed != version || len(tools.Tools) != len(f.app.Tools) || text.Text != `{"text":"hi"}` ||
				(session.ID() == "") != isStateless(version) {
				t.Errorf("version %s, session %q, %d tools, result %s",
					agreed, session.ID(), len(tools.Tools), text.Text)
			}
		})
	}
}

func TestTheSDKClientLearnsThatItsSessionIsOver(t *testing.T) {
	f := newFixture(t)
	session, _ := connectSDK(t, f, latestSessionVersion)
	f.reconfigure(func(c *Config) { c.Secret = []byte("another") })
	if err := session.Ping(t.Context(), nil); !errors.Is(err, sdk.ErrSessionMissing) {
		t.Errorf("got %v", err)
	}
}
