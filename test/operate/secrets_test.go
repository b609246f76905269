package operate

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/agent/tools"
	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// Each secret, each row's text and each argument's value, but for the names of the app's classes, holds this word.
const hush = "hush"

const (
	vault    = `"class_name":"Vault"`
	narrowed = vault + `,"where":{"hushText":{"$ne":"hush-value"}}`
	// latestChange stands for the change_id that a call last gave.
	latestChange = "hush-latest"
)

// everyTool has, in an order that works, arguments with which each tool succeeds.
var everyTool = [][2]string{
	{"list_tools", `{"category":"hush"}`},
	{"whoami", `{}`},
	{"get_all_schemas", `{"prefix":"hush","names":["hush"]}`},
	{"get_schema", `{` + vault + `}`},
	{"query_class", `{` + narrowed + `,"order":"hushText","keys":["hushText"]}`},
	{"count_objects", `{` + narrowed + `}`},
	{"get_object", `{` + vault + `,"object_id":"hushRow"}`},
	{"get_objects", `{` + vault + `,"ids":["hushRow","hushNone"]}`},
	{"get_sample_objects", `{` + vault + `}`},
	{"explain_query", `{` + narrowed + `}`},
	{"aggregate", `{` + vault + `,"pipeline":[{"$addFields":{"hushNew":"hush-value"}}]}`},
	{"group_by", `{` + narrowed + `,"field":"hushText"}`},
	{"group_by_date", `{` + narrowed + `,"field":"createdAt","interval":"day"}`},
	{"distinct", `{` + narrowed + `,"field":"hushText"}`},
	{"show_chart", `{"kind":"bar","title":"hush","tool":"group_by","arguments":{` + narrowed + `,"field":"hushText"}}`},
	{"export_data", `{` + narrowed + `,"columns":[{"hushText":"hush-header"}]}`},
	{"semantic_search", `{` + vault + `,"query":"hush-question","filter":{"hushText":{"$ne":"hush-value"}}}`},
	{
		"atlas_text_search",
		`{` + vault + `,"query":"hush","highlight_field":"hushText","filter":{"hushText":{"$ne":"hush-value"}}}`,
	},
	{"atlas_autocomplete", `{` + vault + `,"query":"hush","field":"hushText"}`},
	{
		"atlas_faceted_search",
		`{` + vault + `,"query":"hush","facets":{"hushFacet":{"type":"string","path":"hushText"}}}`,
	},
	{"call_method", `{` + vault + `,"method_name":"hushEcho","object_id":"hushRow","arguments":{"text":"hush-value"}}`},
	{"create_object", `{` + vault + `,"data":{"hushText":"hush-new"}}`},
	{"update_object", `{` + vault + `,"object_id":"hushRow","data":{"hushText":"hush-changed"}}`},
	{"update_object", `{` + vault + `,"object_id":"hushRow","data":{"hushFile":{"name":"hush.txt","text":"hush"}}}`},
	{"read_file", `{` + vault + `,"object_id":"hushRow","field":"hushFile"}`},
	{"create_objects", `{` + vault + `,"rows":[{"hushText":"hush-many"}],"idempotency_key":"hush-once"}`},
	{"update_objects", `{` + vault + `,"where":{"hushText":"hush-many"},"data":{"hushText":"hush-all"}}`},
	{"list_changes", `{}`},
	{"undo_change", `{"change_id":"` + latestChange + `"}`},
	{"delete_objects", `{` + vault + `,"where":{"hushText":"hush-many"}}`},
	{"echo_text", `{"text":"hush-value"}`},
	{"vault_rows", `{"text":"hush-value"}`},
	{"oldest_tickets", `{}`},
	{"close_ticket", `{"id":"hushRow"}`},
	{"delete_object", `{` + vault + `,"object_id":"hushSpare"}`},
	{"create_class", `{"class_name":"Scratch","fields":{"hushField":{"type":"String"}}}`},
	{"delete_class", `{"class_name":"Scratch"}`},
}

// mistakes fail in places whose own errors quote what they were sent.
var mistakes = [][2]string{
	{"query_class", `{` + vault + `,"where":{"hushText":{"$regex":"hush(\\u00e9"}}}`},
	{"query_class", `{` + vault + `,"where":{"createdAt":"hush"}}`},
	{"query_class", `{"class_name":"hush"}`},
	{"aggregate", `{` + vault + `,"pipeline":[{"$project":{"n":{"$toInt":"$hushText"}}}]}`},
	{"call_method", `{` + vault + `,"method_name":"hushComplain","arguments":{"text":"hush-value"}}`},
	{"create_object", `{"class_name":"_User","data":{"username":"hush-name","password":"hush-password"}}`},
	{"semantic_search", `{` + vault + `,"query":"hush-refused"}`},
	{"read_file", `{` + vault + `,"object_id":"hushRow","field":"hushLink"}`},
	{"update_object", `{` + vault + `,"object_id":"hushRow","data":{"hushFile":{"name":"hush.html","base64":"?"}}}`},
}

