package parse

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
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

func TestALargeReplyCountsAfterAHangUp(t *testing.T) {
	call, hangUp := context.WithCancel(t.Context())
	mayAnswer := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		hangUp()
		<-mayAnswer
		w.Header().Set("Content-Length", "300000000")
	}))
	defer server.Close()
	client, err := New(Config{ServerURL: server.URL, AppID: "app"})
	if err != nil {
		t.Fatal(err)
	}
	controller := load.NewController()
	controller.SetLimits(load.Limits{Calls: 10, Streams: 10, Memory: 1 << 26, HeavyQueries: 2})
	run := func(ctx context.Context, read func(context.Context, *load.Turn) error) error {
		ctx, ticket := controller.Open(ctx, "ann", nil)
		defer ticket.Close()
		return ticket.Run(ctx, load.Query{ByID: true, Includes: true}, read)
	}

	err = run(call, func(ctx context.Context, _ *load.Turn) error {
		return client.read(ctx, Credential{}, "/classes/Note/a", nil, into(new(struct{})))
	})
	close(mayAnswer)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the call that hung up had %v", err)
	}
	patience, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var next error
	for next == nil {
		time.Sleep(time.Millisecond)
		next = run(patience, func(context.Context, *load.Turn) error { return nil })
	}
	if fault.LimitOf(next) != fault.LimitLargeReplies {
		t.Errorf("the next read had %v", next)
	}
}
