package provider

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	// MinTextBytes is a length that every model reads, so no shorter text is refused for its length.
	MinTextBytes = 256
	// firstCutBytes is about the 8,192 tokens of OpenAI's models, in English.
	firstCutBytes = 32 << 10
)

// Throttle is what a provider's 429 tells of the limit that was met. It is the cause of a RateLimited error.
type Throttle struct {
	// Pause is zero if the provider names none.
	Pause time.Duration
	// OnTokens means that it speaks of tokens, so a smaller request may pass sooner.
	OnTokens bool
	// TooLarge means that the request alone is over the limit, so no wait will help it.
	TooLarge bool
	// Fits means that its figures show the request to be within the limit, which others have used up.
	Fits bool

	description string
}

func (t *Throttle) Error() string { return t.description }

// ThrottleOf returns nil unless err is a rate limit. It takes the errors of any embedder.
func ThrottleOf(err error) *Throttle {
	if err == nil {
		return nil
	}
	if throttle, ok := errors.AsType[*Throttle](err); ok {
		return throttle
	}
	if failure := fault.AsError(err); failure.Code == fault.RateLimited {
		return &Throttle{Pause: failure.RetryAfter, description: failure.Message}
	}
	return nil
}

// RefusesSize reports whether err says that the request will not pass as it is, and a smaller one may.
func RefusesSize(err error) bool {
	if throttle := ThrottleOf(err); throttle != nil {
		return throttle.TooLarge
	}
	return err != nil && fault.AsError(err).Code == fault.InvalidArgument
}

type noWaitKey struct{}

// WithoutWaiting returns a context under which a rate limit is reported at once, for a caller who
// paces their own requests.
func WithoutWaiting(ctx context.Context) context.Context {
	return context.WithValue(ctx, noWaitKey{}, true)
}

func waitsOutLimits(ctx context.Context) bool { return ctx.Value(noWaitKey{}) == nil }

type callerChecksKey struct{}

// WithoutChecking returns a context under which an embedder returns unusable vectors with the rest,
// for a caller who checks each and keeps the good ones.
func WithoutChecking(ctx context.Context) context.Context {
	return context.WithValue(ctx, callerChecksKey{}, true)
}

// CallerChecks reports whether a context comes from [WithoutChecking].
func CallerChecks(ctx context.Context) bool { return ctx.Value(callerChecksKey{}) != nil }

// A Batcher is an embedder that says where it divides its texts. A caller who asks for one request
// at a time loses nothing that was paid for when a later one fails.
type Batcher interface {
	// BatchLen returns how many of the first texts go in one request. It is at least one.
	BatchLen(texts []string) int
}

// BatchLen asks an embedder that is a [Batcher]. Any other is taken to need one request.
func BatchLen(embedder any, texts []string) int {
	if batcher, ok := embedder.(Batcher); ok {
		return max(1, min(batcher.BatchLen(texts), len(texts)))
	}
	return len(texts)
}

// Shorten returns the next text to try after one that was too long, and false if it is short already.
// Only the provider can count its tokens, and a refusal costs nothing, so the steps are small.
func Shorten(text string) (string, bool) {
	if len(text) <= MinTextBytes {
		return text, false
	}
	return Cut(text, max(MinTextBytes, min(len(text)*3/4, firstCutBytes))), true
}

// Cut returns at most so many bytes of a text, in whole characters.
func Cut(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "")
}
