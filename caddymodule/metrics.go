package caddymodule

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/outcome"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

const metricPrefix = "caddy_parse_mcp_"

// metrics are those of one Caddy config. Every label's value comes from the configuration or from
// code, never from a request.
type metrics struct {
	registry *prometheus.Registry

	calls, refusals, resultTokens, embedTokens *prometheus.CounterVec
	approvals, injections                      *prometheus.CounterVec
	upstreamErrors, authFailures               *prometheus.CounterVec
	loadRefusals                               *prometheus.CounterVec
	latency                                    *prometheus.HistogramVec
}

var latencyBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30, 60}

func newMetrics(registry *prometheus.Registry) (*metrics, error) {
	m := &metrics{
		registry: registry,
		calls: newCounter("tool_calls_total",
			"Tool calls and resource reads.", "agent", "tool", "outcome"),
		refusals: newCounter("refusals_total",
			"Calls that a gate stopped.", "agent", "tool", "reason"),
		resultTokens: newCounter("result_tokens_total",
			"Estimated tokens in results, at 4 bytes each.", "agent", "tool"),
		embedTokens: newCounter("embed_tokens_total",
			"Tokens that calls sent to embedders.", "agent", "tool"),
		approvals: newCounter("approvals_total",
			"Questions to a person that were settled, or could not be asked.", "agent", "tool", "outcome"),
		injections: newCounter("prompt_injections_total",
			"Results that held a canary.", "agent", "tool"),
		upstreamErrors: newCounter("upstream_errors_total",
			"Calls and admissions that failed because another service did.", "service"),
		authFailures: newCounter("auth_failures_total",
			"Credentials that admitted nobody.", "reason"),
		loadRefusals: newCounter("load_refusals_total",
			"Requests that were refused or stopped for load.", "limit"),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    metricPrefix + "tool_call_duration_seconds",
			Help:    "How long calls took, with any wait for approval.",
			Buckets: latencyBuckets,
		}, []string{"handler", "tool"}),
	}
	return m, m.register(m.calls, m.refusals, m.resultTokens, m.embedTokens, m.approvals, m.injections,
		m.upstreamErrors, m.authFailures, m.loadRefusals, m.latency)
}

func newCounter(name, help string, labels ...string) *prometheus.CounterVec {
	options := prometheus.CounterOpts{Name: metricPrefix + name, Help: help}
	return prometheus.NewCounterVec(options, append([]string{"handler"}, labels...))
}

func (m *metrics) register(collectors ...prometheus.Collector) error {
	for _, collector := range collectors {
		if err := m.registry.Register(collector); err != nil {
			return err
		}
	}
	return nil
}

// A load is the servers that go by one handler's name, which several unnamed handlers may share.
type load struct {
	handler string
	servers []*mcp.Server
}

// watchLoad adds the gauges, once each handler has started.
func (m *metrics) watchLoad(handlers []*Handler) error {
	byName := map[string][]*mcp.Server{}
	for _, h := range handlers {
		name := h.telemetry.handler
		if !slices.Contains(byName[name], h.endpoint.Server()) {
			byName[name] = append(byName[name], h.endpoint.Server())
		}
	}
	for name, servers := range byName {
		l := load{handler: name, servers: servers}
		err := m.register(
			l.gauge("calls_in_flight", "Requests under way, towards max_concurrent_calls.", callsOf),
			l.gauge("streams", "Open listening streams, towards max_streams.", streamsOf),
			l.gauge("call_memory_bytes", "What requests under way take, towards max_call_memory.", memoryOf),
			l.gauge("heavy_queries", "Queries that have run for over a second.", heavyQueriesOf),
			l.gauge("waiting_queries", "Queries that wait for their turn.", waitingQueriesOf),
			l.gauge("subscriptions", "Resources that open streams watch.", (*mcp.Server).Subscriptions),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

func callsOf(s *mcp.Server) int          { return s.Usage().Calls }
func streamsOf(s *mcp.Server) int        { return s.Usage().Streams }
func memoryOf(s *mcp.Server) int         { return int(s.Usage().Memory) }
func heavyQueriesOf(s *mcp.Server) int   { return s.Usage().HeavyQueries }
func waitingQueriesOf(s *mcp.Server) int { return s.Usage().WaitingQueries }

func (l load) gauge(name, help string, read func(*mcp.Server) int) prometheus.Collector {
	labels := prometheus.Labels{"handler": l.handler}
	options := prometheus.GaugeOpts{Name: metricPrefix + name, Help: help, ConstLabels: labels}
	return prometheus.NewGaugeFunc(options, func() float64 {
		total := 0
		for _, server := range l.servers {
			total += read(server)
		}
		return float64(total)
	})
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
	m.calls.WithLabelValues(handler, e.Agent, e.Tool, string(outcome.Of(e.Failure))).Inc()
	m.latency.WithLabelValues(handler, e.Tool).Observe(e.Duration.Seconds())
	if e.Embedding.Tokens > 0 {
		m.embedTokens.WithLabelValues(handler, e.Agent, e.Tool).Add(float64(e.Embedding.Tokens))
	}
	reason, refused := outcome.Refusal(e.Failure)
	switch {
	case e.Failure == nil:
		m.resultTokens.WithLabelValues(handler, e.Agent, e.Tool).Add(float64(e.Tokens()))
	case refused:
		m.refusals.WithLabelValues(handler, e.Agent, e.Tool, string(reason)).Inc()
	default:
		m.countOutage(handler, e.Failure)
	}
}

func (m *metrics) countOutage(handler string, failure *fault.Error) {
	if service := fault.ServiceLabel(failure); service != "" {
		m.upstreamErrors.WithLabelValues(handler, service).Inc()
	}
}

func (t *telemetry) countAdmissionFailure(failure admit.Failure, err error) {
	switch failure {
	case admit.Refused, admit.Throttled:
		t.metrics.authFailures.WithLabelValues(t.handler, string(failure)).Inc()
	case admit.Undecided:
		t.metrics.countOutage(t.handler, fault.AsError(err))
	case admit.NoCredential: // This is how a client learns that it needs one.
	}
}

func (t *telemetry) countLoadRefusal(limit fault.Limit) {
	t.metrics.loadRefusals.WithLabelValues(t.handler, string(limit)).Inc()
}
