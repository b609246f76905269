package signin

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A task is an open row that counts the updates that reach it.
type task struct {
	world
	id string
}

func newTask(t *testing.T) task {
	t.Helper()
	w := sharedWorld(t)
	return task{w, w.Create(t, "Task", stack.Object{"title": "Export <b>fails</b>", "status": "open", "edits": 0})[0]}
}

func (k task) close(t *testing.T, c toolCaller) harness.Result {
	t.Helper()
	const data = `{"status":"closed","edits":{"__op":"Increment","amount":1}}`
	return c.Call(t, "update_object", fmt.Sprintf(`{"class_name":"Task","object_id":%q,"data":%s}`, k.id, data))
}

var linkPattern = regexp.MustCompile(`http\S+/oauth/approve\?id=\w+`)

func (k task) wantLink(t *testing.T, c toolCaller) string {
	t.Helper()
	return linkIn(t, k.close(t, c))
}

func linkIn(t *testing.T, got harness.Result) string {
	t.Helper()
	got.WantError(t, "approval_denied")
	link := linkPattern.FindString(got.Text)
	if link == "" {
		t.Fatalf("no link in: %s", got.Text)
	}
	return link
}

func (k task) wantEdits(t *testing.T, want float64) {
	t.Helper()
	row, err := k.Master().Get(t.Context(), "Task", k.id)
	harness.Check(t, err)
	if row["edits"] != want {
		t.Errorf("want %v edits, and the database has %v", want, row)
	}
}

// review follows a link on a node and signs in, and returns the page that follows.
func (v *userAgent) review(node, link, name string, want int) string {
	v.t.Helper()
	_, route, _ := strings.Cut(link, "/mcp/")
	page, _ := v.send(node+"/mcp/"+route, "", http.StatusOK)
	form := url.Values{"state": {stateIn(page)}, "username": {name}, "password": {password}, "answer": {"yes"}}
	page, _ = v.send(node+"/mcp/oauth/sign-in", form.Encode(), want)
	return page
}

func (v *userAgent) answer(node, page, answer string, want int) {
	v.t.Helper()
	v.send(node+"/mcp/oauth/sign-in", url.Values{"state": {stateIn(page)}, "answer": {answer}}.Encode(), want)
}

func TestAUserApprovesInTheBrowser(t *testing.T) {
	node, browser := sharedCaddy(t).URL, harness.NewBrowser(t)
	token := newUserAgent(t).signIn(node, node, "ann").AccessToken
	inspected := map[string]bool{}
	inspect := func(name string) {
		if !inspected[name] {
			browser.Inspect(name)
		}
		inspected[name] = true
	}
	for _, version := range bothEras {
		client := harness.ConnectJS(t, harness.JSOptions{
			Client: harness.TypeScriptV2, Version: version, URL: node + "/mcp", Token: token,
		})
		task := newTask(t)
		answer := func(button string) {
			browser.Open(task.wantLink(t, client))
			if page := browser.See("Sign in to review"); strings.Contains(page, task.id) {
				t.Errorf("the link alone shows the change:\n%s", page)
			}
			inspect("identify")
			typeIn(browser, "ann", password)
			browser.Click("Sign in")
			page := browser.See("Update task “Export <b>fails</b>”", "“Claude” asks", "Answer within",
				"Field\tBefore\tAfter", "status\t\"open\"\t\"closed\"", "edits\t0\t1")
			if strings.Contains(page, "update_object") {
				t.Errorf("the page names the tool:\n%s", page)
			}
			inspect("review")
			browser.Click(button)
		}

		answer("Decline")
		browser.See("Declined")
		inspect("declined")
		if got := task.close(t, client); !got.IsError || !strings.Contains(got.Text, "rejected") {
			t.Errorf("after a no: %s", got.Text)
		}

		answer("Approve")
		browser.See("Nothing has changed yet")
		inspect("approved")
		task.wantEdits(t, 0)
		task.close(t, client).Decode(t, new(struct{}))
		task.wantLink(t, client)
		task.wantEdits(t, 1)
	}
}

func TestOnlyTheSameUsersYesToThatChangeCounts(t *testing.T) {
	w, node, v := sharedWorld(t), sharedCaddy(t).URL, newUserAgent(t)
	ann := harness.Caller{URL: node + "/mcp", Token: w.ann.SessionToken}
	ben := harness.Caller{URL: node + "/mcp", Token: w.ben.SessionToken}
	task := newTask(t)
	link := task.wantLink(t, ann)

	// Neither the link, nor someone else, nor signing in approves anything.
	page, _ := v.send(link, "", http.StatusOK)
	v.answer(node, page, "yes", http.StatusBadRequest)
	if page := v.review(node, link, "ben", http.StatusForbidden); strings.Contains(page, task.id) {
		t.Errorf("another user is shown the change:\n%s", page)
	}
	shown := v.review(node, link, "ann", http.StatusOK)
	newUserAgent(t).answer(node, shown, "yes", http.StatusForbidden)
	if again := task.wantLink(t, ann); again != link {
		t.Errorf("a repeated call has the link %s, and the first had %s", again, link)
	}

	// A form from an earlier asking does not answer a later one.
	v.answer(node, shown, "no", http.StatusOK)
	v.send(link, "", http.StatusGone)
	task.close(t, ann).WantError(t, "approval_denied")
	task.wantLink(t, ann)
	v.answer(node, shown, "yes", http.StatusGone)

	// A yes is for one user, one call and the row as it was.
	v.answer(node, v.review(node, link, "ann", http.StatusOK), "yes", http.StatusOK)
	task.wantLink(t, ben)
	newTask(t).wantLink(t, ann)
	edit := stack.Object{"status": "urgent"}
	harness.Check(t, w.Master().Do(t.Context(), http.MethodPut, "/classes/Task/"+task.id, edit, nil))
	link = task.wantLink(t, ann)
	task.wantEdits(t, 0)

	v.answer(node, v.review(node, link, "ann", http.StatusOK), "yes", http.StatusOK)
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { task.close(t, ann) })
	}
	calls.Wait()
	task.wantEdits(t, 1)
}

func TestAClientThatCanElicitGetsNoLink(t *testing.T) {
	client := harness.ConnectJS(t, harness.JSOptions{
		Client: harness.TypeScriptV2, URL: sharedCaddy(t).URL + "/mcp",
		Token: sharedWorld(t).ben.SessionToken, Elicit: "accept",
	})
	task := newTask(t)
	task.close(t, client).Decode(t, new(struct{}))
	task.wantEdits(t, 1)
}

func TestThePageIsForUsersAndOffByDefault(t *testing.T) {
	const token = "a-token-of-no-user-0123456789"
	w := sharedWorld(t)
	policy := members + "agent robot {\nauth token " + token + "\nscope master\npermissions write\n}\n"
	caddy := harness.StartCaddy(t, site(t, policy))
	task := newTask(t)
	wantNoLink := func(token string) {
		t.Helper()
		got := task.close(t, harness.Caller{URL: caddy.URL + "/mcp", Token: token})
		got.WantError(t, "approval_denied")
		if strings.Contains(got.Text, "http") {
			t.Errorf("got a link: %s", got.Text)
		}
	}
	wantNoLink(token)
	harness.Check(t, caddy.Reload(t.Context(), site(t, strings.Replace(policy, "approval_page", "", 1))))
	wantNoLink(w.ann.SessionToken)
	task.wantEdits(t, 0)
}
