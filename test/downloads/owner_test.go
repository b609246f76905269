package downloads

import (
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const someOrders = `"class_name":"Order","limit":5`

// damaged returns the link with one letter changed.
func (l link) damaged() link {
	at := len(l.URL) - 20
	letter := "A"
	if l.URL[at] == 'A' {
		letter = "B"
	}
	return link{URL: l.URL[:at] + letter + l.URL[at+1:]}
}

func TestOthersGetNothingAndCannotTellAGoodLinkFromABadOne(t *testing.T) {
	w := sharedWorld(t)
	ada := w.as(w.ada, "/auto")
	l := linkTo(t, ada, someOrders)
	for name, test := range map[string]struct {
		caller harness.Caller
		status int
	}{
		"a stranger":       {harness.Caller{}, http.StatusUnauthorized},
		"a wrong token":    {harness.Caller{Token: "r:wrong"}, http.StatusUnauthorized},
		"another user":     {w.as(w.bob, ""), http.StatusNotFound},
		"the master scope": {harness.Caller{Token: opsToken}, http.StatusNotFound},
	} {
		good, bad := l.fetch(t, test.caller), l.damaged().fetch(t, test.caller)
		good.WantStatus(t, test.status)
		if good.Status != bad.Status || good.Body != bad.Body || good.Header.Get("Content-Disposition") != "" {
			t.Errorf("%s got %+v for the link, and %+v for a damaged one", name, good, bad)
		}
		//nolint:bodyclose // begin closes it with the test
		if head := l.begin(t, test.caller, http.MethodHead); head.StatusCode != test.status {
			t.Errorf("%s got HTTP %d for HEAD", name, head.StatusCode)
		}
	}
	l.damaged().fetch(t, ada).WantStatus(t, http.StatusNotFound)
	elsewhere := link{URL: strings.Replace(l.URL, "/auto", "/rest", 1)}
	elsewhere.fetch(t, ada).WantStatus(t, http.StatusNotFound)

	//nolint:bodyclose // begin closes it with the test
	head := l.begin(t, ada, http.MethodHead)
	wantIn(t, head.Header.Get("Content-Disposition"), "attachment; filename=Order-")
	wantIn(t, head.Header.Get("Content-Type"), "text/csv")
	wantIn(t, l.file(t, ada), "o000001")
	wantIn(t, l.Hint, "credential header")

	ops := harness.Caller{URL: ada.URL, Token: opsToken}
	wantIn(t, linkTo(t, ops, someOrders).file(t, ops), "o000000")
}

func TestALinkIsRoutedWhereverTheEndpointIs(t *testing.T) {
	w := sharedWorld(t)
	for _, path := range []string{"/exact", "/api/mcp"} {
		ada := w.as(w.ada, path)
		l := linkTo(t, ada, someOrders)
		wantIn(t, l.URL, ada.URL+"?download=")
		wantIn(t, l.file(t, ada), "o000001")
	}
}

func TestAFetchHasThePolicyAndRightsOfItsOwnTime(t *testing.T) {
	w := sharedWorld(t)
	site := func(policy string) string {
		return harness.Site(harness.Handler(w.app, w.mongo()+"cache_ttl 0\n"+policy))
	}
	const agent = "agent users {\n auth parse_session\n}\n"
	user := w.app.User(t, "changing")
	acl := stack.ReadableBy(user.ID)
	ids := w.app.Create(t, "Memo",
		stack.Object{"title": "kept", "body": "secret", "ACL": acl}, stack.Object{"title": "taken", "ACL": acl})
	caddy := harness.StartCaddy(t, site(agent))
	caller := harness.Caller{URL: caddy.URL + "/mcp", Token: user.SessionToken}
	l := linkTo(t, caller, `"class_name":"Memo"`)
	wantIn(t, l.file(t, caller), "secret")

	harness.Check(t, w.app.Master().Update(t.Context(), "Memo", ids[1], stack.Object{"ACL": stack.ACL{}}))
	harness.Check(t, caddy.Reload(t.Context(), site(agent+"class Memo {\n fields title\n}")))
	file := l.file(t, caller)
	if len(records(t, file)) != 2 || !strings.Contains(file, "kept") || strings.Contains(file, "body") {
		t.Errorf("under the narrower rights, the file is %q", file)
	}

	harness.Check(t, caddy.Reload(t.Context(), site("agent users {\n auth parse_session\n tools query_class\n}")))
	l.fetch(t, caller).WantStatus(t, http.StatusForbidden)

	harness.Check(t, w.app.As(user.SessionToken).LogOut(t.Context()))
	l.fetch(t, caller).WantStatus(t, http.StatusUnauthorized)
}

// A visitor follows redirects and keeps cookies, as a browser does.
type visitor struct{ harness.Caller }

func newVisitor(t *testing.T) visitor {
	jar, err := cookiejar.New(nil)
	harness.Check(t, err)
	return visitor{harness.Caller{HTTP: &http.Client{Jar: jar}}.With("Accept", "text/html")}
}

var formParts = regexp.MustCompile(`action="([^"]+)">\s*<input type="hidden" name="state" value="([^"]+)"`)

func (v visitor) signIn(t *testing.T, page, name string) harness.Response {
	t.Helper()
	form := formParts.FindStringSubmatch(page)
	if form == nil {
		t.Fatalf("no form in: %s", page)
	}
	fields := url.Values{"state": {form[2]}, "username": {name}, "password": {password}}
	sender := v.With("Content-Type", "application/x-www-form-urlencoded")
	sender.URL = html.UnescapeString(form[1])
	return sender.Send(t, http.MethodPost, fields.Encode())
}

func TestAPersonSignsInOnceAndGetsOnlyTheirOwnFiles(t *testing.T) {
	w := sharedWorld(t)
	ada := w.as(w.ada, "/login")
	var ids []string
	for range 300 {
		ids = append(ids, randomID())
	}
	long := linkTo(t, ada, someOrders+`,"where":{"objectId":{"$nin":["`+strings.Join(ids, `","`)+`"]}}`)
	wantIn(t, long.Hint, "sign in")

	browser := newVisitor(t)
	page := long.file(t, browser.Caller)
	wantIn(t, page, "Sign in to download")
	if strings.Contains(page, "Order") {
		t.Errorf("the page names the class: %s", page)
	}
	wantIn(t, browser.signIn(t, page, "ada").Body, "o000001")
	wantIn(t, linkTo(t, ada, someOrders).file(t, browser.Caller), "o000001")
	wantIn(t, link{URL: ada.URL + "/account"}.file(t, browser.Caller), "Signed in as")

	other := newVisitor(t)
	refused := other.signIn(t, long.file(t, other.Caller), "bob")
	refused.WantStatus(t, http.StatusNotFound)
	wantIn(t, refused.Body, "no such download")

	// A program that saves whatever it is sent must not take the form for the file.
	long.fetch(t, harness.Caller{}).WantStatus(t, http.StatusUnauthorized)
	withHeader := browser.Caller
	withHeader.Token = w.bob.SessionToken
	long.fetch(t, withHeader).WantStatus(t, http.StatusNotFound)
}

func TestChromiumSavesTheFileAfterSignIn(t *testing.T) {
	w := sharedWorld(t)
	l := linkTo(t, w.as(w.ada, "/login"), someOrders)
	browser := harness.NewBrowser(t)
	browser.Open(l.URL)
	browser.Inspect("download-sign-in")
	browser.Fill("username", "ada")
	browser.Fill("password", password)
	name, content := browser.Download("Sign in")
	wantIn(t, name, "Order-")
	wantIn(t, content, "brûlée")
}

func TestADownloadEndsWithItsSession(t *testing.T) {
	w := sharedWorld(t)
	user := w.app.User(t, "leaving")
	caller := w.as(user, "/auto")
	//nolint:bodyclose // begin closes it with the test
	response := linkTo(t, caller, `"class_name":"Scan"`).begin(t, caller, http.MethodGet)
	harness.Check(t, w.app.As(user.SessionToken).LogOut(t.Context()))
	// The session is remembered for cache_ttl, and the download looks again as often.
	for range 2 {
		probe := w.app.User(t, randomID())
		w.as(probe, "/auto").Tools(t)
		harness.Check(t, w.app.As(probe.SessionToken).LogOut(t.Context()))
		harness.Eventually(t, "a session to be forgotten", func() bool {
			return w.as(probe, "/auto").RPC(t, "ping", nil).Status == http.StatusUnauthorized
		})
	}
	wantBroken(t, response)
}
