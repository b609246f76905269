package mcp

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// FuzzEnvelope holds the parser to encoding/json's view of the same bytes, and the server to
// answering in JSON.
func FuzzEnvelope(f *testing.F) {
	for _, test := range envelopes {
		if len(test.body) < 4096 {
			f.Add(test.body)
		}
	}
	f.Add(rpcBody("1", "tools/call", `{"name":"echo","arguments":{"text":"a"},"_meta":{"progressToken":1}}`))
	f.Add(rpcBody("1", "completion/complete",
		`{"ref":{"type":"ref/prompt","name":"overview"},"argument":{"name":"classes","value":"Team,"}}`))
	fixture := newFixture(f)
	close(fixture.release)
	c := fixture.client()
	f.Fuzz(func(t *testing.T, body string) {
		checkAgainstStandardLibrary(t, body)
		got := c.do(c.request(t.Context(), http.MethodPost, strings.NewReader(body)))
		for _, message := range got.messages() {
			if got.Code >= 500 || got.Code != http.StatusAccepted && !json.Valid([]byte(message)) {
				t.Fatalf("got %d %s", got.Code, got.Body)
			}
		}
	})
}

func checkAgainstStandardLibrary(t *testing.T, body string) {
	t.Helper()
	messages, isBatch, err := parseMessages(body)
	valid := utf8.ValidString(body) && json.Valid([]byte(body))
	if failure, ok := errors.AsType[*rpcError](err); valid && ok && failure.Code == codeParse || !valid && err == nil {
		t.Fatalf("valid JSON: %v, but the parser says %v", valid, err)
	}
	if err != nil {
		return
	}
	if !isBatch {
		body = "[" + body + "]"
	}
	var want []map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(body), &want))
	if len(want) != len(messages) {
		t.Fatalf("got %d messages, want %d", len(messages), len(want))
	}
	for i, m := range messages {
		var method string
		_ = json.Unmarshal(want[i]["method"], &method) // a reply has none
		_, known := methods[method]
		_, ran := methods[m.method]
		otherMethod := (known || ran) && m.method != method
		if otherMethod || m.id != string(want[i]["id"]) || m.params.Raw != string(want[i]["params"]) {
			t.Fatalf("got %+v, want %s", m, want[i])
		}
	}
}

// FuzzSessionID changes one id, and checks that nothing but that id and its owner open it.
func FuzzSessionID(f *testing.F) {
	s := newSigner([]byte("test secret"))
	for at := range len(idPrefix) + idEncoding.EncodedLen(idSize) {
		f.Add("alice", "alice", uint8(at), uint8(1), "A")
	}
	f.Add("alice", "bob", uint8(0), uint8(0), "")
	f.Add("", "", uint8(40), uint8(1), "\n")
	f.Add("alice", "alice", uint8(0), uint8(255), "v1.")
	f.Fuzz(func(t *testing.T, owner, caller string, at, cut uint8, insert string) {
		issued := s.issue(session{version: batchVersion, expires: time.Now().Add(time.Hour)}, owner)
		id := issued[:min(int(at), len(issued))] + insert + issued[min(int(at)+int(cut), len(issued)):]
		got, err := s.open(id, caller)
		switch {
		case id != issued && err == nil:
			t.Fatalf("opened %q, though %q was issued", id, issued)
		case id == issued && caller != owner && !errors.Is(err, errForeignSession):
			t.Fatalf("another caller got %v", err)
		case id == issued && caller == owner && (err != nil || got.version != batchVersion):
			t.Fatalf("the owner got %+v, %v", got, err)
		}
	})
}
