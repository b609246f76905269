package agent

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// explainTimeout leaves a tool most of its own time if the plan never comes.
const explainTimeout = 5 * time.Second

// someID stands in a plan for the ids that a look-up would find.
const someID = "id"

// ScanGuard refuses filters that MongoDB would answer by reading a whole collection. It spares the
// database and is no barrier: a query whose plan cannot be had runs.
type ScanGuard struct {
	// ShowPlan adds the plan's stages to a refusal. It shows no value of any filter.
	ShowPlan bool `json:"show_plan,omitempty"`
}

// ScanRefusal is what a tool returns, as a success, in place of running a filter that no index serves.
type ScanRefusal struct {
	Refused     bool   `json:"refused"`
	Reason      string `json:"reason"`
	Suggestion  string `json:"suggestion"`
	WinningPlan string `json:"winning_plan,omitempty"`
}

// MaxScanRows returns the most rows that a tool may page through to compute one answer.
func (c *Call) MaxScanRows() int { return c.agent.app.config.MaxScanRows }

// RefuseScan applies the [ScanGuard] to a caller's filter, and returns nil if the query may run.
func (c *Call) RefuseScan(ctx context.Context, view *security.View, where security.Filter) *ScanRefusal {
	app := c.agent.app
	guard := app.config.ScanGuard
	if guard == nil || where == nil || view.Policy().AllowCollscan || view.Operation() == security.Get {
		return nil
	}
	if app.mongo == nil && app.hasSeenAfterFind(ctx, view) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	plan, err := app.explain(ctx, view, withoutLookups(where))
	if err != nil {
		app.config.Logger.WarnContext(ctx, "the scan guard got no plan, and lets the query run",
			"class_name", view.Class(), "error_code", string(security.AsError(err).Code))
		return nil
	}
	stages := readPlan(plan, comparableIn(view)).stages()
	if !slices.Contains(stages, "COLLSCAN") {
		return nil
	}
	refusal := &ScanRefusal{Refused: true, Reason: "COLLSCAN on " + view.Class(), Suggestion: suggestIndexed(view)}
	if guard.ShowPlan {
		refusal.WinningPlan = strings.Join(stages, " < ")
	}
	return refusal
}

// hasSeenAfterFind reports whether a class surely has an afterFind, on which Parse Server's explain fails.
func (app *App) hasSeenAfterFind(ctx context.Context, view *security.View) bool {
	triggers := app.parse.Triggers(ctx, view.Class())
	return triggers.After && triggers.Doubt == ""
}

// explain asks for a plan. It leaves the ACL out, since an index on it serves every filter and narrows few.
func (app *App) explain(ctx context.Context, view *security.View, where security.Filter) (json.RawMessage, error) {
	if app.mongo != nil {
		// MongoDB only plans, so this waits no longer than a get would.
		return answerInTurn(ctx, lookUpByID, func(ctx context.Context) (json.RawMessage, error) {
			return app.mongo.Explain(ctx, view, security.And(where, view.Narrowing()))
		})
	}
	// Parse Server runs the query to explain it.
	q := security.Query{View: view, Where: where}
	return answerInTurn(ctx, loadOf(q, false), func(ctx context.Context) (json.RawMessage, error) {
		return app.parse.As(parse.Credential{Master: true}).Explain(ctx, q)
	})
}

// withoutLookups puts a made-up id in place of whatever another query would find. Run with the
// planner's rights, that query would make the plan depend on rows that the caller cannot read.
func withoutLookups(filter security.Filter) security.Filter {
	switch node := filter.(type) {
	case security.All:
		return security.All(eachWithoutLookups(node))
	case security.Any:
		return security.Any(eachWithoutLookups(node))
	case security.None:
		return security.None(eachWithoutLookups(node))
	case security.RelatedTo:
		return security.IDs(someID)
	case security.Condition:
		if node.Path.Field.Type == security.TypeRelation {
			return security.IDs(someID)
		}
	case security.SubQuery:
		op := security.In
		if node.Negated {
			op = security.NotIn
		}
		return withoutLookups(security.Condition{Path: node.Path, Op: op, Values: []security.Value{someID}})
	}
	return filter
}

func eachWithoutLookups(filters []security.Filter) []security.Filter {
	replaced := make([]security.Filter, len(filters))
	for i, filter := range filters {
		replaced[i] = withoutLookups(filter)
	}
	return replaced
}

func suggestIndexed(view *security.View) string {
	indexed := []string{"objectId"}
	for _, index := range view.Indexes() {
		first := index.Keys[0]
		if first.Kind != "text" && !slices.Contains(indexed, first.Field) {
			indexed = append(indexed, first.Field)
		}
	}
	return "No index serves this filter. Add a condition on an indexed field (" +
		strings.Join(indexed, ", ") + "), or ask the operator for an index."
}
