package agent

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// ReadTable runs a [Tool.Tabular] tool for the caller, through the gates that their own call of it would
// pass, and returns its screened result. The two calls count as one, and cause one event.
func (c *Call) ReadTable(ctx context.Context, tool string, arguments json.RawMessage) (json.RawMessage, error) {
	inner := c.agent.newCall(Request{
		Tool:          tool,
		Arguments:     arguments,
		CorrelationID: c.request.CorrelationID,
		Progress:      c.request.Progress,
	})
	if inner.tool == nil || !inner.tool.readsTable() || c.tool.Tabular {
		return nil, c.errNoTable(tool)
	}
	inner.meter = c.meter
	c.inner = inner
	defer func() { c.reportedCanary = inner.canary }()
	value, err := inner.plan(ctx)
	if err != nil {
		return nil, err
	}
	if _, isChange := value.(*Change); isChange {
		return nil, c.errNoTable(tool)
	}
	result, err := encodeResult(value)
	if err != nil {
		return nil, err
	}
	if err := inner.keepResult(ctx, result); err != nil {
		return nil, err
	}
	result, err = inner.screen(ctx, result, false)
	if err != nil {
		return nil, err
	}
	return inner.fit(result, false), nil
}

func (t *Tool) readsTable() bool { return t.Tabular && t.Effect == Reads }

func (c *Call) errNoTable(name string) error {
	usable := toolNames(slices.DeleteFunc(c.agent.Tools(), func(t *Tool) bool { return !t.readsTable() }))
	if len(usable) == 0 {
		return security.Errorf(security.InvalidArgument,
			"%s cannot run %s, and you have no tool that it can.", c.tool.Name, names.Quote(name))
	}
	return security.Errorf(security.InvalidArgument, "%s cannot run %s. Give as tool one of: %s.",
		c.tool.Name, names.Quote(name), strings.Join(usable, ", "))
}

// ShowsApps reports whether the caller's host has a page of ours to show [Call.AttachAppData] in.
func (c *Call) ShowsApps() bool { return c.request.OnAppData != nil }

// AttachAppData adds a JSON object to the result that is for a person, and not the model. It reaches
// [Request.OnAppData] only if the result passes every gate. Make it from what has been screened.
func (c *Call) AttachAppData(ctx context.Context, value any) error {
	data, err := encodeResult(value)
	if err != nil {
		return err
	}
	if len(data) > MaxResultBytes {
		return security.Errorf(security.InvalidArgument, "That is too much to show. Ask for fewer rows or fields.")
	}
	if err := load.Keep(ctx, load.Rows, resultCopies*len(data)); err != nil {
		return err
	}
	c.appData = data
	return nil
}

func (c *Call) deliverAppData() {
	if c.appData != nil && c.ShowsApps() {
		c.request.OnAppData(c.appData)
	}
}
