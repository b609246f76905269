package main

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// progress announces each step, and shows during a long one that the demo has not hung.
type progress struct {
	out io.Writer
	// pulse is the time between two signs of life.
	pulse time.Duration
}

// step runs work under a title.
func (p progress) step(title string, work func() error) error {
	_, _ = fmt.Fprintf(p.out, "%s...\n", title) // The demo can serve without its terminal.
	finished := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() { p.reportUntil(finished) })
	defer reporter.Wait()
	defer close(finished)
	return work()
}

func (p progress) reportUntil(finished <-chan struct{}) {
	started := time.Now()
	ticker := time.NewTicker(p.pulse)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			return
		case <-ticker.C:
			_, _ = fmt.Fprintf(p.out, "      still working, %s so far\n", time.Since(started).Round(time.Second))
		}
	}
}
