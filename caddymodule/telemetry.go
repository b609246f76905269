package caddymodule

import (
	"context"
	"log/slog"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

// telemetry turns an endpoint's events into metrics, log lines, Caddy events and spans.
type telemetry struct {
	handler string
	ctx     caddy.Context
	logger  *zap.Logger
	events  *caddyevents.App
	metrics *metrics
}

func newTelemetry(ctx caddy.Context, handler string, app *lifecycle) *telemetry {
	return &telemetry{
		handler: handler,
		ctx:     ctx,
		logger:  ctx.Logger().Named("events"),
		events:  app.events,
		metrics: app.metrics,
	}
}

// observe hands the event of a call that outlived a reload to the new config: Caddy drops an old
// config's events, and no longer serves its metrics.
func (h *Handler) observe(ctx context.Context, event agent.Event) {
	recorder := h
	if h.telemetry.ctx.Err() != nil {
		recorder = h.successor()
	}
	recorder.telemetry.record(ctx, event)
}

// successor returns the handler of the active config that shares this one's server, or else this one.
func (h *Handler) successor() *Handler {
	app, _ := caddy.ActiveContext().AppIfConfigured(lifecycleID)
	active, ok := app.(*lifecycle)
	if !ok {
		return h
	}
	for _, next := range active.handlers {
		if next.endpoint.Server() == h.endpoint.Server() {
			return next
		}
	}
	return h
}

// scratch is the room in which one event is spelled out.
type scratch struct {
	attrs  []slog.Attr
	fields []zap.Field
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// record spells an event out only if something is listening.
func (t *telemetry) record(ctx context.Context, event agent.Event) {
	t.metrics.count(t.handler, event)
	line := t.logger.Check(zap.InfoLevel, event.Name())
	subscribed := t.events.ShouldEmit(event.Name()) && t.ctx.Err() == nil
	parent := trace.SpanFromContext(ctx)
	if line == nil && !subscribed && !parent.IsRecording() {
		return
	}
	s := scratchPool.Get().(*scratch)
	s.attrs = event.AppendAttrs(append(s.attrs[:0], slog.String("handler", t.handler)))
	if parent.IsRecording() {
		recordSpan(ctx, parent.TracerProvider(), event, s.attrs)
		// Caddy's access log has the same field.
		s.attrs = append(s.attrs, slog.String("traceID", parent.SpanContext().TraceID().String()))
	}
	if line != nil {
		s.fields = s.fields[:0]
		for _, attr := range s.attrs {
			s.fields = append(s.fields, zapField(attr))
		}
		line.Write(s.fields...)
	}
	if subscribed {
		t.events.Emit(t.ctx, event.Name(), eventData(s.attrs))
	}
	// The strings may be parts of a request's body.
	clear(s.attrs)
	clear(s.fields)
	scratchPool.Put(s)
}

func zapField(attr slog.Attr) zap.Field {
	switch value := attr.Value; value.Kind() {
	case slog.KindString:
		return zap.String(attr.Key, value.String())
	case slog.KindBool:
		return zap.Bool(attr.Key, value.Bool())
	case slog.KindInt64:
		return zap.Int64(attr.Key, value.Int64())
	case slog.KindDuration:
		return zap.Duration(attr.Key, value.Duration())
	default:
		return zap.Any(attr.Key, value.Any())
	}
}

// eventData gives durations in seconds, as the log does.
func eventData(attrs []slog.Attr) map[string]any {
	data := make(map[string]any, len(attrs))
	for _, attr := range attrs {
		if attr.Value.Kind() == slog.KindDuration {
			attr.Value = slog.Float64Value(attr.Value.Duration().Seconds())
		}
		data[attr.Key] = attr.Value.Any()
	}
	return data
}
