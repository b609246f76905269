package harness

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// ProviderLimits are an account's, in any one Window, which for the real providers is a minute.
// Zero means no limit. A token is a word.
type ProviderLimits struct {
	Requests, Texts, Tokens int
	Window                  time.Duration
}

// A purchase is a request that was answered.
type purchase struct {
	EmbedRequest
	at time.Time
}

// Limit makes the Provider answer 429, in its kind's own way, to a request that would pass a limit.
func (p *Provider) Limit(limits ProviderLimits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limits = limits
}

// Paid returns the texts of the requests that were answered with vectors.
func (p *Provider) Paid() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var texts []string
	for _, paid := range p.purchases {
		texts = append(texts, paid.Texts...)
	}
	return texts
}

// charge reports false if it has refused the request.
func (p *Provider) charge(w http.ResponseWriter, request EmbedRequest) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	asked := purchase{EmbedRequest: request, at: time.Now()}
	hasLapsed := func(old purchase) bool { return time.Since(old.at) >= p.limits.Window }
	counted := append(slices.DeleteFunc(slices.Clone(p.purchases), hasLapsed), asked)
	exceeded := p.limits.exceededBy(counted)
	switch {
	case exceeded == "":
		p.purchases = append(p.purchases, asked)
		return true
	case p.limits.exceededBy([]purchase{asked}) != "":
		p.refuseSize(w, exceeded, request)
	default:
		p.refuseForNow(w, exceeded, p.limits.Window-time.Since(counted[0].at))
	}
	return false
}

// exceededBy names the limit that is passed, or returns "".
func (l ProviderLimits) exceededBy(purchases []purchase) string {
	texts, tokens := 0, 0
	for _, paid := range purchases {
		texts += len(paid.Texts)
		tokens += paid.tokens()
	}
	switch {
	case l.Requests > 0 && len(purchases) > l.Requests:
		return "requests"
	case l.Texts > 0 && texts > l.Texts:
		return "inputs"
	case l.Tokens > 0 && tokens > l.Tokens:
		return "tokens"
	}
	return ""
}

// refuseSize answers a request that no wait will help. Only OpenAI says so.
func (p *Provider) refuseSize(w http.ResponseWriter, exceeded string, request EmbedRequest) {
	if p.Kind != "openai" {
		p.refuseForNow(w, exceeded, 24*time.Hour)
		return
	}
	p.fail(w, http.StatusTooManyRequests, fmt.Sprintf("Request too large for %s on %s per min: Limit %d, Requested %d.",
		request.Model, exceeded, p.limits.Tokens, request.tokens()))
}

// refuseForNow names no pause for Voyage and Cohere, and for Voyage does not say which limit was met.
func (p *Provider) refuseForNow(w http.ResponseWriter, exceeded string, pause time.Duration) {
	message := "Rate limit reached on " + exceeded + " per min."
	switch p.Kind {
	case "openai":
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(pause.Milliseconds()+1, 10))
	case "azure":
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(pause.Seconds()))))
	case "voyage":
		message = fmt.Sprintf("You have reduced rate limits of %d RPM and %d TPM.", p.limits.Requests, p.limits.Tokens)
	}
	p.fail(w, http.StatusTooManyRequests, message)
}
