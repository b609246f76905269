package embedding

import "sync"

// claims keeps a keeper's two lanes from both paying for one text, while one of them waits for the provider.
type claims struct {
	mu sync.Mutex
	// contested holds each claim, and whether the other lane has asked for it too.
	contested map[claim]bool
}

type claim struct{ id, digest string }

// take reports whether the claim was free.
func (c *claims) take(wanted claim) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, taken := c.contested[wanted]
	c.contested[wanted] = taken
	return !taken
}

// release returns the ids that the other lane passed over, which need another look.
func (c *claims) release(held []claim) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var ids []string
	for _, released := range held {
		if c.contested[released] {
			ids = append(ids, released.id)
		}
		delete(c.contested, released)
	}
	return ids
}
