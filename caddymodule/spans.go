package caddymodule

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/outcome"
)

// recordSpan adds a finished span under that of Caddy's tracing directive. A failure gives its code
// and not its message, which may repeat an argument.
func recordSpan(ctx context.Context, provider trace.TracerProvider, event agent.Event, attrs []slog.Attr) {
	name := event.Name()
	end := time.Now()
	start := end
	failure := ""
	attributes := spanAttributes(attrs)
	switch e := event.(type) {
	case *agent.ToolCall:
		name = strings.TrimSpace("tools/call " + e.Tool)
		start = end.Add(-e.Duration)
		attributes = append(attributes, attribute.String("gen_ai.tool.name", e.Tool))
		if ended := outcome.Of(e.Failure); ended != outcome.OK && ended != outcome.ApprovalPending {
			failure = string(ended)
			attributes = append(attributes, attribute.String("error.type", failure))
		}
	case *agent.Approval:
		start = end.Add(-e.Duration)
	}
	tracer := provider.Tracer(modulePath)
	_, span := tracer.Start(ctx, name, trace.WithTimestamp(start), trace.WithAttributes(attributes...))
	if failure != "" {
		span.SetStatus(codes.Error, failure)
	}
	span.End(trace.WithTimestamp(end))
}

func spanAttributes(attrs []slog.Attr) []attribute.KeyValue {
	attributes := make([]attribute.KeyValue, 0, len(attrs)+2)
	for _, attr := range attrs {
		key := attribute.Key("parse_mcp." + attr.Key)
		switch value := attr.Value.Any().(type) {
		case string:
			// One attribute that is not UTF-8, from a header, would fail the export of a whole batch.
			attributes = append(attributes, key.String(strings.ToValidUTF8(value, "?")))
		case bool:
			attributes = append(attributes, key.Bool(value))
		case int64:
			attributes = append(attributes, key.Int64(value))
		case float64:
			attributes = append(attributes, key.Float64(value))
		case []string:
			attributes = append(attributes, key.StringSlice(value))
		}
	}
	return attributes
}
