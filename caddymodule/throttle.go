package caddymodule

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	maxFailures   = 20 // from one address, in one failureWindow
	failureWindow = time.Minute

	// maxChecks is how many unknown session tokens from one address Parse Server is asked about at
	// once. Without it, a burst would all be let through before its first failure was counted.
	maxChecks    = 8
	checkTimeout = 10 * time.Second

	maxAddresses    = 50_000
	maxProvenTokens = 100_000

	ipv6SubnetBits = 64 // one subscriber has at least this much
)

var errThrottled = errors.New("too many failed attempts")

// A throttle counts failed attempts by client address. An address that has too many is answered
// 429 and cannot have new session tokens checked. Everything that is known to be good still passes,
// so that one bad client does not lock out the others behind its address.
type throttle struct {
	addresses *lru.Cache[netip.Prefix, *attempts]
	proven    *lru.Cache[[sha256.Size]byte, struct{}] // session tokens that were good when last checked
}

// attempts is the record of one address.
type attempts struct {
	checks chan struct{}

	mu       sync.Mutex
	failures int
	until    time.Time // when the failures are forgotten
}

func newThrottle() *throttle {
	// New fails only for a size below one.
	addresses, _ := lru.New[netip.Prefix, *attempts](maxAddresses)
	proven, _ := lru.New[[sha256.Size]byte, struct{}](maxProvenTokens)
	return &throttle{addresses: addresses, proven: proven}
}

// fail counts a wrong credential, and returns the answer to it.
func (t *throttle) fail(r *http.Request, logger *slog.Logger) error {
	record := t.attemptsFrom(r)
	if err := record.refusal(); err != nil {
		return err
	}
	if record.fail() == maxFailures {
		logger.Warn("throttling an address after repeated failed attempts", "address", subnetOf(clientIP(r)).String())
	}
	return agent.ErrUnauthenticated
}

// try runs check, which asks Parse Server about a session token, unless the token is unproven and
// its sender is throttled.
func (t *throttle) try(r *http.Request, token string, logger *slog.Logger, check func(context.Context) error) error {
	ctx, digest := r.Context(), sha256.Sum256([]byte(token))
	_, proven := t.proven.Get(digest)
	if !proven {
		// Hanging up must not be a way to have a guess sent and never counted.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
		defer cancel()

		record := t.attemptsFrom(r)
		select {
		case record.checks <- struct{}{}:
			defer func() { <-record.checks }()
		case <-ctx.Done():
			return fault.ParseServer.Outage(ctx.Err())
		case <-r.Context().Done():
			return fault.AsError(r.Context().Err())
		}
		if err := record.refusal(); err != nil {
			return err
		}
	}
	err := check(ctx)
	switch {
	case errors.Is(err, agent.ErrUnauthenticated):
		t.proven.Remove(digest)
		if !proven { // a token that has just ended was no guess
			return t.fail(r, logger)
		}
	case errors.Is(err, context.DeadlineExceeded):
		return fault.ParseServer.Outage(err)
	case err == nil && !proven:
		t.proven.Add(digest, struct{}{})
	}
	return err
}

func (t *throttle) attemptsFrom(r *http.Request) *attempts {
	subnet := subnetOf(clientIP(r))
	if record, ok := t.addresses.Get(subnet); ok {
		return record
	}
	record := &attempts{checks: make(chan struct{}, maxChecks)}
	if earlier, ok, _ := t.addresses.PeekOrAdd(subnet, record); ok {
		return earlier
	}
	return record
}

// fail counts a failure and returns how many there are now.
func (a *attempts) fail() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := time.Now(); !now.Before(a.until) {
		a.failures, a.until = 0, now.Add(failureWindow)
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

// clientIP is Caddy's client IP, which believes trusted_proxies only. It is the zero Addr for a
// caller on a Unix socket.
func clientIP(r *http.Request) netip.Addr {
	text, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	ip, _ := netip.ParseAddr(text)
	return ip.Unmap()
}

func subnetOf(ip netip.Addr) netip.Prefix {
	subnet, _ := ip.Prefix(min(ip.BitLen(), ipv6SubnetBits)) // the bits are in range
	return subnet
}
