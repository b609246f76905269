package stack

import (
	"context"
	"fmt"
	"time"
)

// poll repeats a probe until it succeeds, for as long as a server may take to start.
func poll(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		attempt, endAttempt := context.WithTimeout(ctx, probeTimeout)
		err := probe(attempt)
		endAttempt()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (%w)", ctx.Err(), err)
		case <-time.After(probePause):
		}
	}
}
