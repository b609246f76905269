// Package ctxtime is the wait that a context can cut short. It imports nothing else from this module.
package ctxtime

import (
	"context"
	"time"
)

// Sleep waits for a time. If ctx ends first, it returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
