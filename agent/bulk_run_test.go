package agent

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestOnlyABatchThatCanNeverFitShrinksLaterOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows = 50
		r := &runner{rows: rows, mostRows: rows}
		began := time.Now()
		err := r.adapt(t.Context(), rows, fault.LimitMemory.Refusal(time.Second, "Others hold it."))
		if err != nil || r.mostRows != rows || time.Since(began) != rateLimitPause {
			t.Errorf("a crowded server left %d rows after %s: %v", r.mostRows, time.Since(began), err)
		}
		err = r.adapt(t.Context(), rows, fault.LimitMemory.Errorf(fault.InvalidArgument, "It needs more."))
		if err != nil || r.mostRows != rows/2 {
			t.Errorf("a batch that is too large left %d rows: %v", r.mostRows, err)
		}
	})
}
