package agent

import (
	"context"
	"sync"
	"time"
)

const (
	// maxBatches is how many batches one App has in Parse Server at a time. A caller has one.
	maxBatches = 2

	maxJobs    = 16
	maxOwnJobs = 2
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
		return nil, err
	}
	select {
	case app.jobs.batches <- struct{}{}:
		return func() {
			<-app.jobs.batches
			release()
		}, nil
	case <-ctx.Done():
		release()
		return nil, ctx.Err()
	}
}

// start takes the runner and its work over, unless there is no room.
func (j *jobs) start(ctx context.Context, r *runner) bool {
	owner := r.call.agent.journalOwner()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.isClosed || j.count == maxJobs || j.byOwner[owner] == maxOwnJobs {
		return false
	}
	j.count++
	j.byOwner[owner]++
	// The request is over. All that is kept of it is the way to check its credential.
	r.call = r.call.agent.newCall(Request{Tool: r.call.request.Tool, Readmit: r.call.request.Readmit})
	r.admitted = time.Time{}
	deadline := time.Now().Add(jobLifetime)
	j.running.Go(func() {
		defer j.end(owner)
		defer r.work.Release()
		// The record says why it stopped, if it stopped short.
		_ = r.run(ctx, func() bool { return j.isOpen() && time.Now().Before(deadline) })
	})
	return true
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
