package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// maxBatches is how many batches one App has in Parse Server at a time. A caller has one.
	maxBatches = 2

	maxJobs    = 16
	maxOwnJobs = 2
	// keptJobs are only for callers who have none. A caller's jobs take turns, so a second one gains them little.
	keptJobs = 12
	// busyRetryAfter is what a refusal for want of a place advises.
	busyRetryAfter = 5 * time.Second
	// jobLifetime bounds work for which nobody has brought a credential since its call ended.
	jobLifetime = 15 * time.Minute
	// closeWait is how long an App that closes waits for the batches under way.
	closeWait = 5 * time.Second
)

// jobs is an App's changes of many rows that have outlasted their calls.
type jobs struct {
	batches chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	byOwner  map[string]int
	count    int
	isClosed bool
}

func newJobs() *jobs {
	return &jobs{batches: make(chan struct{}, maxBatches), byOwner: map[string]int{}}
}

// awaitBatchTurn lets a caller's changes take turns with each other, and then with other callers'.
func (app *App) awaitBatchTurn(ctx context.Context, owner string) (leave func(), err error) {
	release, err := app.lockOwner(ctx, owner)
	if err != nil {
		return nil, noBatchTurn(err)
	}
	select {
	case app.jobs.batches <- struct{}{}:
		return func() {
			<-app.jobs.batches
			release()
		}, nil
	case <-ctx.Done():
		release()
		return nil, noBatchTurn(ctx.Err())
	}
}

// noBatchTurn names the limit for a step that has spent its time waiting.
func noBatchTurn(err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fault.LimitBulkBatches.Refusal(busyRetryAfter, "Other changes of many rows are keeping the server busy.")
}

// take gives the owner a place for a job, until [jobs.end]. It needs the lock.
func (j *jobs) take(owner string) error {
	own := j.byOwner[owner]
	switch {
	case j.isClosed:
		return fault.Errorf(fault.Unavailable, "The server is reloading or stopping.")
	case j.count == maxJobs, own == maxOwnJobs, own > 0 && j.count >= maxJobs-keptJobs:
		return fault.LimitBulkJobs.Refusal(busyRetryAfter,
			"There is no room for it to go on in the background, so it runs only while a call waits for it.")
	}
	j.count++
	j.byOwner[owner]++
	return nil
}

// start takes the runner and its work over, unless there is no room.
func (j *jobs) start(ctx context.Context, r *runner) error {
	owner := r.call.agent.journalOwner()
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.take(owner); err != nil {
		return err
	}
	planBytes := 0
	if r.plan != nil {
		planBytes = r.plan.Size()
	}
	ctx, endTicket := load.StartJob(ctx, planBytes)
	// The request is over. All that is kept of it is the way to check its credential.
	r.call = r.call.agent.newCall(Request{Tool: r.call.request.Tool, Readmit: r.call.request.Readmit})
	r.admitted = time.Time{}
	deadline := time.Now().Add(jobLifetime)
	j.running.Go(func() {
		defer j.end(owner)
		defer endTicket()
		defer r.work.Release()
		// The record says why it stopped, if it stopped short.
		_ = r.run(ctx, func() bool { return j.isOpen() && time.Now().Before(deadline) })
	})
	return nil
}

func (j *jobs) isOpen() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return !j.isClosed
}

func (j *jobs) end(owner string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.count--
	j.byOwner[owner]--
	if j.byOwner[owner] == 0 {
		delete(j.byOwner, owner)
	}
}

// close stops each job after its batch, since the policy that it runs under is no longer in force.
func (j *jobs) close() {
	j.mu.Lock()
	j.isClosed = true
	j.mu.Unlock()
	ended := make(chan struct{})
	go func() {
		j.running.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(closeWait):
	}
}
