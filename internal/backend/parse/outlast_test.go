package parse

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

func TestAnUnbrokenRequestCountsUntilItIsAnswered(t *testing.T) {
	arrived := make(chan struct{}, 2)
	mayAnswer := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		select {
		case <-mayAnswer:
			_, _ = w.Write([]byte("{}"))
		case <-r.Context().Done():
			t.Error("the request was closed")
		}
	}))
	defer server.Close()
	client, err := New(Config{ServerURL: server.URL, AppID: "app"})
	if err != nil {
		t.Fatal(err)
	}
	controller := load.NewController()
	controller.SetLimits(load.Limits{Calls: 10, Streams: 10, Memory: 1 << 26, HeavyQueries: 2})
	ended := make(chan error, 2)
	call := func(ctx context.Context) {
		ctx, ticket := controller.Open(ctx, "ann", nil)
		defer ticket.Close()
		ended <- ticket.Run(ctx, load.Query{Unbroken: true}, func(ctx context.Context, _ *load.Turn) error {
			return client.read(ctx, Credential{}, "/classes/Note", nil, into(new(struct{})))
		})
	}

	ctx, hangUp := context.WithCancel(t.Context())
	go call(ctx)
	<-arrived
	hangUp()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the call that hung up had %v", err)
	}
	go call(t.Context())
	for controller.Usage().WaitingQueries == 0 && len(arrived) == 0 {
		runtime.Gosched()
	}
	if len(arrived) > 0 {
		t.Error("a second request was sent before the first was answered")
	}
	close(mayAnswer)
	if err := <-ended; err != nil {
		t.Errorf("the second call had %v", err)
	}
}
