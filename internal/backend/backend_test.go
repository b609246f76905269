package backend

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestEachURIHasOneClient(t *testing.T) {
	const reads = "mongodb://127.0.0.1/app"
	for writes, shared := range map[string]bool{"": true, reads: true, "mongodb://writer:pw@127.0.0.1/app": false} {
		b, err := Open(Config{ServerURL: "http://127.0.0.1", AppID: "app", MongoURI: reads, MongoWriteURI: writes})
		if err != nil {
			t.Fatal(err)
		}
		if (b.MongoWriter == b.Mongo) != shared {
			t.Errorf("with the write URI %q, sharing should be %v", writes, shared)
		}
		b.Close()
	}
}

func TestWritesGoToTheAppsDatabase(t *testing.T) {
	config := Config{ServerURL: "http://127.0.0.1", AppID: "app", MongoURI: "mongodb://127.0.0.1/app"}
	config.MongoWriteURI = "mongodb://127.0.0.1/other"
	if _, err := Open(config); !errors.Is(err, ErrOtherDatabase) {
		t.Errorf("another database gives %v", err)
	}
	config.MongoWriteURI = "mongodb://writer:SECRET@/"
	_, err := Open(config)
	if err == nil || !strings.HasPrefix(err.Error(), "mongo_write_uri ") || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("a malformed URI gives %v", err)
	}
}

func TestOnlyTheFirstReadOfTheSchemaContactsAServer(t *testing.T) {
	var connections, requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, `{"results": [{"className": "Note", "fields": {}}]}`)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	address := server.Listener.Addr().String()
	b, err := Open(Config{
		ServerURL:    server.URL,
		AppID:        "app",
		MasterKey:    "key",
		MongoURI:     "mongodb://" + address + "/app",
		LiveQueryURL: "ws://" + address,
		SchemaTTL:    time.Hour,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	readSchema := func(wantRequests int32) {
		t.Helper()
		schema, err := b.Schema(t.Context())
		if err != nil || schema.Class("Note") == nil || requests.Load() != wantRequests {
			t.Fatalf("after %d requests, want %d: %v", requests.Load(), wantRequests, err)
		}
	}
	readSchema(1)
	readSchema(1)
	if connections.Load() != 1 {
		t.Errorf("there were %d connections, and only the schema needs one", connections.Load())
	}
	b.ForgetSchema()
	readSchema(2)
}
