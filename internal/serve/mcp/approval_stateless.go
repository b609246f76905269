package mcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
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
	// epochMark joins the store's epoch, if it has one, to the random part.
	epochMark = "."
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
func (a *approvalCall) stateKey(state string) string {
	return fmt.Sprintf("mcp:v1:asked:%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", a.agent.Principal(), state)))
}

// requireInput is the [agent.Approver] of a stateless call that brings no answer.
func (a *approvalCall) requireInput(ctx context.Context, proposal agent.Proposal) agent.Verdict {
	if !canElicit(a.call.meta.capabilities) {
		return noCapability
	}
	epoch, err := a.server.store.Epoch(ctx)
	if err != nil {
		return a.failed(ctx, err)
	}
	state := fmt.Sprintf(stateFormat, time.Now().UnixMilli(), rand.Text())
	if epoch != "" {
		state += epochMark + epoch
	}
	key := a.stateKey(state)
	reserved, err := a.reserve(ctx, key, proposal.Timeout)
	switch {
	case err != nil:
		return a.failed(ctx, err)
	case !reserved:
		return tooManyPending
	}
	if err := a.server.store.Set(ctx, key, []byte(proposal.Digest), proposal.Timeout); err != nil {
		a.release(ctx, key)
		return a.failed(ctx, err)
	}
	a.deferred = &inputRequired{
		Requests: map[string]inputRequest{inputName: {Method: methodElicit, Params: newElicitation(proposal)}},
		State:    state,
	}
	return agent.Verdict{Outcome: agent.Deferred}
}

// redeem is the [agent.Approver] of a repeated call. Whatever the verdict, the state is used up.
func (a *approvalCall) redeem(ctx context.Context, proposal agent.Proposal) agent.Verdict {
	var issued int64
	var rest string
	if _, err := fmt.Sscanf(a.state.Str, stateFormat, &issued, &rest); err != nil {
		return notAsked
	}
	digest, taken, err := a.takeState(ctx)
	switch {
	case err != nil:
		return a.failed(ctx, err)
	case time.Since(time.UnixMilli(issued)) >= proposal.Timeout:
		return timedOut
	case !taken:
		return notAsked
	}
	var answer gjson.Result
	if err := pick(a.answers, []string{inputName}, &answer); err != nil {
		return dismissed
	}
	verdict := readVerdict(answer)
	if verdict == approved && digest != proposal.Digest {
		return otherChange
	}
	if _, epoch, hasEpoch := strings.Cut(rest, epochMark); verdict == approved && hasEpoch {
		return a.approveWithin(ctx, epoch)
	}
	return verdict
}

// approveWithin refuses a state from another epoch: it may have been used, and brought back.
func (a *approvalCall) approveWithin(ctx context.Context, epoch string) agent.Verdict {
	present, err := a.server.store.Epoch(ctx)
	switch {
	case err != nil:
		return a.failed(ctx, err)
	case present != epoch:
		return storeWentBack
	}
	return approved
}

// takeState deletes the call's requestState, and returns the digest of the change that was shown.
// Of several calls that bring one state, only one takes it.
func (a *approvalCall) takeState(ctx context.Context) (digest string, taken bool, err error) {
	key := a.stateKey(a.state.Str)
	stored, found, err := a.server.store.Get(ctx, key)
	if err != nil || !found {
		return "", false, err
	}
	taken, err = a.server.store.Swap(ctx, key, stored, nil, 0)
	if err != nil || !taken {
		return "", false, err
	}
	a.release(ctx, key)
	return string(stored), true, nil
}
