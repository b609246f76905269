package mcp

import (
	"errors"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestInitialize(t *testing.T) {
	f := newFixture(t)
	for _, test := range []struct {
		asked, capabilities, version string
		canElicit                    bool
	}{
		{"2024-11-05", `{}`, "2024-11-05", false},
		{"2025-06-18", `{"elicitation":{}}`, "2025-06-18", true},
		{statelessVersion, `{"elicitation":{"form":{},"url":{}}}`, latestSessionVersion, true},
		{"1.0", `{"elicitation":{"url":{}}}`, latestSessionVersion, false},
	} {
		c := f.client()
		got := c.rpc(methodInitialize, `{"protocolVersion":"`+test.asked+`","capabilities":`+test.capabilities+`}`)
		got.want("result.protocolVersion", `"`+test.version+`"`)
		got.want("result.serverInfo", `{"name":"parse_mcp","version":"1.2.3"}`)
		got.want("result.capabilities", `{"tools":{"listChanged":true},"resources":{},"prompts":{},"completions":{}}`)

		id := got.Header().Get(headerSession)
		owner, err := f.config.Authenticate(c.request(t.Context(), http.MethodPost, nil))
		must(t, err)
		s, err := f.server.current().signer.open(id, owner.Principal())
		must(t, err)
		wellFormed := regexp.MustCompile(`^[\w.-]{1,128}$`).MatchString(id)
		if s.version != test.version || s.canElicit != test.canElicit || !wellFormed {
			t.Errorf("asked for %s with %s, got %+v", test.asked, test.capabilities, s)
		}
	}
	refused := f.client().rpc(methodInitialize, `{}`)
	refused.wantStatus(200, codeInvalidParams)
	refused.wantHeader(headerSession, "")
}

func TestOnlyDeliverableCapabilitiesAreAdvertised(t *testing.T) {
	c := newFixture(t, func(f *fixture) { f.app.Prompts, f.limits.Tools.Only = nil, []string{"echo"} }).client()
	c.rpc(methodInitialize, `{"protocolVersion":""}`).want("result.capabilities", `{"tools":{"listChanged":true}}`)
	c.rpc("resources/list", "{}").want("result", `{"resources":[]}`)
	c.rpc("prompts/list", "{}").want("result", `{"prompts":[]}`)
}

func TestASessionIsItsOwnersAlone(t *testing.T) {
	owner := newFixture(t).client().initialize(batchVersion)
	other := owner.with("Authorization", "Bearer bob")
	for method := range methods {
		other.rpc(method, "{}").wantStatus(403, codeInvalidRequest)
	}
	other.stateless("tools/list", "").rpc("tools/list", "{"+statelessMeta+"}").wantStatus(403, codeInvalidRequest)
	other.post("["+pingBody+"]").wantStatus(403, codeInvalidRequest)
	other.post(cancelBody("1")).wantStatus(403, codeInvalidRequest)
	other.send(http.MethodGet, "").wantStatus(403, codeInvalidRequest)
	other.send(http.MethodDelete, "").wantStatus(403, codeInvalidRequest)
	owner.with("Authorization", "").post(pingBody).wantStatus(401, codeUnauthorized)
	owner.post(pingBody).wantStatus(200, 0)
}

func TestASessionNeedsOnlyTheSecret(t *testing.T) {
	c := newFixture(t).client().initialize(latestSessionVersion)
	restarted := newFixture(t)
	c.on(restarted.server).post(pingBody).wantStatus(200, 0)
	restarted.reconfigure(func(c *Config) { c.Secret = []byte("another") })
	c.on(restarted.server).post(pingBody).wantStatus(404, codeInvalidRequest)
}

func TestDeleteEndsASessionOnEveryNode(t *testing.T) {
	f := newFixture(t)
	c, sibling := f.client().initialize(latestSessionVersion), f.client().initialize(latestSessionVersion)
	c.on(f.newNode()).send(http.MethodDelete, "").wantStatus(204, 0)
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
		c.send(method, pingBody).wantStatus(404, codeInvalidRequest)
	}
	sibling.post(pingBody).wantStatus(200, 0)
	c.initialize(latestSessionVersion).post(pingBody).wantStatus(200, 0)
}

func TestOnePrincipalCannotFillTheStoreWithEndings(t *testing.T) {
	f := newFixture(t)
	alice := f.client().initialize(latestSessionVersion)
	owner, err := f.config.Authenticate(alice.request(t.Context(), http.MethodPost, nil))
	must(t, err)
	_, err = f.store.Spend(t.Context(), endingsPool+":"+owner.Principal(), maxOwnEndings, maxOwnEndings, endedMemory)
	must(t, err)
	alice.send(http.MethodDelete, "").wantStatus(429, codeTryLater)
	bob := f.client().with("Authorization", "Bearer bob").initialize(latestSessionVersion)
	bob.send(http.MethodDelete, "").wantStatus(204, 0)
}

func TestSessionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFixture(t).client().initialize(latestSessionVersion)
		time.Sleep(sessionLifetime - time.Second)
		c.post(pingBody).wantStatus(200, 0)
		time.Sleep(time.Second)
		c.post(pingBody).wantStatus(404, codeInvalidRequest)
	})
}

func TestSessionsAreRefusedWhileTheStoreIsDown(t *testing.T) {
	f := newFixture(t)
	c := f.client().initialize(latestSessionVersion)
	must(t, f.store.Close())
	c.post(pingBody).wantStatus(503, codeTryLater)
	if !strings.Contains(f.log.String(), "store: closed") {
		t.Errorf("the log has no cause: %q", &f.log)
	}
	f.client().post(pingBody).wantStatus(200, 0)
}

func TestASessionIDKeepsItsClientsNameAndNoOther(t *testing.T) {
	s, details := newSigner([]byte("secret")), session{version: batchVersion, expires: time.Now().Add(time.Hour)}
	plain := s.issue(details, "ann")
	details.client = "Éditeur"
	named := s.issue(details, "ann")
	if got, err := s.open(named, "ann"); err != nil || got.client != details.client {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := s.open(named, "ben"); !errors.Is(err, errForeignSession) {
		t.Errorf("another principal got %v", err)
	}
	for _, altered := range []string{named[:len(plain)], named + "QQ", plain + named[len(plain):]} {
		if _, err := s.open(altered, "ann"); !errors.Is(err, errNoSession) {
			t.Errorf("%s gave %v", altered, err)
		}
	}
}
