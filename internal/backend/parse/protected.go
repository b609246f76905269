package parse

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// maxProbedSessions bounds the findings that are kept of a user and a class.
	maxProbedSessions = 20_000
	// protectedTTL is the longest that a newly protected field can go unnoticed. The option changes
	// only when Parse Server restarts.
	protectedTTL = time.Minute
	// confirmEvery is how often a field that was found protected is asked about. Newer servers log each
	// refusal, and to hide a field for too long reveals nothing.
	confirmEvery = 10 * time.Minute
	// probesAtOnce keeps the probes of a crowd from timing each other out.
	probesAtOnce = 8
)

// ProtectedQuery asks whether Parse Server protects fields that are taken to be visible.
type ProtectedQuery struct {
	Class  string
	Fields []string
	// Session is nil for an anonymous client.
	Session *ProbedSession
	// Lenient lets the last answer stand, however old, while Parse Server gives none.
	Lenient bool
}

// ProbedSession is the user as whom a probe is made.
type ProbedSession struct {
	Token, UserID string
	// Roles are the user's, sorted. An answer holds only while they stay the same.
	Roles []string
	// OwnFields are taken to be visible on the row whose id is the user's.
	OwnFields []string
}

// Protected answers a [ProtectedQuery].
type Protected struct {
	// Fields are protected from an anonymous client.
	Fields []string
	// Unnamed is set if others are, or must be taken to be. Those of a session are never named.
	Unnamed bool
	// Doubt is set if Parse Server gave no answer. It says why, in words for the operator.
	Doubt string
}

// Protected never fails. Unless the query is lenient, the answer is no older than a minute, and what
// cannot be ruled out is protected.
func (c *Client) Protected(ctx context.Context, q ProtectedQuery) Protected {
	if len(q.Fields) == 0 && (q.Session == nil || len(q.Session.OwnFields) == 0) {
		return Protected{}
	}
	return c.protections.get(ctx, q, c.probeProtected)
}

// probeProtected asks about all but what is known to be protected.
func (c *Client) probeProtected(ctx context.Context, q ProtectedQuery, known Protected) (Protected, error) {
	if q.Session == nil {
		open := slices.DeleteFunc(slices.Clone(q.Fields), func(field string) bool {
			return slices.Contains(known.Fields, field)
		})
		found, err := c.protectedAmong(ctx, q.Class, Credential{}, open)
		return Protected{Fields: slices.Concat(known.Fields, found)}, err
	}
	if known.Unnamed {
		return known, nil
	}
	wheres := []clause{naming(q.Fields)}
	if len(q.Session.OwnFields) > 0 {
		own := naming(q.Session.OwnFields)
		own["objectId"] = q.Session.UserID
		wheres = append(wheres, own)
	}
	some, err := c.refusesAny(ctx, q.Class, Credential{SessionToken: q.Session.Token}, wheres...)
	return Protected{Unnamed: some}, err
}

type protectedProbe func(ctx context.Context, q ProtectedQuery, known Protected) (Protected, error)

// protectionCache keeps the last answer to each query past its time, for lenient queries, and renews
// it before that. The zero protectionCache is ready for use.
type protectionCache struct {
	mu sync.Mutex
	// They are apart so that no crowd of users can push out what is known of a class.
	anonymous, sessions            *simplelru.LRU[protectionKey, *protectionEntry]
	anonymousProbes, sessionProbes *cache.Queue
}

type protectionKey struct{ class, userID, roles string }

// protectionEntry is guarded by the cache's mutex.
type protectionEntry struct {
	answer protectionAnswer
	// failure is that of the last probe, or nil.
	failure *protectionFailure
	// running is closed when the probe under way ends. It is nil if there is none.
	running chan struct{}
}

type protectionAnswer struct {
	found  Protected
	fields []string
	// asked is when the probe began, and confirmed when one last asked about every field.
	asked, confirmed time.Time
}

type protectionFailure struct {
	cause        string
	ended, retry time.Time
	// timedOut is set if waiting for the next probe would likely be in vain, and limited if a caller
	// can bring the failure about.
	timedOut, limited bool
}

