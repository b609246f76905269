package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	methodElicit = "elicitation/create"

	approvalSchema = `{"type":"object","properties":{"approve":{"type":"boolean","description":"Make this change"}},"required":["approve"]}`

	// Questions that await an answer are counted in the store, so these hold for all nodes together.
	maxOwnApprovals = 256
	maxApprovals    = 4096
	approvalPool    = "mcp:v1:approvals"

	// tidyTimeout bounds what is still done for a question once its call is over.
	tidyTimeout = 2 * time.Second
)

var (
	approved  = agent.Verdict{Outcome: agent.Approved}
	rejected  = agent.Verdict{Outcome: agent.Denied, Reason: "rejected"}
	dismissed = agent.Verdict{Outcome: agent.Denied, Reason: "cancelled"}

	noCapability   = unanswered("the client declared no elicitation capability")
	noSession      = unanswered("the call has no MCP session id")
	noStream       = unanswered("no stream can carry the question")
	connectionLost = unanswered("the connection was lost")
	timedOut       = unanswered("nobody answered in time")
	callCancelled  = unanswered("the call was cancelled")
	sessionEnded   = unanswered("the MCP session ended")
	serverStopping = unanswered("the server is stopping")
	storeFailed    = unanswered("the session store failed")
	tooManyPending = unanswered("too many approvals are pending")
	notAsked       = unanswered("the answer is to no open question")
	otherChange    = unanswered("the arguments or the data differ from those shown; ask again")
)

func unanswered(reason string) agent.Verdict {
	return agent.Verdict{Outcome: agent.Unanswered, Reason: reason}
}

// A gate asks the person behind one call about its change, in the way of the call's era.
type gate struct {
	*exchange
	call *message
	// writing guards the reply, which the call's progress also writes.
	writing *sync.Mutex

	// These are for the stateless era: what a repeated call brings, and the result of a first one.
	state, answers gjson.Result
	deferred       *inputRequired
}

// guard gives request a gate.
func (x *exchange) guard(request *agent.Request, call *message) (*gate, error) {
	g := &gate{exchange: x, call: call, writing: new(sync.Mutex)}
	request.Readmit = x.readmit
	if !isStateless(x.version) {
		request.Approver = g.orElsewhere(g.elicit)
		return g, nil
	}
	err := pick(call.params, []string{"requestState", "inputResponses"}, &g.state, &g.answers)
	request.Approver = g.orElsewhere(g.requireInput)
	if g.state.Type != gjson.Null || g.answers.Get(inputName).Exists() {
		// A "no" must hold even if a reload has since lifted the need to ask.
		request.Approver, request.RequireApproval = g.redeem, true
	}
	return g, err
}

// orElsewhere takes a question that the client cannot carry to [Config.AskElsewhere].
func (g *gate) orElsewhere(ask agent.Approver) agent.Approver {
	if g.settings.AskElsewhere == nil {
		return ask
	}
	return func(ctx context.Context, proposal agent.Proposal) agent.Verdict {
		verdict := ask(ctx, proposal)
		if verdict == noCapability || verdict == noSession || verdict == noStream {
			if elsewhere := g.settings.AskElsewhere(g.request, g.agent); elsewhere != nil {
				return elsewhere(ctx, proposal)
			}
		}
		return verdict
	}
}

type elicitation struct {
	Message string          `json:"message"`
	Schema  json.RawMessage `json:"requestedSchema"`
	Meta    struct {
		Tool    string          `json:"parse.tool"`
		Tier    agent.Tier      `json:"parse.permission"`
		Preview json.RawMessage `json:"parse.preview"`
	} `json:"_meta"`
}

func newElicitation(proposal agent.Proposal) elicitation {
	e := elicitation{Message: proposal.Message, Schema: json.RawMessage(approvalSchema)}
	e.Meta.Tool, e.Meta.Tier, e.Meta.Preview = proposal.Tool, proposal.Tier, proposal.Preview
	return e
}

// readVerdict reads the result of an elicitation, which is absent from an error reply.
func readVerdict(result gjson.Result) agent.Verdict {
	var action, content, approve gjson.Result
	err := errors.Join(
		pick(result, []string{"action", "content"}, &action, &content),
		pick(content, []string{"approve"}, &approve))
	switch {
	case err != nil:
		return dismissed
	case action.Str == "decline":
		return rejected
	case action.Str != "accept" || !isOptionalObject(content):
		return dismissed
	case approve.Exists() && approve.Type != gjson.True:
		return rejected
	}
	return approved
}

// reserve counts a question as pending until it is settled or its time is up.
func (g *gate) reserve(ctx context.Context, question string, timeout time.Duration) (reserved bool, err error) {
	shared := g.server.store
	if reserved, err = shared.Hold(ctx, g.ownPool(), question, maxOwnApprovals, timeout); reserved {
		if reserved, err = shared.Hold(ctx, approvalPool, question, maxApprovals, timeout); !reserved {
			g.settle(ctx, question)
		}
	}
	return reserved, err
}

// settle undoes reserve. If the store fails, the places expire by themselves.
func (g *gate) settle(ctx context.Context, question string) {
	ctx, cancel := tidying(ctx)
	defer cancel()
	_ = g.server.store.Release(ctx, g.ownPool(), question)
	_ = g.server.store.Release(ctx, approvalPool, question)
}

func (g *gate) ownPool() string { return approvalPool + ":" + g.agent.Principal() }

func tidying(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
}

// failed is the verdict when a step that needs the store did not succeed.
func (g *gate) failed(ctx context.Context, err error) agent.Verdict {
	if ctx.Err() != nil {
		return g.interrupted(ctx)
	}
	g.settings.Logger.ErrorContext(ctx, "an approval failed", "cause", err.Error())
	return storeFailed
}

// interrupted says why ctx ended.
func (g *gate) interrupted(ctx context.Context) agent.Verdict {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return timedOut
	}
	ctx, cancel := tidying(ctx)
	defer cancel()
	again := &exchange{server: g.server, settings: g.settings, request: g.request.WithContext(ctx), agent: g.agent}
	if err := again.resumeSession(g.session.id == ""); err != nil && !errors.Is(err, errStore) {
		return sessionEnded
	}
	return callCancelled
}

// readmit repeats, under the current settings, the checks that let the call in.
func (x *exchange) readmit(ctx context.Context) (*agent.Agent, error) {
	again := &exchange{server: x.server, settings: x.server.current(), request: x.request.WithContext(ctx)}
	if again.settings == nil {
		return nil, overruled(serverStopping)
	}
	if again.settings.origins.admit(http.Header{}, again.request) != nil {
		return nil, agent.ErrUnauthenticated
	}
	var err error
	if again.agent, err = again.settings.Authenticate(again.request); err != nil {
		return nil, err
	}
	switch err := again.resumeSession(x.session.id == ""); {
	case errors.Is(err, errStore):
		return nil, fault.SessionStore.Outage(err)
	case err != nil:
		return nil, overruled(sessionEnded)
	}
	return again.agent, nil
}

func overruled(by agent.Verdict) error {
	return fault.Errorf(fault.ApprovalDenied, "Not approved (%s). Nothing was changed.", by.Reason)
}
