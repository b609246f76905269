package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	methodElicit = "elicitation/create"

	approvalSchema = `{
		"type": "object",
		"properties": {"approve": {"type": "boolean", "description": "Make this change"}},
		"required": ["approve"]
	}`

	// Questions that await an answer are counted in the store, so these hold for all nodes together.
	maxOwnApprovals = 256
	maxApprovals    = 4096
	approvalPool    = "mcp:v1:approvals"

	// cleanupTimeout bounds what is still done for a question once its call is over.
	cleanupTimeout = 2 * time.Second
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
	storeWentBack  = unanswered(store.OtherEpoch)
	otherChange    = unanswered("the arguments or the data differ from those shown; ask again")
)

func unanswered(reason string) agent.Verdict {
	return agent.Verdict{Outcome: agent.Unanswered, Reason: reason}
}

// An approvalCall asks the person behind one call about its change, in the way of the call's era.
type approvalCall struct {
	*exchange
	call *message
	// writing guards the reply, which the call's progress also writes.
	writing *sync.Mutex
	// advice leads to the page, after a client has declined.
	advice string
	// awaitsRecheck is set from an approval until the caller has been admitted again.
	awaitsRecheck bool

	// These are for the stateless era: what a repeated call brings, and the result of a first one.
	state, answers gjson.Result
	deferred       *inputRequired
}

// attachApprover gives request the way to ask for approval that suits the call.
func (x *exchange) attachApprover(request *agent.Request, call *message) (*approvalCall, error) {
	a := &approvalCall{exchange: x, call: call, writing: new(sync.Mutex)}
	request.Readmit = a.readmit
	if x.settings.NamesClients {
		request.ClientName = x.clientName(call)
	}
	if !isStateless(x.version) {
		request.Approver = a.approver(a.elicit)
		return a, nil
	}
	if err := pick(call.params, []string{"requestState", "inputResponses"}, &a.state, &a.answers); err != nil {
		return nil, err
	}
	bringsAnswer := a.state.Type != gjson.Null || a.answers.Get(inputName).Exists()
	if !bringsAnswer {
		request.Approver = a.approver(a.requireInput)
		return a, nil
	}
	request.Approver = a.approver(a.redeem)
	request.AnswerID = a.state.Str
	// A "no" must hold even if a reload has since lifted the need to ask.
	request.RequireApproval = true
	return a, nil
}

// approver asks the client or the page, and notes a yes.
func (a *approvalCall) approver(askClient agent.Approver) agent.Approver {
	ask := a.orOnPage(askClient)
	return func(ctx context.Context, proposal agent.Proposal) agent.Verdict {
		verdict := ask(ctx, proposal)
		a.awaitsRecheck = verdict.Outcome == agent.Approved
		return verdict
	}
}

// clientName returns what the client calls itself, if it has said.
func (x *exchange) clientName(call *message) string {
	return cmp.Or(x.session.client, nameIn(call.meta.clientInfo))
}

// nameIn reads a clientInfo.
func nameIn(info gjson.Result) string {
	if !info.IsObject() {
		return ""
	}
	return preview.ClientName(cmp.Or(info.Get("title").Str, info.Get("name").Str))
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
	e.Meta.Tool = proposal.Tool
	e.Meta.Tier = proposal.Tier
	e.Meta.Preview = proposal.Preview
	return e
}

// readVerdict reads the result of an elicitation, which is absent from an error reply.
func readVerdict(result gjson.Result) agent.Verdict {
	var action, content, approve gjson.Result
	if err := pick(result, []string{"action", "content"}, &action, &content); err != nil {
		return dismissed
	}
	if err := pick(content, []string{"approve"}, &approve); err != nil {
		return dismissed
	}
	switch {
	case action.Str == "decline":
		return rejected
	case action.Str != "accept" || !isOptionalObject(content):
		return dismissed
	case approve.Exists() && approve.Type != gjson.True:
		return rejected
	}
	return approved
}

// reserve counts a question as pending until it is released or its time is up.
func (a *approvalCall) reserve(ctx context.Context, question string, timeout time.Duration) (bool, error) {
	held, err := a.quota().Hold(ctx, a.server.store, question, timeout)
	if err == nil && !held {
		a.reportLimit(fault.LimitApprovals)
	}
	return held, err
}

// release undoes reserve. If the store fails, the slot expires by itself.
func (a *approvalCall) release(ctx context.Context, question string) {
	_ = a.quota().Release(ctx, a.server.store, question)
}

func (a *approvalCall) quota() store.Quota {
	return store.Quota{Pool: approvalPool, Limit: maxApprovals, Owner: a.agent.Principal(), OwnerLimit: maxOwnApprovals}
}

// cleanupContext outlasts ctx by a short time.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

// failed is the verdict when a step that needs the store did not succeed.
func (a *approvalCall) failed(ctx context.Context, err error) agent.Verdict {
	if ctx.Err() != nil {
		return a.interrupted(ctx)
	}
	a.settings.Logger.ErrorContext(ctx, "an approval failed", "cause", err.Error())
	return storeFailed
}

// interrupted says why ctx ended.
func (a *approvalCall) interrupted(ctx context.Context) agent.Verdict {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return timedOut
	}
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	again := &exchange{server: a.server, settings: a.settings, request: a.request.WithContext(ctx), agent: a.agent}
	err := again.resumeSession(a.session.id == "")
	if err != nil && !errors.Is(err, errStore) {
		return sessionEnded
	}
	return callCancelled
}

// readmit repeats, under the current settings, the checks that let the call in. An approval needs its MCP
// session too. A change to many rows that is under way needs only the credential, since clients leave.
func (a *approvalCall) readmit(ctx context.Context) (*agent.Agent, error) {
	followsApproval := a.awaitsRecheck
	a.awaitsRecheck = false
	again := &exchange{server: a.server, settings: a.server.current(), request: a.request.WithContext(ctx)}
	switch {
	case again.settings == nil && followsApproval:
		return nil, notApproved(serverStopping)
	case again.settings == nil:
		return nil, fault.Errorf(fault.Unavailable, "The server is stopping.")
	case again.settings.origins.admit(http.Header{}, again.request) != nil:
		return nil, agent.ErrUnauthenticated
	}
	admitted, err := again.settings.Authenticate(again.request)
	if err != nil || !followsApproval {
		return admitted, err
	}
	again.agent = admitted
	err = again.resumeSession(a.session.id == "")
	switch {
	case errors.Is(err, errStore):
		return nil, fault.SessionStore.Outage(err)
	case err != nil:
		return nil, notApproved(sessionEnded)
	}
	return admitted, nil
}

func notApproved(verdict agent.Verdict) error {
	return fault.Errorf(fault.ApprovalDenied, "Not approved (%s). Nothing was changed.", verdict.Reason)
}
