package load

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// replying is a read whose replies have these sizes in MiB.
func replying(sizes ...int64) func(context.Context, *Turn) error {
	return func(ctx context.Context, _ *Turn) error {
		for _, size := range sizes {
			From(ctx).CountReply(size << 20)
		}
		return nil
	}
}

func TestAnOwnerRestsAfterALargeReply(t *testing.T) {
	tests := []struct {
		name         string
		sizes        []int64
		waits, retry time.Duration
	}{
		{name: "ordinary replies", sizes: []int64{1, 8, 8}},
		{name: "a short rest is sat out", sizes: []int64{9}, waits: 3 * time.Second},
		{name: "a scan pays for one page", sizes: []int64{9, 9, 9, 9}, waits: 3 * time.Second},
		{name: "a long rest is a refusal", sizes: []int64{9, 18}, retry: 30 * time.Second},
		{name: "no rest passes a minute", sizes: []int64{500}, retry: time.Minute},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := newDatabase()
				<-d.start("ann", Query{}, replying(test.sizes...))
				unhindered := []outcome{<-d.start("bob", Query{}, replying()), <-d.start("ann", direct, replying())}
				for _, got := range unhindered {
					if got != (outcome{}) {
						t.Errorf("another owner, or a direct read, got %+v", got)
					}
				}

				got := <-d.start("ann", Query{ByID: true}, replying())
				var retry time.Duration
				if fault.LimitOf(got.err) == fault.LimitLargeReplies {
					retry = fault.AsError(got.err).RetryAfter
				}
				if got.took != test.waits || retry != test.retry {
					t.Errorf("the next read got %+v", got)
				}
				time.Sleep(retry)
				if got := <-d.start("ann", Query{}, replying()); got != (outcome{}) {
					t.Errorf("after the rest, a read got %+v", got)
				}
			})
		})
	}
}

func TestALargeReplyDoesNotStopItsOwnCallOrASharedCredential(t *testing.T) {
	controller := newTestController()
	ctx, call := controller.Open(t.Context(), "ann", nil)
	defer call.Close()
	for range 2 {
		if err := call.Run(ctx, Query{}, replying(18)); err != nil {
			t.Errorf("a read of the same call: %v", err)
		}
		ctx, shared := controller.Open(t.Context(), "token", nil)
		shared.Trust()
		if err := shared.Run(ctx, Query{}, replying(18)); err != nil {
			t.Errorf("a shared credential's read: %v", err)
		}
		shared.Close()
	}
}

func TestAnOwnerRestsAfterALargeCallUnlessAlone(t *testing.T) {
	holding := func(ctx context.Context, _ *Turn) error {
		ctx, end := CountMemory(ctx)
		defer end()
		return Keep(ctx, Rows, 48<<20)
	}
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		d.controller.SetLimits(Limits{Calls: 1, Streams: 1, Memory: 64 << 20, HeavyQueries: 1})
		for range 2 {
			if got := <-d.start("ann", direct, holding); got != (outcome{}) {
				t.Errorf("a lone owner got %+v", got)
			}
		}

		<-d.start("bob", direct, replying())
		<-d.start("ann", direct, holding)
		got := <-d.start("ann", direct, holding)
		if fault.LimitOf(got.err) != fault.LimitMemory || fault.AsError(got.err).RetryAfter != 6*time.Second {
			t.Errorf("beside another owner, the next read got %+v", got)
		}
		if got := <-d.start("bob", direct, replying()); got != (outcome{}) {
			t.Errorf("the other owner got %+v", got)
		}
	})
}
