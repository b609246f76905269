package parse

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAReleaseThatCannotBeToldCountsAsOlder(t *testing.T) {
	for reply, want := range map[string]bool{
		batchReply("9.1.0", stumbleReply, stumbleReply, planReply): false,
		batchReply("8.2.0", stumbleReply, stumbleReply, planReply): true,
		"<html>": true,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, reply)
		}))
		t.Cleanup(server.Close)
		client, err := New(Config{ServerURL: server.URL, AppID: "app", MasterKey: "master"})
		if err != nil {
			t.Fatal(err)
		}
		if got := client.losesNestedObjects(t.Context()); got != want {
			t.Errorf("after %s: got %t, want %t", reply, got, want)
		}
	}
}
