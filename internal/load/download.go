package load

import (
	"context"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// maxDownloadWait takes the place of maxWait, since a download that is refused has to start again. It is
	// under the ten minutes after which MongoDB drops an idle cursor.
	maxDownloadWait    = 5 * time.Minute
	downloadRetryAfter = 5 * time.Second
)

// StartDownload counts the request as a call, and as a download, of which its owner may have ownerLimit.
func (t *Ticket) StartDownload(ownerLimit int) error {
	c := t.controller
	c.mu.Lock()
	defer c.mu.Unlock()
	underWay := 0
	for other := range t.account.tickets {
		if other.isDownload.Load() {
			underWay++
		}
	}
	if underWay >= ownerLimit {
		return fault.LimitDownloads.Refusal(downloadRetryAfter,
			"You have %d downloads under way, which is one caller's share. Try again when one has ended.", underWay)
	}
	if err := t.takeLocked(calls, 1); err != nil {
		return err
	}
	t.isDownload.Store(true)
	return nil
}

// StepAside gives up the seat of the read under way, if there is one, while the database has nothing to
// do for it, as when its rows wait for a client. It returns once the read has a seat again, or when
// meanwhile fails, which must end the read.
func (t *Ticket) StepAside(ctx context.Context, meanwhile func() error) error {
	turn := t.currentTurn()
	if turn == nil {
		return meanwhile()
	}
	turn.leaveSeat()
	if err := meanwhile(); err != nil {
		return err
	}
	if err := turn.await(ctx); err != nil {
		return err
	}
	turn.resume()
	return nil
}

func (t *Turn) leaveSeat() {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	t.timer.Stop()
	if !t.resumed.IsZero() {
		t.worked += time.Since(t.resumed)
	}
	t.isIdle = true
	s.move(t, noSeat)
	s.dispatch()
}

// resume lets the read turn heavy by the time that it has had a seat.
func (t *Turn) resume() {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	t.isIdle = false
	t.resumed = time.Now()
	if !t.overdue.Load() {
		t.timer.Reset(heavyAfter - t.worked)
	}
}
