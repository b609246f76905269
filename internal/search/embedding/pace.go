package embedding

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/provider"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

const (
	// limitWindow outlasts the minute over which providers count. A request that has been refused for
	// longer is over the limit by itself, unless others use it up.
	limitWindow = 65 * time.Second
	// maxStall is how long a provider may take nothing before the work fails.
	maxStall = 5 * time.Minute

	minPause = 200 * time.Millisecond
	// shortPause comes before a smaller request, and usualPause before the same, if the provider names none.
	shortPause = time.Second
	usualPause = 10 * time.Second
	// shrinkage is steep because each step may cost a pause. Batches double again as they pass.
	shrinkage = 4
	// stopGrace lets a request that is under way, and so is paid for, be answered.
	stopGrace = 3 * time.Second
	// minLimitBytes is within every account's limit. Azure's smallest is 1,000 tokens a minute.
	minLimitBytes = 1000
)

// An overLimitError means that no wait will let a text pass.
type overLimitError struct {
	// waited is how long it took to find that out. A provider who says so at once has not been waited for.
	waited time.Duration
}

func (overLimitError) Error() string {
	return "its text alone is more than the provider's account allows in a minute"
}

// A pace learns how much text a provider's rate limit lets through at once. Most providers answer a
// request that is too large just as one that is too early. Sizes are in bytes.
type pace struct {
	mu sync.Mutex
	// limit is the most for the next request, and ceiling the most that limit may grow to.
	limit, ceiling int
	// proven is the largest request that has passed.
	proven int
}

func newPace() *pace { return &pace{limit: math.MaxInt, ceiling: math.MaxInt} }

// next returns the first texts that fit, and at least one, with their size.
func (p *pace) next(texts []string) ([]string, int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	size := 0
	for i, text := range texts {
		if i > 0 && size+len(text) > p.limit {
			return texts[:i], size
		}
		size += len(text)
	}
	return texts, size
}

func (p *pace) passed(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.proven = max(p.proven, size)
	p.limit = max(p.limit, min(2*size, p.ceiling))
}

func (p *pace) hasPassed(size int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return size <= p.proven
}

// shrink takes a size that is blamed for a refusal.
func (p *pace) shrink(size int, throttle *provider.Throttle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if size <= p.proven {
		p.proven = 0
	}
	if throttle.TooLarge {
		p.ceiling = size * 3 / 4
	}
	p.limit = max(size/shrinkage, p.proven)
}

// blamesSize reports whether a batch should shrink, after it has been refused for so long.
func (p *pace) blamesSize(size int, throttle *provider.Throttle, waited time.Duration) bool {
	switch {
	case throttle.TooLarge, waited >= limitWindow:
		return true
	case p.hasPassed(size):
		return false
	case throttle.OnTokens, throttle.Pause > maxStall:
		return true
	case p.hasPassed(size - size/5):
		// Batches of so many rows differ by this much.
		return false
	}
	// A provider that names a pause is believed once.
	return throttle.Pause == 0 || waited >= shortPause
}

// ask embeds as many of the first texts as one request can take, and returns how many it tried. It
// waits out a rate limit, with smaller requests if need be. waited is how long they have been refused
// already, and counts from the last change of size.
func (c *Column) ask(
	ctx context.Context, texts []string, waited time.Duration,
) (vectors [][]float32, tried int, err error) {
	texts = texts[:provider.BatchLen(c.embedder, texts)]
	for {
		sent, size := c.pace.next(texts)
		vectors, err := c.request(ctx, sent)
		throttle := provider.ThrottleOf(err)
		if err == nil {
			c.pace.passed(size)
		}
		if throttle == nil {
			return vectors, len(sent), err
		}
		pause := pauseAfter(throttle, usualPause)
		switch {
		case len(sent) > 1 && c.pace.blamesSize(size, throttle, waited):
			c.pace.shrink(size, throttle)
			pause = pauseBeforeSmaller(throttle)
			waited = 0
		case len(sent) == 1 && c.isOverLimit(ctx, size, throttle, waited):
			return nil, 1, overLimitError{waited: min(waited, limitWindow)}
		case waited+pause > maxStall:
			return nil, len(sent), err
		default:
			waited += pause
		}
		if pause >= shortPause {
			c.throttled()
		}
		if ctxtime.Sleep(ctx, pause) != nil {
			return nil, len(sent), ctx.Err()
		}
	}
}

func pauseAfter(throttle *provider.Throttle, unnamed time.Duration) time.Duration {
	if throttle.Pause <= 0 {
		return unnamed
	}
	return max(throttle.Pause, minPause)
}

func pauseBeforeSmaller(throttle *provider.Throttle) time.Duration {
	switch {
	case throttle.TooLarge:
		return minPause
	case throttle.Pause > maxStall:
		// Azure answers a request that is too large by asking for a day.
		return shortPause
	}
	return pauseAfter(throttle, shortPause)
}

// isOverLimit reports whether no wait will let one text pass. Unless the provider says so, that takes
// a whole window of refusals, and a short text that passes at the end of it.
func (c *Column) isOverLimit(ctx context.Context, size int, throttle *provider.Throttle, waited time.Duration) bool {
	switch {
	case size <= minLimitBytes, throttle.Fits:
		return false
	case throttle.TooLarge:
		return true
	case c.pace.hasPassed(size), waited < limitWindow && throttle.Pause <= maxStall:
		return false
	}
	_, err := c.request(ctx, []string{probeText})
	return err == nil
}

// request checks the answer, since an embedder can be anyone's. One that fails the check comes with its error.
func (c *Column) request(ctx context.Context, texts []string) ([][]float32, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	defer forget()
	asIs := provider.WithoutChecking(provider.WithoutWaiting(lingering))
	vectors, err := c.embedder.Embed(asIs, retrieval.ForDocument, texts)
	if err != nil {
		return nil, err
	}
	return vectors, c.model.Check(vectors, len(texts))
}