const vaultHandler = `parse_mcp {
	server_url %s
	live_query_url %s
	embedder words openai {
		url %s
		api_key {env.EMBED_KEY}
		model m
		dimensions 32
	}
	app_id app
	master_key {env.MASTER_KEY}
	client_key {env.CLIENT_KEY}
	rest_api_key {env.REST_KEY}
	mongo_uri {env.MONGO_URI}
	store redis {env.REDIS_URL}
	rate_limit off
	allow write_tools raw_crud schema_ops raw_schema bulk
	undo_window 1h
	require_approval write admin
	cache_ttl 0
	refuse_collscan
	files
	canary row-text
	secret {env.SECRET}
	tool tickets Vault
	function echo_text {
		calls echo
		permission write
		param text string
		bind note {env.REST_KEY}
		header X-Partner {env.EMBED_KEY}
	}
	query vault_rows {
		class Vault
		param text string
		where {"hushText":{"$ne":"{param.text}"}}
	}
	agent admin {
		auth token {env.ADMIN_TOKEN}
		scope master
		permissions admin
		filter Vault {"hushText":{"$ne":"hush-filter"}}
	}
	agent support {
		auth token {env.SUPPORT_TOKEN}
		scope impersonate {header.X-User} mint
	}
	agent users {
		auth parse_session
		permissions write
	}
	class Vault {
		allow_collscan
		file_fields hushLink
		text_search hushText
		embed hushText {
			into vector
			embedder words
			keep_fresh
		}
		searchable {
			filter_fields hushText
		}
		method hushEcho {
			function echo
			permission write
			instance
		}
		method hushComplain {
			function complain
			permission readonly
		}
	}
}`

// operatorsOwnNames finds Caddy's print of its configuration, and the fields of an agent's filter.
var operatorsOwnNames = regexp.MustCompile(`.*"msg":"adjusted config".*|\{"Vault":\["hushText"\]\}`)

// printedLog finds the global log option in Caddyfile.example.
var printedLog = regexp.MustCompile(`(?ms)^\tlog \{.*?^\t\}\n`)

