package examples

import (
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	allTasks     = `{"class_name": "Task", "order": "objectId"}`
	finishReview = `{"class_name": "Task", "where": {"status": "review"}, "data": {"status": "done"}}`
)

var (
	approvalLink   = regexp.MustCompile(`http://\S+/approve\S*[\w-]`)
	caddyfileBlock = regexp.MustCompile("(?s)```caddyfile\n(.*?)```")
)

func TestTheAppWithACLs(t *testing.T) {
	d, browser := deploy(t, "acls"), harness.NewBrowser(t)
	typeIn := func(username string) {
		browser.Fill("username", username)
		browser.Fill("password", password)
	}
	signIn := func(username string, mayWrite bool) *harness.JSClient {
		consent := func(url string) {
			browser.Open(url)
			if mayWrite {
				browser.Click("Also change data that you can change")
			}
			typeIn(username)
			browser.Click("Sign in and allow")
		}
		return harness.ConnectJS(t, harness.JSOptions{Client: harness.TypeScriptV2, URL: d.endpoint, SignIn: consent})
	}
	ada, ben, cy := signIn("ada", true), signIn("ben", false), signIn("cy", true)
	askAda := func(tool, args, shown string) {
		asked := ada.Call(t, tool, args)
		asked.WantError(t, "approval_denied")
		browser.Open(approvalLink.FindString(asked.Text))
		typeIn("ada")
		browser.Click("Sign in")
		browser.See(shown)
		browser.Click("Approve")
		browser.See("Nothing has changed yet")
	}

	// Each user reads their own rows, and nobody a secret.
	wantUnauthorized(t, harness.Caller{URL: d.endpoint})
	want(t, ada.Call(t, "query_class", allTasks), "results.#.objectId", `["t1","t2","t3","t4","t5","t6"]`)
	want(t, ben.Call(t, "query_class", allTasks), "results.#.objectId", `["t1","t2","t3","t4","t5"]`)
	want(t, cy.Call(t, "query_class", allTasks), "results.#.objectId", `["t7","t8"]`)
	want(t, ada.Call(t, "overdue_tasks", `{"before": "2025-03-11"}`), "results.#.objectId", `["t1","t2"]`)
	want(t, cy.Call(t, "overdue_tasks", `{}`), "results.#.objectId", `["t7","t8"]`)
	want(t, ada.Call(t, "my_workload", `{}`), "result.open", "3")
	want(t, ben.Call(t, "my_workload", `{}`), "result.open", "2")
	projects := ada.Call(t, "query_class", `{"class_name": "Project"}`)
	want(t, projects, "results.#.name", `["Website"]`)
	wantAbsent(t, projects, "whsec")

	// A change needs consent, the row and a writable field.
	wantNoTools(t, ben.Tools(t), "claim_task", "update_objects")
	wantNoTools(t, ada.Tools(t), "delete_object", "delete_objects")
	wantRefusal(t, cy.Call(t, "claim_task", `{"taskId": "t1"}`), "not found")
	const rename = `{"class_name": "Task", "object_id": "t1", "data": {"title": "Mine"}}`
	wantRefusal(t, ada.Call(t, "update_object", rename), "title")

	askAda("claim_task", `{"taskId": "t1"}`, "Fix the login form")
	want(t, ada.Call(t, "claim_task", `{"taskId": "t1"}`), "result.status", `"doing"`)

	// The fourth task in review is another team's.
	askAda("update_objects", finishReview, "Update 3 tasks")
	d.wantStored(t, "Task", `{"status": "review"}`, 4)
	var change struct {
		ID string `json:"change_id"`
	}
	ada.Call(t, "update_objects", finishReview).Decode(t, &change)
	d.wantStored(t, "Task", `{"status": "done"}`, 3)
	d.wantStored(t, "Task", `{"status": "review", "objectId": "t7"}`, 1)

	undo := `{"change_id": "` + change.ID + `"}`
	wantRefusal(t, cy.Call(t, "undo_change", undo), "list_changes")
	askAda("undo_change", undo, "Undo the change to 3 tasks")
	want(t, ada.Call(t, "undo_change", undo), "changed", "3")
	d.wantStored(t, "Task", `{"status": "review"}`, 4)
}

// The guide adds to a Caddyfile piece by piece, and says that it ends as this example.
func TestTheGuidesAdditionsAreInTheExample(t *testing.T) {
	example := strings.Join(strings.Fields(read(t, "../../examples/acls/Caddyfile")), " ")
	_, additions, _ := strings.Cut(read(t, "../../docs/guide.md"), "### Let users sign in")
	additions, _, _ = strings.Cut(additions, "## Going to production")
	checked := 0
	for _, block := range caddyfileBlock.FindAllStringSubmatch(additions, -1) {
		if strings.HasPrefix(block[1], "mcp.example.com") {
			continue // The example serves only this machine.
		}
		checked++
		for line := range strings.Lines(block[1]) {
			if !strings.Contains(example, strings.Join(strings.Fields(line), " ")) {
				t.Errorf("the example lacks the guide's line %q", line)
			}
		}
	}
	if checked < 5 {
		t.Errorf("found only %d additions", checked)
	}
}
