package mcp

import (
	"encoding/json"
	"sync"
	"time"
)

// tickInterval is the longest that a call with a progress token stays silent. Quicker calls
// keep their plain JSON answer.
const tickInterval = time.Second

// progress sends notifications/progress for one call. Until it is stopped it owns the reply,
// which it writes from both the call's goroutine and its timer's.
type progress struct {
	mu          sync.Mutex
	reply       *reply // nil once stopped
	token       string
	timer       *time.Timer
	done, total int
	ticks       int // since done last grew
}

func startProgress(r *reply, token string) *progress {
	p := &progress{reply: r, token: token}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(tickInterval, p.tick)
	return p
}

// report forwards a tool's own progress. The protocol wants each value above the last.
func (p *progress) report(done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if done > p.done {
		p.done = done
		p.total = total
		p.ticks = 0
		p.send()
	}
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ticks++
	p.send()
}

func (p *progress) send() {
	if p.reply == nil {
		return
	}
	// Ticks add 1/2, 2/3, 3/4 and so on: always more, and never the tool's next step.
	value := float64(p.done) + float64(p.ticks)/float64(p.ticks+1)
	total := p.total
	if value > float64(total) {
		total = 0
	}
	p.reply.notify("notifications/progress", struct {
		Token    json.RawMessage `json:"progressToken"`
		Progress float64         `json:"progress"`
		Total    int             `json:"total,omitempty"`
	}{json.RawMessage(p.token), value, total})
	p.timer.Reset(tickInterval)
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reply = nil
	p.timer.Stop()
}
