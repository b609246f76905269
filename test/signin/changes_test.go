package signin

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var journaled = strings.Replace(members, "raw_crud", "raw_crud bulk\nundo_window 24h", 1)

// newBatch makes open tasks whose titles start with the name, and returns a where that finds them.
func (w world) newBatch(t *testing.T, name string, count int) (ids []string, where stack.Object) {
	t.Helper()
	var rows []stack.Object
	for i := range count {
		rows = append(rows, stack.Object{"title": fmt.Sprintf("%s %d", name, i), "status": "open"})
	}
	return w.Create(t, "Task", rows...), stack.Object{"title": stack.Object{"$regex": "^" + name}}
}

func (w world) wantWithStatus(t *testing.T, where stack.Object, status string, want int) {
	t.Helper()
	got, err := w.Master().Count(t.Context(), "Task", stack.Object{"title": where["title"], "status": status})
	harness.Check(t, err)
	if got != want {
		t.Errorf("%d tasks are %s, want %d", got, status, want)
	}
}

func closingAll(where stack.Object) stack.Object {
	return stack.Object{"class_name": "Task", "where": where, "data": stack.Object{"status": "closed"}}
}

func TestAUserApprovesManyRowsAndUndoesThem(t *testing.T) {
	w, node, browser := sharedWorld(t), harness.StartCaddy(t, site(t, journaled)).URL, harness.NewBrowser(t)
	w.signUp(t, "kit")
	client := bearing(node, newUserAgent(t).signIn(node, node, "kit"))
	ids, where := w.newBatch(t, "Invoice", 12)

	browser.Open(linkIn(t, client.Call(t, "update_objects", closingAll(where))))
	keyIn(browser, "kit", password)
	browser.Press("Sign in")
	browser.See("Update 12 tasks", append([]string{"All 12 rows", "You can undo this for 24 hours"}, ids...)...)
	browser.Inspect("review-many")
	browser.Press("All 12 rows")
	browser.Press("Back to the buttons")
	browser.Press("Approve")
	browser.See("Nothing has changed yet")
	client.Call(t, "update_objects", closingAll(where)).Decode(t, new(struct{}))
	w.wantWithStatus(t, where, "closed", 12)
	harness.Check(t, w.Master().Update(t.Context(), "Task", ids[0], stack.Object{"status": "urgent"}))

	browser.Press("Your account and connected applications")
	keyIn(browser, "kit", password)
	browser.Press("Sign in")
	browser.See("Recent changes", "Updated 12 tasks", "By Claude, just now")
	browser.Inspect("account-changes")
	browser.DoubleTap("Undo")
	browser.Reload()
	page := browser.See("Partly undone", "11 rows put back", "1 row left alone", "This has been undone")
	if strings.Count(page, "Undid a change") != 1 {
		t.Errorf("want one undo:\n%s", page)
	}
	browser.Inspect("account-undone")
	browser.Back()
	browser.See("This has been undone")
	w.wantWithStatus(t, where, "open", 11)
	w.wantWithStatus(t, where, "urgent", 1)
}

var undoPattern = regexp.MustCompile(`name="undo" value="[^"]+"`)

func TestOnlyItsUserUndoesAChangeAndOnAnyNode(t *testing.T) {
	w, valkey := sharedWorld(t), harness.NewValkey(t, stack.ValkeyOptions{})
	options := fmt.Sprintf("store redis %s\npublic_url http://localhost:%d\n", valkey.URL, harness.Port(t))
	caddyfile := site(t, journaled+options)
	one, other := harness.StartCaddy(t, caddyfile).URL, harness.StartCaddy(t, caddyfile).URL
	lee, v := w.signUp(t, "lee"), newUserAgent(t)
	ids, where := w.newBatch(t, "Parcel", 301)

	// This is the other agent, whose users bring their own session.
	closeAll := func(node string) harness.Result {
		return harness.Caller{URL: node + "/mcp", Token: lee.SessionToken}.Call(t, "update_objects", closingAll(where))
	}
	review := v.review(other, linkIn(t, closeAll(one)), "lee", http.StatusOK)
	if !strings.Contains(review, "Parcel 0”") || !strings.Contains(review, "Parcel 300”") {
		t.Error("the page lacks a row")
	}
	// The yes is for the rows as they were shown.
	harness.Check(t, w.Master().Update(t.Context(), "Task", ids[0], stack.Object{"status": "urgent"}))
	w.Create(t, "Task", stack.Object{"title": "Parcel of later", "status": "new"})
	v.answer(one, review, "yes", http.StatusOK)
	closeAll(other).Decode(t, new(struct{}))
	w.wantWithStatus(t, where, "closed", 300)
	own := v.openAccount(one, other, "lee")

	stranger := newUserAgent(t)
	theirs := stranger.openAccount(other, one, "ann")
	if strings.Contains(theirs, "300 tasks") {
		t.Errorf("another user is shown the change:\n%s", theirs)
	}
	if page := stranger.press(one, theirs+undoPattern.FindString(own), "undo"); !strings.Contains(page, "too old") {
		t.Errorf("another user's undo gave:\n%s", page)
	}
	w.wantWithStatus(t, where, "closed", 300)

	for _, node := range []string{other, one} {
		if page := v.press(node, own, "undo"); !strings.Contains(page, "Undone. 300 rows put back") {
			t.Errorf("the undo gave:\n%s", page)
		}
	}
	w.wantWithStatus(t, where, "open", 300)
}

func TestThePageUndoesNothingThatTheFirstMatchingAgentMayNot(t *testing.T) {
	const narrowed = "agent narrowed {\nauth parse_session\nmatch {\nheader X-Forwarded-For 203.0.113.7\n}\n}\n"
	w, v := sharedWorld(t), newUserAgent(t)
	node := harness.StartCaddy(t, site(t, narrowed+journaled)).URL
	client := harness.Caller{URL: node + "/mcp", Token: w.signUp(t, "max").SessionToken}
	task := newTask(t)
	v.approve(node, task.wantLink(t, client), "max")
	task.close(t, client).Decode(t, new(struct{}))
	page := v.openAccount(node, node, "max")

	v.http.Transport = forwardedFor("203.0.113.7")
	if got := v.press(node, page, "undo"); !strings.Contains(got, "may no longer undo") {
		t.Errorf("the undo gave:\n%s", got)
	}
	task.wantEdits(t, 1)
	v.http.Transport = nil
	v.press(node, page, "undo")
	task.wantEdits(t, 0)
}
