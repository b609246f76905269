package oauth

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestACodeByTextLeavesTheUsernameAndEmailAsTheyWere(t *testing.T) {
	app := sharedApp(t)
	for i, c := range []struct{ name, masterKey, username, email, typed, shownAs string }{
		{"email", "", "tex", "tex@example.com", "tex@example.com", ""},
		{"username like an email", "", "uma@example.com", "uma@work.example", "uma@example.com", ""},
		{"both", "", "bo@example.com", "bo@example.com", "bo@example.com", ""},
		{"masked", app.MasterKey, "mia", "mia@example.com", "mia@example.com", "m**"},
		{"masked by the email", app.MasterKey, "eve", "eve@example.com", "eve@example.com", "eve@example.com"},
	} {
		t.Run(c.name, func(t *testing.T) {
			client, err := parse.New(parse.Config{ServerURL: app.URL, AppID: app.AppID, MasterKey: c.masterKey})
			harness.Check(t, err)
			s := newSite(t, func(config *Config) { config.Parse = client })
			user := signUp(t, app, c.username, stack.Object{"email": c.email})
			lastText := s.enrolSMS(user, fmt.Sprint("+1555555020", i))
			harness.Check(t, app.Master().Update(t.Context(), "_User", user.ID, stack.Object{"emailVerified": true}))
			if c.shownAs != "" {
				app.Create(t, "Mask", stack.Object{"userId": user.ID, "shownAs": c.shownAs})
			}

			page := s.signIn(s.open(), c.typed).want(http.StatusOK, "sent to your phone")
			lastText()
			s.submit(page, "resend", "yes").want(http.StatusOK, "A new code has been sent")
			s.submit(page, "code", lastText()).want(http.StatusSeeOther)

			asItWas := stack.Object{"username": c.username, "email": c.email, "emailVerified": true}
			count, err := app.Master().Count(t.Context(), "_User", asItWas)
			harness.Check(t, err)
			if count != 1 {
				t.Errorf("no user is left with %v", asItWas)
			}
		})
	}
}

// They share a password, so a login that reached the other user would send them a text.
func TestACodeByTextSparesTheUserWhoseEmailIsThatUsername(t *testing.T) {
	app := sharedApp(t)
	client, err := parse.New(parse.Config{ServerURL: app.URL, AppID: app.AppID, MasterKey: app.MasterKey})
	harness.Check(t, err)
	s := newSite(t, func(config *Config) { config.Parse = client })
	const name = "namesake@example.com"
	s.enrolSMS(signUp(t, app, "namesakes-neighbour", stack.Object{"email": name}), "+15555550300")
	lastText := s.enrolSMS(signUp(t, app, name, nil), "+15555550301")

	page := s.signIn(s.open(), name).want(http.StatusOK, "sent to your phone")
	s.submit(page, "code", lastText()).want(http.StatusSeeOther)
}
