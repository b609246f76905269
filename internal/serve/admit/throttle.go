package admit

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	maxFailures   = 20 // from one address, in one failureWindow
	failureWindow = time.Minute

	// maxChecks is how many unknown session tokens from one address Parse Server is asked about at
	// once. Without it, a burst would all be let through before its first failure was counted.
	maxChecks = 8
	// A hosted client brings all its users from a few addresses, and they all come back after a restart.
	maxWaiting = 2000
	maxWait    = backend.QueueTimeout

	maxAddresses    = 50_000
	maxProvenTokens = 100_000
)

var errThrottled = errors.New("too many failed attempts")

// A Throttle counts failed attempts by client address. An address that has too many is answered
// 429 and cannot have new session tokens checked. Everything that is known to be good still passes,
// so that one bad client does not lock out the others behind its address.
type Throttle struct {
	addresses *lru.Cache[netip.Prefix, *attempts]
	proven    *lru.Cache[[sha256.Size]byte, struct{}] // session tokens that were good when last checked
	// proofs has, by its digest, the *proof of each token that is being checked.
	proofs sync.Map
	bursts bursts
}

// A proof is given once a token has turned out to be no guess.
type proof struct {
	given context.Context
	give  context.CancelFunc
}

// attempts is the record of one address.
type attempts struct {
	checks chan struct{}
	// waiting counts the requests that wait for a check.
	waiting atomic.Int32
	// behind has those that wait in a burst.
	behind *load.Room[agent.Scope]

	mu       sync.Mutex
	failures int
	until    time.Time // when the failures are forgotten
}

// A tokenCheck asks Parse Server about a session token.
type tokenCheck func(context.Context) (*agent.Agent, error)

// NewThrottle returns a Throttle that has seen no failure.
func NewThrottle() *Throttle {
	// New fails only for a size below one.
	addresses, _ := lru.New[netip.Prefix, *attempts](maxAddresses)
	proven, _ := lru.New[[sha256.Size]byte, struct{}](maxProvenTokens)
	return &Throttle{addresses: addresses, proven: proven, bursts: bursts{open: map[burstKey]*burst{}}}
}

// fail counts a wrong credential, and returns the answer to it.
func (t *Throttle) fail(from netip.Addr, logger *slog.Logger) error {
	record := t.attemptsFrom(from)
	if err := record.refusal(); err != nil {
		return err
	}
	failures := record.countFailure()
	if failures == maxFailures {
		logger.Warn("throttling an address after repeated failed attempts", "address", SubnetOf(from).String())
	}
	return agent.ErrUnauthenticated
}

// try runs check, unless the token is unproven and its sender is throttled.
func (t *Throttle) try(
	request context.Context, from netip.Addr, token string, logger *slog.Logger, check tokenCheck,
) (*agent.Agent, error) {
	digest := sha256.Sum256([]byte(token))
	if _, proven := t.proven.Get(digest); proven {
		admitted, err := check(request)
		if errors.Is(err, agent.ErrUnauthenticated) {
			// A token that has just ended was no guess, so this is not counted.
			t.proven.Remove(digest)
		}
		return admitted, timeoutAsOutage(err)
	}

	record := t.attemptsFrom(from)
	if err := record.startCheck(request); err != nil {
		return nil, err
	}
	endCheck := sync.OnceFunc(record.endCheck)
	defer endCheck()
	if err := record.refusal(); err != nil {
		return nil, err
	}

	// Hanging up must not be a way to have a guess sent and never counted.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(request), backend.QueueTimeout)
	defer cancel()
	admitted, err := t.checkUnproven(ctx, digest, check, endCheck)
	if errors.Is(err, agent.ErrUnauthenticated) {
		t.proven.Remove(digest)
		return nil, t.fail(from, logger)
	}
	if err == nil {
		t.proven.Add(digest, struct{}{})
	}
	return admitted, timeoutAsOutage(err)
}

// checkUnproven runs check, and calls onProof as soon as this or another request shows that the token is
// no guess. A user whose roles are slow to read would otherwise hold up all others at the same address.
func (t *Throttle) checkUnproven(
	ctx context.Context, digest [sha256.Size]byte, check tokenCheck, onProof func(),
) (*agent.Agent, error) {
	own := new(proof)
	own.given, own.give = context.WithCancel(context.Background())
	stored, isShared := t.proofs.LoadOrStore(digest, own)
	if !isShared {
		defer t.proofs.Delete(digest)
	}
	shared, _ := stored.(*proof)
	stop := context.AfterFunc(shared.given, onProof)
	defer stop()
	return check(backend.OnGenuineToken(ctx, func() {
		t.proven.Add(digest, struct{}{})
		shared.give()
	}))
}

func timeoutAsOutage(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fault.ParseServer.Outage(err)
	}
	return err
}

func (t *Throttle) attemptsFrom(from netip.Addr) *attempts {
	subnet := SubnetOf(from)
	if record, ok := t.addresses.Get(subnet); ok {
		return record
	}
	record := &attempts{checks: make(chan struct{}, maxChecks), behind: load.NewRoom[agent.Scope](maxWaiting)}
	earlier, raced, _ := t.addresses.PeekOrAdd(subnet, record)
	if raced {
		return earlier
	}
	return record
}

// startCheck waits until the address has fewer than maxChecks under way.
func (a *attempts) startCheck(ctx context.Context) error {
	waiting := a.waiting.Add(1)
	defer a.waiting.Add(-1)
	if waiting > maxWaiting {
		return fault.LimitNewCallers.Refusal(time.Second,
			"Over %d new callers from this address are waiting to be checked. Try again in a second.", maxWaiting)
	}
	select {
	case a.checks <- struct{}{}:
		return nil
	case <-time.After(maxWait):
		return fault.ParseServer.Outage(cache.ErrQueued)
	case <-ctx.Done():
		return fault.AsError(ctx.Err())
	}
}

func (a *attempts) endCheck() { <-a.checks }

// countFailure returns how many there are in the window, with this one.
func (a *attempts) countFailure() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	if !now.Before(a.until) {
		a.failures = 0
		a.until = now.Add(failureWindow)
	}
	a.failures++
	return a.failures
}

// refusal returns nil unless the address is throttled.
func (a *attempts) refusal() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	wait := time.Until(a.until)
	if a.failures < maxFailures || wait <= 0 {
		return nil
	}
	return &fault.Error{
		Code:       fault.RateLimited,
		Message:    "Too many failed attempts from this address. Check the credential, and try again later.",
		RetryAfter: wait,
		Cause:      errThrottled,
	}
}