func (p *protectionCache) entry(q ProtectedQuery) *protectionEntry {
	if p.anonymous == nil {
		// They fail only for a size under 1.
		p.anonymous, _ = simplelru.NewLRU[protectionKey, *protectionEntry](maxProbedClasses, nil)
		p.sessions, _ = simplelru.NewLRU[protectionKey, *protectionEntry](maxProbedSessions, nil)
		p.anonymousProbes = cache.NewQueue(probesAtOnce, probeTimeout)
		p.sessionProbes = cache.NewQueue(probesAtOnce, probeTimeout)
	}
	entries := p.anonymous
	key := protectionKey{class: q.Class}
	if q.Session != nil {
		entries = p.sessions
		key.userID = q.Session.UserID
		key.roles = strings.Join(q.Session.Roles, ",")
	}
	entry, ok := entries.Get(key)
	if !ok {
		entry = &protectionEntry{}
		entries.Add(key, entry)
	}
	return entry
}

func (p *protectionCache) get(ctx context.Context, q ProtectedQuery, probe protectedProbe) Protected {
	called := time.Now()
	for {
		found, running := p.lookUp(ctx, q, called, probe)
		if running == nil {
			return found
		}
		select {
		case <-running:
		case <-ctx.Done():
			return Protected{Unnamed: true, Doubt: "the call ended before Parse Server answered"}
		}
	}
}

// lookUp returns the answer for a call that began at some time, or else the probe to wait for.
func (p *protectionCache) lookUp(
	ctx context.Context, q ProtectedQuery, called time.Time, probe protectedProbe,
) (Protected, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry := p.entry(q)
	failure := entry.failure
	age := called.Sub(entry.answer.asked)
	sameFields := slices.Equal(entry.answer.fields, q.Fields)
	resting := failure != nil && called.Before(failure.retry)
	if entry.running == nil && !resting && (!sameFields || age > protectedTTL*3/4) {
		entry.running = make(chan struct{})
		// The probe outlives a caller who gives up, since others may be waiting for it.
		go p.run(load.Detach(context.WithoutCancel(ctx)), q, entry, entry.answer, probe)
	}
	if sameFields && age <= protectedTTL {
		return entry.answer.found, nil
	}
	isSilent := failure != nil && failure.timedOut && called.Sub(failure.ended) < protectedTTL
	if resting || q.Lenient && isSilent {
		return entry.inDoubt(q), nil
	}
	return Protected{}, entry.running
}

// inDoubt returns the answer after a probe that failed.
func (e *protectionEntry) inDoubt(q ProtectedQuery) Protected {
	found := e.answer.found
	found.Doubt = e.failure.cause
	if !q.Lenient || e.failure.limited && e.answer.asked.IsZero() {
		found.Unnamed = true
	}
	return found
}

func (p *protectionCache) run(
	ctx context.Context, q ProtectedQuery, entry *protectionEntry, last protectionAnswer, probe protectedProbe,
) {
	ctx, cancel := context.WithTimeout(ctx, protectedTTL/2)
	defer cancel()
	next := protectionAnswer{fields: q.Fields, asked: time.Now(), confirmed: last.confirmed}
	known := last.found
	if !slices.Equal(last.fields, q.Fields) || next.asked.Sub(last.confirmed) > confirmEvery {
		known = Protected{}
		next.confirmed = next.asked
	}
	queue := p.anonymousProbes
	if q.Session != nil {
		queue = p.sessionProbes
	}
	var err error
	next.found, err = cache.InTurn(ctx, queue, func(ctx context.Context) (Protected, error) {
		return probe(ctx, q, known)
	})

	p.mu.Lock()
	defer p.mu.Unlock()
	close(entry.running)
	entry.running = nil
	if err != nil {
		entry.failure = failureOf(err)
		return
	}
	entry.answer = next
	entry.failure = nil
}

func failureOf(err error) *protectionFailure {
	rest := probeRetry
	if errors.Is(err, errProbeRefused) || hasCode(err, codeForbidden) {
		rest = protectedTTL
	}
	now := time.Now()
	isCrowdedOut := errors.Is(err, cache.ErrQueued)
	return &protectionFailure{
		cause:    causeOf(err).Error(),
		ended:    now,
		retry:    now.Add(rest),
		timedOut: errors.Is(err, context.DeadlineExceeded) && !isCrowdedOut,
		limited:  isCrowdedOut || fault.AsError(err).Code == fault.RateLimited || hasCode(err, codeRateLimited),
	}
}