func TestNoSecretOrArgumentReachesLogsMetricsEventsOrSpans(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{
		Cloud: cloud(t), LiveQueryClasses: []string{"Vault"}, Extra: map[string]any{"restAPIKey": "hush-rest-key"},
	})
	app.Create(t, "Vault",
		stack.Object{
			"objectId": "hushRow", "hushText": "hush row-text", "subject": "hush", "status": "open",
			"hushFile": app.Upload(t, "hush-old.txt", []byte("hush")),
			"hushLink": app.URL + "/files/" + app.AppID + "/hush-gone.txt?signature=hush",
		}, stack.Object{"objectId": "hushSpare"})
	user, err := app.Master().SignUp(t.Context(), "hush-user", "hush-password", nil)
	harness.Check(t, err)
	minted := app.User(t, "hush-minted")
	harness.Check(t, app.As(minted.SessionToken).LogOut(t.Context()))
	provider := harness.NewProvider(t, "openai")
	provider.Intercept(func(w http.ResponseWriter, r harness.EmbedRequest) bool {
		refused := slices.Contains(r.Texts, "hush-refused")
		if refused {
			http.Error(w, `{"error":{"message":"no hush-refused for `+harness.ProviderKey+`"}}`,
				http.StatusUnauthorized)
		}
		return refused
	})
	valkey := harness.NewValkey(t, stack.ValkeyOptions{})

	global := "{\ndebug\nmetrics\n" + subscribed + printedLog.FindString(read(t, "../../Caddyfile.example")) + "}\n"
	// At the debug level Caddy prints its configuration, so secrets come from the environment.
	caddy := start(t,
		global+harness.Site("tracing", "log", "error /fails 500",
			fmt.Sprintf(vaultHandler, app.URL, app.LiveQueryURL, provider.URL)),
		append(printSpans, "MASTER_KEY="+app.MasterKey, "CLIENT_KEY="+app.ClientKey, "REST_KEY=hush-rest-key",
			"MONGO_URI="+withPassword(t, app),
			"REDIS_URL="+valkey.URL, "EMBED_KEY="+harness.ProviderKey, "SECRET=hush-signing-key-0123456789-0123456789",
			"ADMIN_TOKEN=hush-admin-token-0123456789", "SUPPORT_TOKEN=hush-support-token-0123456789")...)
	master := as(caddy, "hush-admin-token-0123456789")

	exercised := map[string]bool{}
	for _, call := range everyTool {
		exercised[call[0]] = true
	}
	listed := slices.Sorted(slices.Values(master.Tools(t)))
	if !slices.Equal(listed, slices.Sorted(maps.Keys(exercised))) {
		t.Fatalf("everyTool must have exactly the listed tools: %v", listed)
	}
	for _, tool := range tools.Builtin() {
		if !exercised[tool.Name] {
			t.Fatalf("%s is not listed: turn it on in vaultHandler, and add it to everyTool", tool.Name)
		}
	}

	others := []harness.Caller{
		as(caddy, "").With("X-Parse-Session-Token", user.SessionToken),
		as(caddy, "").With("X-MCP-API-Key", "hush-support-token-0123456789").With("X-User", minted.ID),
	}
	session := approving(t, caddy, master.Token, func() {})
	harness.Eventually(t, "the search index", func() bool {
		return !master.Call(t, "semantic_search", `{`+vault+`,"query":"hush"}`).IsError
	})
	var changeID string
	for _, call := range everyTool {
		got := harness.CallTool(t, session, call[0], strings.Replace(call[1], latestChange, changeID, 1))
		if got.IsError {
			t.Errorf("%s failed: %s", call[0], got.Text)
		}
		changeID = cmp.Or(gjson.Get(got.Text, "change_id").Str, changeID)
		master.Call(t, call[0], `{"hush-key":"hush-value"}`).WantError(t, "invalid_argument")
		for _, c := range others {
			c.Call(t, call[0], call[1])
		}
	}
	for _, call := range mistakes {
		if got := harness.CallTool(t, session, call[0], call[1]); !got.IsError {
			t.Errorf("%s %s succeeded", call[0], call[1])
		}
	}
	link := master
	link.URL = gjson.Get(master.Call(t, "export_data", `{`+narrowed+`,"download":true}`).Text, "url").Str
	wantIn(t, link.Send(t, http.MethodGet, "").Body, "hush-changed")
	useTheRestOfTheProtocol(t, others[0].InSession(t))
	for _, header := range []string{"Authorization", "X-MCP-API-Key", "X-Parse-Session-Token"} {
		refused := as(caddy, "").With(header, "Bearer r:hush-wrong")
		refused.RPC(t, "tools/list", nil).WantStatus(t, http.StatusUnauthorized)
	}
	others[0].URL = caddy.URL + "/fails"
	others[0].RPC(t, "tools/list", nil).WantStatus(t, http.StatusInternalServerError)
	others[0].URL = master.URL
	secrets := []string{
		"hush-rest", "hush-mongo", "hush-signing", "-token-0123456789", app.MasterKey, app.ClientKey,
		harness.ProviderKey, valkey.Password, user.SessionToken, sessionsOf(t, app, minted)[0]["sessionToken"].(string),
	}

	// An outage is when causes are logged.
	app.Kill()
	for _, call := range everyTool {
		master.Call(t, call[0], call[1])
	}
	others[0].RPC(t, "tools/list", nil).WantStatus(t, http.StatusServiceUnavailable)
	metrics := scrape(t, caddy)
	harness.Check(t, caddy.Stop())

	// Silence would pass too, so each channel must have spoken of each tool.
	for tool := range exercised {
		logged(t, caddy, eventsLog, toolCall, `"tool":"`+tool+`"`, `"success":true`)
		logged(t, caddy, `"logger":"probe"`, toolCall, `"tool":"`+tool+`"`, `"success":true`)
		logged(t, caddy, `"Name":"tools/call `+tool+`"`)
		wantIn(t, metrics, `outcome="ok",tool="`+tool+`"}`)
	}
	wantIn(t, caddy.Log(), "handled request", "http.log.error", "parse.agent.approval", "prompt_injection_detected",
		"a request failed", "served a download")
	wantIn(t, metrics, `service="parse_server"`, `service="embedding_provider"`)
	wantNotIn(t, caddy.Log()+metrics, secrets...)
	wantNotIn(t, operatorsOwnNames.ReplaceAllString(caddy.Log(), "")+metrics, hush)
}

// withPassword returns the URI of the app's database for a new user of MongoDB.
func withPassword(t *testing.T, app *harness.App) string {
	t.Helper()
	command := bson.D{
		{Key: "createUser", Value: "reader"}, {Key: "pwd", Value: "hush-mongo-password"},
		{Key: "roles", Value: bson.A{"readWrite"}},
	}
	harness.Check(t, database(t, app).RunCommand(t.Context(), command).Err())
	return strings.Replace(app.DatabaseURI, "://", "://reader:hush-mongo-password@", 1)
}

func useTheRestOfTheProtocol(t *testing.T, c harness.Caller) {
	t.Helper()
	defer c.Listen(t).Drop()
	for _, request := range [][2]string{
		{"resources/read", `{"uri":"parse://Vault/samples"}`},
		{"resources/read", `{"uri":"parse://Vault/hush"}`},
		{"resources/subscribe", `{"uri":"parse://Vault/count"}`},
		{"prompts/get", `{"name":"count_by","arguments":{"class_name":"Vault","group_by":"hushText"}}`},
		{"prompts/get", `{"name":"hush"}`},
		{
			"completion/complete",
			`{"ref":{"type":"ref/prompt","name":"count_by"},"argument":{"name":"class_name","value":"hush"}}`,
		},
		{"tools/call", `{"name":"hush","arguments":{"class_name":"hush"}}`},
		{"hush/method", `{"hush":1}`},
	} {
		c.RPC(t, request[0], request[1])
	}
	c.Send(t, http.MethodPost, `{"hush`)
}
