package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/download"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// MaxResultBytes is the size that no result passes, whatever the limit on tokens.
const MaxResultBytes = 4 << 20

// ErrUnknownTool is the cause of the error for a name that is no tool.
var ErrUnknownTool = errors.New("unknown tool")

// Request is one tool call.
type Request struct {
	Tool string
	// Arguments is a JSON object, or empty.
	Arguments json.RawMessage
	// CorrelationID ties the call's events to a session.
	CorrelationID string
	// ClientName is what the client calls itself. A person is shown it, unless the Caller names the client.
	ClientName string
	// MaxResultBytes, unless zero, lowers the limit on the result to what the caller's host passes on whole.
	MaxResultBytes int
	// Progress, if set, is told how far a long call has come. A total of 0 is unknown.
	Progress func(done, total int)
	// OnImage, if set, is given each picture that goes with the result, before Execute returns it.
	OnImage func(Image)
	// OnAppData is set if the host shows MCP Apps. It is given what a tool has for its page, as a JSON object.
	OnAppData func(json.RawMessage)
	// Approver asks a person about a change whose tier needs it. With none, such a change is refused.
	Approver Approver
	// RequireApproval sends a change of any tier to the Approver. Set it on a call that repeats a
	// [Deferred] one, so that the person's answer counts even if the policy has changed.
	RequireApproval bool
	// AnswerID identifies the answer that a repeated call brings. If the call is repeated with it once
	// more, that reports what happened, as with an idempotency_key.
	AnswerID string
	// Readmit authenticates the caller afresh after an approval, under the policy then in force.
	// It is also called while a change to many rows goes on, which may be after Execute has returned.
	// Default: the same Factory admits the same Caller.
	Readmit func(context.Context) (*Agent, error)
}

// Execute runs a tool through every gate, and returns its result as a compact JSON object.
// The error is always a [*security.Error], whose message is fit for the caller.
func (a *Agent) Execute(ctx context.Context, request Request) (json.RawMessage, error) {
	started := time.Now()
	call := a.newCall(request)
	ctx, call.meter = retrieval.Measure(ctx)
	ctx, refund := load.CountMemory(ctx)
	defer refund()
	result, err := call.run(beginAttempt(ctx))
	if err != nil {
		if refusal := load.From(ctx).Evicted(); refusal != nil {
			err = refusal
		}
		a.forgetIfEnded(err)
		failure := a.app.report(ctx, a.app.unlessStalled(ctx, err))
		a.app.emit(ctx, func() Event { return call.event(started, nil, failure) })
		return nil, failure
	}
	a.app.emit(ctx, func() Event { return call.event(started, result, nil) })
	call.deliverImages()
	call.deliverAppData()
	return result, nil
}

func (a *Agent) newCall(request Request) *Call {
	return &Call{agent: a, request: request, tool: a.app.tools[request.Tool]}
}

// run is the one chain of gates.
func (c *Call) run(ctx context.Context) (result json.RawMessage, err error) {
	defer recoverInto(&err)
	if err := c.agent.spendCall(ctx); err != nil {
		return nil, err
	}
	// A change is never stopped half way to make room for another caller.
	if c.tool != nil && c.tool.Effect != Reads {
		if err := load.From(ctx).Pin(); err != nil {
			return nil, err
		}
	}
	if err := c.accept(ctx); err != nil {
		return nil, err
	}
	done, err := c.performOnce(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.keepResult(ctx, done.result); err != nil {
		return nil, err
	}
	result, err = c.screen(ctx, done.result, done.isChange)
	if err != nil {
		return nil, err
	}
	return c.fit(result, done.isChange), nil
}

// accept checks that the caller may use the tool, and reads its arguments.
func (c *Call) accept(ctx context.Context) error {
	if c.arguments != nil {
		return nil
	}
	if c.tool == nil {
		return c.agent.errUnknownTool(c.request.Tool)
	}
	if err := c.agent.permit(c.tool); err != nil {
		return err
	}
	if err := c.keepArguments(ctx); err != nil {
		return err
	}
	arguments, err := c.tool.readArguments(c.request.Arguments, c.nameCheck(ctx))
	if err != nil {
		return err
	}
	c.arguments = arguments
	return c.takeKey()
}

// performed is what a tool has given, before it is screened.
type performed struct {
	result   json.RawMessage
	isChange bool
}

// perform runs the tool, and makes its change if it gives one.
func (c *Call) perform(ctx context.Context) (performed, error) {
	c.recallDates(ctx)
	value, err := c.plan(ctx)
	if err != nil {
		return performed{}, err
	}
	change, isChange := value.(*Change)
	if isChange {
		if err := load.From(ctx).Pin(); err != nil {
			return performed{}, err
		}
		value, err = c.commit(ctx, change)
		if err != nil {
			return performed{}, err
		}
	}
	result, err := encodeResult(value)
	return performed{result: result, isChange: isChange}, err
}

// plan runs the tool, which gives its result or else a [Change].
func (c *Call) plan(ctx context.Context) (any, error) {
	if err := c.accept(ctx); err != nil {
		return nil, err
	}
	value, err := within(ctx, c.tool, c.runTool)
	if err != nil {
		return nil, err
	}
	change, isChange := value.(*Change)
	if !isChange {
		return value, nil
	}
	change.Tier = cmp.Or(change.Tier, c.tool.Tier, Readonly)
	if err := c.permitChange(change); err != nil {
		return nil, err
	}
	return underKey(change), nil
}

func (a *Agent) errUnknownTool(name string) error {
	message := "There is no tool " + names.Quote(name) + "." + names.DidYouMean(name, toolNames(a.Tools()))
	return &security.Error{Code: security.InvalidArgument, Message: message, Cause: ErrUnknownTool}
}

func (c *Call) runTool(ctx context.Context) (any, error) {
	value, err := c.tool.Run(ctx, c)
	if err != nil && ctx.Err() != nil {
		// A driver may report a passed deadline as a fault of its own.
		return nil, ctx.Err()
	}
	return value, err
}

// within runs one step of a call under the tool's timeout.
func within[T any](ctx context.Context, tool *Tool, step func(context.Context) (T, error)) (T, error) {
	timeout := tool.timeout()
	if download.FetchOf(ctx) != nil {
		timeout = download.MaxDuration
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return step(ctx)
}

func (t *Tool) timeout() time.Duration { return cmp.Or(t.Timeout, defaultToolTimeout) }

func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}

func encodeResult(value any) (json.RawMessage, error) {
	result, err := compactjson.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encoding the result: %w", err)
	}
	if result[0] != '{' {
		return nil, fmt.Errorf("the tool returned a %T, and a result must be a JSON object", value)
	}
	return result, nil
}

// loggedCodes are those whose cause may be for the operator to mend.
var loggedCodes = []security.Code{security.InternalError, security.Unavailable, security.AccessDenied}

// report returns what the caller may be told, and logs what only the operator can mend.
func (app *App) report(ctx context.Context, err error) *security.Error {
	failure := security.AsError(err)
	if failure.Cause != nil && slices.Contains(loggedCodes, failure.Code) {
		app.config.Logger.ErrorContext(ctx, "a request failed",
			"error_code", string(failure.Code), "cause", failure.Cause.Error())
	}
	return defused(failure)
}
