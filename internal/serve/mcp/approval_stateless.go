package mcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

const (
	// inputName is the key of the question in inputRequests, and of its answer in inputResponses.
	inputName = "approval"

	// stateFormat is a requestState: when it was issued, in Unix milliseconds, and a random part.
	// The whole names a value in the store, so it cannot be altered and needs no signature.
	stateFormat = "v1.%d.%s"
)

// inputRequired ends a stateless call with a question. The client repeats the call with the answer.
type inputRequired struct {
	Requests map[string]inputRequest `json:"inputRequests"`
	State    string                  `json:"requestState"`
}

type inputRequest struct {
	Method string      `json:"method"`
	Params elicitation `json:"params"`
}

func (*inputRequired) Error() string { return agent.ErrApprovalDeferred.Error() }

// stateKey includes the principal, so that no one else can use a state, or use it up.
func (g *gate) stateKey(state string) string {
	return fmt.Sprintf("mcp:v1:asked:%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", g.agent.Principal(), state)))
}

// requireInput is the [agent.Approver] of a stateless call that brings no answer.
func (g *gate) requireInput(ctx context.Context, proposal agent.Proposal) agent.Verdict {
	if !canElicit(g.call.meta.capabilities) {
		return noCapability
	}
	state := fmt.Sprintf(stateFormat, time.Now().UnixMilli(), rand.Text())
	key := g.stateKey(state)
	switch reserved, err := g.reserve(ctx, key, proposal.Timeout); {
	case err != nil:
		return g.failed(ctx, err)
	case !reserved:
		return tooManyPending
	}
	if err := g.server.store.Set(ctx, key, []byte(proposal.Digest), proposal.Timeout); err != nil {
		g.settle(ctx, key)
		return g.failed(ctx, err)
	}
	g.deferred = &inputRequired{map[string]inputRequest{inputName: {methodElicit, newElicitation(proposal)}}, state}
	return agent.Verdict{Outcome: agent.Deferred}
}

// redeem is the [agent.Approver] of a repeated call. Whatever the verdict, the state is used up.
func (g *gate) redeem(ctx context.Context, proposal agent.Proposal) agent.Verdict {
	var issued int64
	if _, err := fmt.Sscanf(g.state.Str, stateFormat, &issued, new(string)); err != nil {
		return notAsked
	}
	key := g.stateKey(g.state.Str)
	digest, taken, err := g.server.store.Get(ctx, key)
	if taken {
		taken, err = g.server.store.Swap(ctx, key, digest, nil, proposal.Timeout)
	}
	if err != nil {
		return g.failed(ctx, err)
	}
	if taken {
		g.settle(ctx, key)
	}
	var answer gjson.Result
	switch {
	case time.Since(time.UnixMilli(issued)) >= proposal.Timeout:
		return timedOut
	case !taken:
		return notAsked
	case pick(g.answers, []string{inputName}, &answer) != nil:
		return dismissed
	}
	verdict := readVerdict(answer)
	if verdict == approved && string(digest) != proposal.Digest {
		return otherChange
	}
	return verdict
}
