package caddymodule

import (
	"context"
	"io"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// sampleEvent returns the event of a call with four arguments, by a caller with a tenant.
func sampleEvent(b *testing.B) (event agent.Event) {
	tool := &agent.Tool{
		Name: "query_class",
		Args: []agent.Arg{
			{Name: "class_name"},
			{Name: "where", Type: agent.Object},
			{Name: "limit", Type: agent.Integer},
			{Name: "order"},
		},
		Run: func(context.Context, *agent.Call) (any, error) { return struct{}{}, nil },
	}
	app, err := agent.NewApp(agent.Config{
		ServerURL: "http://127.0.0.1:1/parse", AppID: "a", Tools: []*agent.Tool{tool},
		Observe: func(_ context.Context, observed agent.Event) { event = observed },
	})
	if err != nil {
		b.Fatal(err)
	}
	factory, err := app.Define(agent.Definition{Name: "users"})
	if err != nil {
		b.Fatal(err)
	}
	tenancy := []security.Tenancy{{Tenants: []string{"acme"}}}
	caller, err := factory.Admit(b.Context(), agent.Caller{Scope: agent.PublicScope(), Tenancy: tenancy})
	if err != nil {
		b.Fatal(err)
	}
	arguments := []byte(`{"class_name":"Ticket","where":{"status":"open"},"limit":5,"order":"-createdAt"}`)
	if _, err := caller.Execute(b.Context(), agent.Request{Tool: tool.Name, Arguments: arguments}); err != nil {
		b.Fatal(err)
	}
	return event
}

func BenchmarkTelemetry(b *testing.B) {
	ctx, err := caddy.ProvisionContext(&caddy.Config{Admin: &caddy.AdminConfig{Disabled: true}})
	if err != nil {
		b.Fatal(err)
	}
	events, err := loadApp[*caddyevents.App](ctx, "events")
	if err != nil {
		b.Fatal(err)
	}
	counts, err := newMetrics(prometheus.NewRegistry())
	if err != nil {
		b.Fatal(err)
	}
	event := sampleEvent(b)
	for name, level := range map[string]zapcore.Level{"metrics": zap.WarnLevel, "metrics and log": zap.InfoLevel} {
		encoder := zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig())
		core := zapcore.NewCore(encoder, zapcore.AddSync(io.Discard), level)
		sink := &telemetry{handler: "sample", ctx: ctx, logger: zap.New(core), events: events, metrics: counts}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				sink.record(b.Context(), event)
			}
		})
	}
}
