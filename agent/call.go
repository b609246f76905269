package agent

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/parse-mcp/caddy-parse-mcp/internal/tokens"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Call is a tool's only way to the app's data, and everything it returns is within the caller's
// view. It is valid until the tool returns, and is not safe for concurrent use.
type Call struct {
	agent   *Agent
	request Request
	tool    *Tool
	// arguments are the request's, checked and in the declared types.
	arguments json.RawMessage
	// key is the caller's idempotency_key, which is not among the arguments.
	key    string
	access *security.Access
	meter  *retrieval.Meter
	// openedTier is the highest tier whose switches the call has passed since the tool began.
	openedTier Tier
	// schemaTexts are the strings whose markers are our own.
	schemaTexts map[string]bool
	// isExport means that reads go to MongoDB wherever a pipeline would.
	isExport bool
	// canary is the one that the result holds, if any.
	canary string
	// reportedCanary is one that [Call.ReadTable] or [Call.ScreenRow] has met, and that has had its event.
	reportedCanary string
	// images go beside the result.
	images []Image
	// appData goes beside it too, for the page that a host shows.
	appData json.RawMessage
	// inner is the call that [Call.ReadTable] has made, if any.
	inner *Call
	dates relativeDates
}

// Agent returns the caller.
func (c *Call) Agent() *Agent { return c.agent }

// Arguments returns the call's arguments as a JSON object, in their declared names and types.
func (c *Call) Arguments() json.RawMessage { return c.arguments }

// Access returns the caller's reach, from which Views and queries are made.
func (c *Call) Access(ctx context.Context) (*security.Access, error) {
	if c.access != nil {
		return c.access, nil
	}
	access, err := c.agent.access(ctx)
	if err != nil {
		return nil, err
	}
	if !c.dates.from.IsZero() {
		access = access.AsOf(c.dates.from)
	}
	c.access = access
	return access, nil
}

// ResultBudget returns the size in bytes that a result must fit. A larger one is cut wherever it
// is largest, so a tool that can cut it better should.
func (c *Call) ResultBudget() int {
	budget := min(c.agent.app.config.MaxResultTokens, MaxResultBytes/tokens.Bytes) * tokens.Bytes
	if c.request.MaxResultBytes > 0 {
		return min(budget, c.request.MaxResultBytes)
	}
	return budget
}

// Progress reports how far the call has come. A total of 0 is unknown.
func (c *Call) Progress(done, total int) {
	if c.request.Progress != nil {
		c.request.Progress(done, total)
	}
}

// Find returns the query's rows, projected and normalised, as they arrive. Ending the loop ends
// the read. An error comes last, and means that the rows before it are not the whole answer.
func (c *Call) Find(ctx context.Context, q security.Query) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		if err := c.checkPaths(ctx, q); err != nil {
			yield(nil, err)
			return
		}
		err := c.findInOrder(ctx, q, func(row security.Row) bool {
			shaped, admitted := q.Select.Shape(row)
			if !admitted {
				return true
			}
			return yield(shaped, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// Explain returns the database's plan for a query, without any value of a filter. Parse Server
// gives it only to the master key.
func (c *Call) Explain(ctx context.Context, q security.Query) (json.RawMessage, error) {
	rest, err := c.rest()
	if err != nil {
		return nil, err
	}
	plan, err := answerInTurn(ctx, loadOf(q, false), func(ctx context.Context) (json.RawMessage, error) {
		return rest.Explain(ctx, q)
	})
	if err != nil && c.agent.app.hasSeenAfterFind(ctx, q.View) {
		refusal := security.Errorf(security.InvalidQuery,
			"Parse Server gives no plan for class %s, which has an afterFind trigger.", q.View.Class())
		refusal.Cause = err
		return nil, refusal
	}
	if err != nil {
		return nil, err
	}
	return json.RawMessage(readPlan(plan, comparableIn(q.View)).encode()), nil
}
