package parse

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestARefusalInsideABatchIsNoUnknownOutcome(t *testing.T) {
	const refusal, unknown = "): Not now.", "the outcome is unknown"
	for code, want := range map[int]string{
		101: refusal,
		119: refusal,
		141: refusal,
		142: refusal,
		// An internal error, and MongoDB's codes for a write that it may have made.
		1:     unknown,
		100:   unknown,
		189:   unknown,
		11600: unknown,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `[{"error": {"code": %d, "error": "Not now."}}]`, code)
		}))
		t.Cleanup(server.Close)
		client, err := New(Config{ServerURL: server.URL + "/parse", AppID: "app"})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(client.Close)
		err = client.As(Credential{}).WriteRow(t.Context(), http.MethodDelete, "Item", "a/b", nil, new(struct{}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("code %d gave %v, want %q", code, err, want)
		}
	}
}
