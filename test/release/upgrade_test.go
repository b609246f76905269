package release

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// This checkout takes over a release's Caddyfile, storage, store and database, and then its clients.
func TestAnUpgradeKeepsAllThatAReleaseIssuedAndStored(t *testing.T) {
	forEachRelease(t, func(t *testing.T, folder string) {
		d := newDeployment(t, harness.CaddyBinary(t), filepath.Join(folder, deploymentFile))
		d.restore(t, folder)
		d.startParse(t)
		d.startCaddy(t)
		held := readJSON[clients](t, folder, clientsFile)

		for _, handler := range handlers {
			t.Run(handler, func(t *testing.T) {
				d.testSession(t, handler, held)
				d.wantOnAccountPage(t, handler, "connected earlier")
				d.testSignIn(t, handler, held.Handlers[handler])
				d.wantOnAccountPage(t, handler, "Fixtures")
				if handler != inStorage {
					d.testStore(t, handler, held)
				}
			})
		}
		t.Run("cursor", func(t *testing.T) {
			page := listResources(t, d.caller(inStorage, adminToken), held.Cursor)
			if got := page.Resources[0].URI; got != held.AtCursor {
				t.Errorf("the page starts with %s, want %s", got, held.AtCursor)
			}
		})
		t.Run("vectors", d.testVectors)
	})
}

func (d *deployment) ping(t *testing.T, handler, token, sessionID string) harness.Response {
	t.Helper()
	return d.caller(handler, token).With("Mcp-Session-Id", sessionID).RPC(t, "ping", nil)
}

func (d *deployment) testSession(t *testing.T, handler string, held clients) {
	t.Run("session id", func(t *testing.T) {
		id := held.Handlers[handler].SessionID
		d.ping(t, handler, held.Ann, id).WantStatus(t, http.StatusOK)
		d.ping(t, handler, held.Ben, id).WantStatus(t, http.StatusForbidden)
	})
}

func (d *deployment) testSignIn(t *testing.T, handler string, old issued) {
	for name, accessToken := range map[string]func(browser) string{
		"access token":  func(browser) string { return old.AccessToken },
		"refresh token": func(b browser) string { return b.refresh(old.ClientID, old.RefreshToken).AccessToken },
		"code":          func(b browser) string { return b.exchange(old.ClientID, old.Code).AccessToken },
		"sign-in form":  func(b browser) string { return b.exchange(old.ClientID, b.signIn(old.Visit)).AccessToken },
		"client id": func(b browser) string {
			return b.exchange(old.ClientID, b.signIn(b.authorize(old.ClientID))).AccessToken
		},
	} {
		t.Run(name, func(t *testing.T) {
			caller := d.caller(handler, accessToken(d.browser(t, handler)))
			var page struct{ Results []struct{ ObjectID string } }
			caller.Call(t, "query_class", `{"class_name": "Note"}`).Decode(t, &page)
			if len(page.Results) != 1 || page.Results[0].ObjectID != "ann" {
				t.Errorf("read the notes %v, want only Ann's", page.Results)
			}
			if !slices.Contains(caller.Tools(t), "update_object") {
				t.Error("the grant has lost its write scope")
			}
		})
	}
}

// wantOnAccountPage looks for a grant of the release, which has no name until it is refreshed.
func (d *deployment) wantOnAccountPage(t *testing.T, handler, name string) {
	t.Helper()
	b := d.browser(t, handler)
	if page := b.account(); !strings.Contains(page, name) || !strings.Contains(page, "Disconnect") {
		t.Errorf("the account page lacks %q:\n%s", name, page)
	}
}

func (d *deployment) testStore(t *testing.T, handler string, held clients) {
	old, ann := held.Handlers[handler], d.caller(handler, held.Ann)
	t.Run("ended session", func(t *testing.T) {
		d.ping(t, handler, held.Ann, old.EndedSessionID).WantStatus(t, http.StatusNotFound)
	})
	t.Run("claimed session id", func(t *testing.T) {
		d.ping(t, handler, held.Ann, chosenID).WantStatus(t, http.StatusOK)
		d.ping(t, handler, held.Ben, chosenID).WantStatus(t, http.StatusForbidden)
	})
	t.Run("spent budget", func(t *testing.T) {
		d.caller(handler, limitedToken).Call(t, "count_objects", `{"class_name": "Task"}`).WantError(t, "rate_limited")
	})
	t.Run("requestState", func(t *testing.T) {
		result, err := json.Marshal(closeStatelessly(t, ann, handler+"State", old.RequestState))
		harness.Check(t, err)
		d.wantClosed(t, handler+"State", string(result))
	})
	t.Run("approval link", func(t *testing.T) {
		d.browser(t, handler).approve(old.ApprovalLink)
		d.wantClosed(t, handler+"Page", ann.Call(t, "update_object", closing(handler+"Page")).Text)
	})
}

func (d *deployment) wantClosed(t *testing.T, taskID, result string) {
	t.Helper()
	task, err := d.app.Master().Get(t.Context(), "Task", taskID)
	harness.Check(t, err)
	if task["status"] != "closed" {
		t.Errorf("the task is %v after: %s", task["status"], result)
	}
}

func (d *deployment) testVectors(t *testing.T) {
	var found struct {
		Chunks []struct {
			Metadata struct {
				ID string `json:"object_id"`
			}
		}
	}
	const search = `{"class_name": "Article", "query": "money back", "k": 1, "text_field": "body"}`
	result := d.caller(inStorage, adminToken).Call(t, "semantic_search", search)
	result.Decode(t, &found)
	if len(found.Chunks) == 0 || found.Chunks[0].Metadata.ID != "refunds" {
		t.Errorf("want the article on refunds, got %s", result.Text)
	}
	if sent := d.embed(t, "m1"); sent != 0 {
		t.Errorf("embed paid for %d texts whose vectors were current", sent)
	}
	// Only the Meta column tells that another model made them.
	if sent := d.embed(t, "m2"); sent != 2 {
		t.Errorf("after a change of model, embed sent %d texts, want 2", sent)
	}
}
