package tools

import (
	"context"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// contentsTimeout leaves get_schema time to answer without the sample.
	contentsTimeout = 4 * time.Second
	// maxContentsBytes bounds what one schema says of all its lists and Objects.
	maxContentsBytes = 4000
)

// rowTools are the tools that show any row of a class that the caller can find.
var rowTools = []string{"query_class", "export_data", "aggregate", "get_sample_objects"}

// showsRows reports whether the caller could read for themselves what is learnt from rows. An
// operator who leaves an agent only schemas or counts has given it no values.
func showsRows(call *agent.Call) bool { return slices.ContainsFunc(rowTools, call.Agent().CanUse) }

// addContents says what each list and Object holds. The schema stands without that.
func (d *classDescription) addContents(ctx context.Context, call *agent.Call, view *security.View) {
	if !showsRows(call) {
		return
	}
	var columns []string
	for _, column := range view.Columns() {
		columns = append(columns, column.Name)
	}
	sampleCtx, cancel := context.WithTimeout(ctx, contentsTimeout)
	defer cancel()
	contents, err := call.Contents(sampleCtx, view, columns...)
	if err != nil {
		d.Note = "No rows could be read, so what the arrays and objects hold is not shown."
		return
	}
	room := min(maxContentsBytes, call.ResultBudget()/4)
	for i, field := range d.Fields {
		holds := contents.Describe(field.Name)
		if holds != "" && len(holds) <= room && call.PassesScreening(ctx, holds) {
			d.Fields[i].Holds = holds
			room -= len(holds)
		}
	}
}
