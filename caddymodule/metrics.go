package caddymodule

import (
	"errors"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

const metricPrefix = "caddy_parse_mcp_"

// The outcomes of a call that are no error code.
const succeeded, approvalPending = "ok", "approval_pending"

// refusals are the codes with which a gate, and not a mistake or a fault, stops a call.
var refusals = []fault.Code{
	fault.AccessDenied, fault.PermissionDenied, fault.ToolFiltered,
	fault.SecurityBlocked, fault.ApprovalDenied, fault.RateLimited,
}

// metrics are those of one Caddy config. Every label's value comes from the configuration or from
// code, never from a request.
type metrics struct {
	registry *prometheus.Registry

	calls, refusals, resultTokens, embedTokens *prometheus.CounterVec
	approvals, injections                      *prometheus.CounterVec
	upstreamErrors, authFailures               *prometheus.CounterVec
	latency                                    *prometheus.HistogramVec
}

func newMetrics(registry *prometheus.Registry) (_ *metrics, err error) {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, append([]string{"handler"}, labels...))
		err = errors.Join(err, registry.Register(vec))
		return vec
	}
	m := &metrics{
		registry:       registry,
		calls:          counter("tool_calls_total", "Tool calls and resource reads.", "agent", "tool", "outcome"),
		refusals:       counter("refusals_total", "Calls that a gate stopped.", "agent", "tool", "reason"),
		resultTokens:   counter("result_tokens_total", "Estimated tokens in results, at 4 bytes each.", "agent", "tool"),
		embedTokens:    counter("embed_tokens_total", "Tokens that calls sent to embedders.", "agent", "tool"),
		approvals:      counter("approvals_total", "Questions to a person that were settled, or could not be asked.", "agent", "tool", "outcome"),
		injections:     counter("prompt_injections_total", "Results that held a canary.", "agent", "tool"),
		upstreamErrors: counter("upstream_errors_total", "Calls and admissions that failed because another service did.", "service"),
		authFailures:   counter("auth_failures_total", "Credentials that admitted nobody.", "reason"),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: metricPrefix + "tool_call_duration_seconds", Help: "How long calls took, with any wait for approval.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30, 60},
		}, []string{"handler", "tool"}),
	}
	return m, errors.Join(err, registry.Register(m.latency))
}

// watch adds the gauges of a handler's name, which several unnamed endpoints may share.
func (m *metrics) watch(handler string, servers []*mcp.Server) error {
	gauge := func(name, help string, read func(*mcp.Server) int) error {
		options := prometheus.GaugeOpts{Name: metricPrefix + name, Help: help, ConstLabels: prometheus.Labels{"handler": handler}}
		return m.registry.Register(prometheus.NewGaugeFunc(options, func() (total float64) {
			for _, server := range servers {
				total += float64(read(server))
			}
			return total
		}))
	}
	return errors.Join(
		gauge("calls_in_flight", "Requests under way, towards max_concurrent_calls.", (*mcp.Server).Calls),
		gauge("streams", "Open listening streams, towards max_streams.", (*mcp.Server).Streams),
		gauge("subscriptions", "Resources that open streams watch.", (*mcp.Server).Subscriptions),
	)
}

func (m *metrics) count(handler string, event agent.Event) {
	switch e := event.(type) {
	case *agent.ToolCall:
		m.countCall(handler, e)
	case *agent.Approval:
		m.approvals.WithLabelValues(handler, e.Agent, e.Tool, string(e.Verdict.Outcome)).Inc()
	case *agent.PromptInjection:
		m.injections.WithLabelValues(handler, e.Agent, e.Tool).Inc()
	}
}

func (m *metrics) countCall(handler string, e *agent.ToolCall) {
	outcome := outcomeOf(e)
	m.calls.WithLabelValues(handler, e.Agent, e.Tool, outcome).Inc()
	m.latency.WithLabelValues(handler, e.Tool).Observe(e.Duration.Seconds())
	if e.Embedding.Tokens > 0 {
		m.embedTokens.WithLabelValues(handler, e.Agent, e.Tool).Add(float64(e.Embedding.Tokens))
	}
	switch {
	case e.Failure == nil:
		m.resultTokens.WithLabelValues(handler, e.Agent, e.Tool).Add(float64(e.Tokens()))
	case slices.Contains(refusals, fault.Code(outcome)):
		if details := e.Failure.Details; details != nil && details.Kind != "" {
			outcome = string(details.Kind)
		}
		m.refusals.WithLabelValues(handler, e.Agent, e.Tool, outcome).Inc()
	default:
		m.countOutage(handler, e.Failure)
	}
}

func outcomeOf(e *agent.ToolCall) string {
	switch {
	case e.Failure == nil:
		return succeeded
	case errors.Is(e.Failure, agent.ErrApprovalDeferred):
		return approvalPending
	}
	return string(e.Failure.Code)
}

func (m *metrics) countOutage(handler string, failure *fault.Error) {
	if service := fault.ServiceLabel(failure); service != "" {
		m.upstreamErrors.WithLabelValues(handler, service).Inc()
	}
}

// counting counts the requests that admit turns away. One with no credential is how a client
// learns that it needs one, and is no failure.
func (t *telemetry) counting(admit mcp.Authenticator) mcp.Authenticator {
	return func(r *http.Request) (*agent.Agent, error) {
		admitted, err := admit(r)
		switch {
		case err == nil:
		case errors.Is(err, errThrottled):
			t.metrics.authFailures.WithLabelValues(t.handler, "throttled").Inc()
		case !errors.Is(err, agent.ErrUnauthenticated):
			t.metrics.countOutage(t.handler, fault.AsError(err))
		case hasCredential(r):
			t.metrics.authFailures.WithLabelValues(t.handler, "refused").Inc()
		}
		return admitted, err
	}
}

// watchLoad adds the gauges, once each endpoint has its live state.
func (ro *roster) watchLoad() (err error) {
	servers := map[string][]*mcp.Server{}
	for _, e := range ro.endpoints {
		if name := e.telemetry.handler; !slices.Contains(servers[name], e.live.server) {
			servers[name] = append(servers[name], e.live.server)
		}
	}
	for name := range servers {
		err = errors.Join(err, ro.metrics.watch(name, servers[name]))
	}
	return err
}
