package release

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	password = "correct horse"
	callback = "http://127.0.0.1/callback"
	verifier = "the-code-verifier-of-the-fixtures-0123456789"
	cookie   = "__Host-parse_mcp_browser=the-browser-of-the-fixtures"
	chosenID = "a-session-id-that-the-app-chose"
)

var (
	visitField   = regexp.MustCompile(`name="state" value="([^"]+)"`)
	approvalLink = regexp.MustCompile(`/oauth/approve\?id=\w+`)
)

// A browser is a client and its user in one. It follows no redirect.
type browser struct {
	t        *testing.T
	endpoint string
	// visit is the cookie of the account page, once it has one.
	visit string
}

func (d *deployment) browser(t *testing.T, handler string) browser {
	return browser{t: t, endpoint: d.caller(handler, "").URL}
}

func (b browser) send(method, route, contentType, body string, want int) (string, http.Header) {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.endpoint+route, strings.NewReader(body))
	harness.Check(b.t, err)
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("Cookie", cookie+b.visit)
	response, err := http.DefaultTransport.RoundTrip(request)
	harness.Check(b.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	harness.Check(b.t, err)
	if response.StatusCode != want {
		b.t.Fatalf("%s: got HTTP %d, want %d: %s", request.URL.Path, response.StatusCode, want, answer)
	}
	return string(answer), response.Header
}

func (b browser) post(route string, form url.Values, want int) (string, http.Header) {
	b.t.Helper()
	return b.send(http.MethodPost, route, "application/x-www-form-urlencoded", form.Encode(), want)
}

// open returns the sealed visit in the form that a page shows.
func (b browser) open(route string) string {
	b.t.Helper()
	page, _ := b.send(http.MethodGet, route, "", "", http.StatusOK)
	return b.visitIn(page)
}

func (b browser) visitIn(page string) string {
	b.t.Helper()
	match := visitField.FindStringSubmatch(page)
	if match == nil {
		b.t.Fatalf("no form in: %s", page)
	}
	return html.UnescapeString(match[1])
}

func (b browser) register() (clientID string) {
	b.t.Helper()
	metadata, err := json.Marshal(stack.Object{"client_name": "Fixtures", "redirect_uris": []string{callback}})
	harness.Check(b.t, err)
	answer, _ := b.send(http.MethodPost, "/oauth/register", "application/json", string(metadata), http.StatusCreated)
	var client struct {
		ID string `json:"client_id"`
	}
	harness.Check(b.t, json.Unmarshal([]byte(answer), &client))
	return client.ID
}

func (b browser) authorize(clientID string) (visit string) {
	b.t.Helper()
	config := oauth2.Config{ClientID: clientID, RedirectURL: callback}
	config.Endpoint.AuthURL = "/oauth/authorize"
	return b.open(config.AuthCodeURL("s", oauth2.S256ChallengeOption(verifier)))
}

func (b browser) signIn(visit string) (code string) {
	b.t.Helper()
	form := url.Values{"state": {visit}, "username": {"ann"}, "password": {password}, "write": {"on"}}
	_, header := b.post("/oauth/sign-in", form, http.StatusSeeOther)
	reply, err := url.Parse(header.Get("Location"))
	harness.Check(b.t, err)
	return reply.Query().Get("code")
}

func (b browser) exchange(clientID, code string) oauth2.Token {
	b.t.Helper()
	return b.token(url.Values{
		"client_id": {clientID}, "grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {verifier},
	})
}

func (b browser) refresh(clientID, token string) oauth2.Token {
	b.t.Helper()
	return b.token(url.Values{"client_id": {clientID}, "grant_type": {"refresh_token"}, "refresh_token": {token}})
}

func (b browser) token(form url.Values) oauth2.Token {
	b.t.Helper()
	answer, _ := b.post("/oauth/token", form, http.StatusOK)
	var token oauth2.Token
	harness.Check(b.t, json.Unmarshal([]byte(answer), &token))
	return token
}

// approve follows the link of an approval page, and says yes.
func (b browser) approve(link string) {
	b.t.Helper()
	form := url.Values{"state": {b.open(link)}, "username": {"ann"}, "password": {password}}
	page, _ := b.post("/oauth/sign-in", form, http.StatusOK)
	b.post("/oauth/sign-in", url.Values{"state": {b.visitIn(page)}, "answer": {"yes"}}, http.StatusOK)
}

// account signs in to the account page, and returns it.
func (b *browser) account() string {
	b.t.Helper()
	form := url.Values{"state": {b.open("/account")}, "username": {"ann"}, "password": {password}}
	_, header := b.post("/oauth/sign-in", form, http.StatusSeeOther)
	visit, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	b.visit = "; " + visit
	page, _ := b.send(http.MethodGet, "/account", "", "", http.StatusOK)
	return page
}

// closing is the arguments of an update_object that needs approval.
func closing(taskID string) stack.Object {
	return stack.Object{"class_name": "Task", "object_id": taskID, "data": stack.Object{"status": "closed"}}
}

// closeStatelessly asks to close a task. Given a requestState, it repeats the call with a yes.
func closeStatelessly(t *testing.T, caller harness.Caller, taskID, state string) *mcp.CallToolResult {
	t.Helper()
	session := harness.Connect(t, caller.URL, harness.SDKOptions{
		Version: "2026-07-28",
		Token:   caller.Token,
		Client: &mcp.ClientOptions{
			Capabilities:   &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}},
			MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
		},
	})
	params := &mcp.CallToolParams{Name: "update_object", Arguments: closing(taskID), RequestState: state}
	if state != "" {
		yes := &mcp.ElicitResult{Action: "accept", Content: stack.Object{"approve": true}}
		params.InputResponses = mcp.InputResponseMap{"approval": yes}
	}
	result, err := session.CallTool(t.Context(), params)
	harness.Check(t, err)
	return result
}

type resourcePage struct {
	Resources  []struct{ URI string }
	NextCursor string
}

func listResources(t *testing.T, caller harness.Caller, cursor string) resourcePage {
	t.Helper()
	var page resourcePage
	caller.RPC(t, "resources/list", stack.Object{"cursor": cursor}).Decode(t, &page)
	if len(page.Resources) == 0 {
		t.Fatalf("no resources at the cursor %q", cursor)
	}
	return page
}
