package caddymodule

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/dustin/go-humanize"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const directive = "parse_mcp"

func init() {
	httpcaddyfile.RegisterDirective(directive, parseDirective)
	// This puts it after the directives that authenticate.
	httpcaddyfile.RegisterDirectiveOrder(directive, httpcaddyfile.Before, "respond")
}

// parseDirective takes only @name and * for a matcher, since a path is the handler's own.
func parseDirective(h httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	var matchers caddy.ModuleMap
	h.Next()
	if h.NextArg() && (h.Val() == "*" || strings.HasPrefix(h.Val(), "@")) {
		h.Prev()
		var err error
		if matchers, err = h.ExtractMatcherSet(); err != nil {
			return nil, h.WrapErr(err)
		}
	}
	h.Reset()
	handler := new(Handler)
	if err := handler.UnmarshalCaddyfile(h.Dispenser); err != nil {
		return nil, err
	}
	return h.NewRoute(matchers, handler), nil
}

// UnmarshalCaddyfile reads the directive, whose options are in docs/configuration.md:
//
//	parse_mcp [@matcher] [<path>] {
//		server_url <url>
//		app_id     <id>
//		agent <name> {
//			auth <kind> ...
//		}
//		class <name> {
//			...
//		}
//	}
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	l := newLine(d)
	args, err := readArgs(d, "[<path>] {…}")
	if err != nil {
		return err
	}
	if len(args) > 0 {
		h.Path = args[0]
	}
	if err := handlerOptions.parseBlock(l, h); err != nil {
		return err
	}
	return l.where.wrap(h.check())
}

var handlerOptions = options[Handler]{
	"server_url":           text("<url>", func(h *Handler) *string { return &h.ServerURL }),
	"app_id":               text("<id>", func(h *Handler) *string { return &h.AppID }),
	"master_key":           text("<key>", func(h *Handler) *string { return &h.MasterKey }),
	"rest_api_key":         text("<key>", func(h *Handler) *string { return &h.RESTAPIKey }),
	"client_key":           text("<key>", func(h *Handler) *string { return &h.ClientKey }),
	"mongo_uri":            text("<uri>", func(h *Handler) *string { return &h.MongoURI }),
	"collection_prefix":    text("<prefix>", func(h *Handler) *string { return &h.CollectionPrefix }),
	"reads":                reads(func(h *Handler) *security.Route { return &h.Reads }),
	"name":                 text("<name>", func(h *Handler) *string { return &h.Name }),
	"store":                {"redis <url> {…}", once, parseStore},
	"secret":               text("<key>", func(h *Handler) *string { return &h.Secret }),
	"public_url":           text("<url>", func(h *Handler) *string { return &h.PublicURL }),
	"allowed_origins":      list("<origin>...", func(h *Handler) *[]string { return &h.AllowedOrigins }),
	"live_query_url":       text("<url>", func(h *Handler) *string { return &h.LiveQueryURL }),
	"notifications":        toggle(func(h *Handler) *bool { return &h.Notifications }),
	"max_sessions":         number(func(h *Handler) *int { return &h.MaxSessions }),
	"max_streams":          number(func(h *Handler) *int { return &h.MaxStreams }),
	"max_concurrent_calls": number(func(h *Handler) *int { return &h.MaxConcurrentCalls }),
	"max_result_tokens":    number(func(h *Handler) *int { return &h.MaxResultTokens }),
	"max_scan_rows":        number(func(h *Handler) *int { return &h.MaxScanRows }),
	"refuse_collscan":      {"[show_plan]", once, parseRefuseCollscan},
	"rate_limit":           rateLimit(func(h *Handler) **RateLimit { return &h.RateLimit }),
	"allow":                list("<switch>...", func(h *Handler) *[]string { return &h.Allow }),
	"require_approval":     list("<tier>...", func(h *Handler) *[]string { return &h.RequireApproval }),
	"approval_timeout":     {"<duration>", once, parseApprovalTimeout},
	"approval_page":        {"[on|off]", once, parseApprovalPage},
	"max_body_size":        {"<size>", once, parseMaxBodySize},
	"cache_ttl":            {"<duration>", once, parseCacheTTL},
	"structured_content":   {"on|off", once, parseStructuredContent},
	"protect_own_user":     {"", once, parseProtectOwnUser},
	"protected_fields":     {"<class> <who> [<field>...]", freely, parseProtectedFields},
	"profile":              {"<name> <tool>...", perName, parseProfile},
	"agent":                {"<name> {…}", perName, parseAgent},
	"class":                {"<name> {…}", perName, parseClass},

	"tool":                    guest(toolNamespace, func(h *Handler) *[]json.RawMessage { return &h.ToolsRaw }),
	"prompt":                  guest(promptNamespace, func(h *Handler) *[]json.RawMessage { return &h.PromptsRaw }),
	"provenance":              toggle(func(h *Handler) *bool { return &h.Provenance }),
	"strict_markers":          toggle(func(h *Handler) *bool { return &h.StrictMarkers }),
	"canary":                  {"<phrase>...", freely, parseCanary},
	"canary_regexp":           {"<pattern>", freely, parseCanaryRegexp},
	"canary_action":           text("log|refuse", func(h *Handler) *string { return &h.CanaryAction }),
	"cost_per_million_tokens": {"<dollars>", once, parsePrice},

	"reranker":                      {"<name> <kind> [<argument>...] {…}", perName, parseReranker},
	"embedder":                      {"<name> <kind> [<argument>...] {…}", perName, parseEmbedder},
	"allowed_llm_endpoints":         list("<url>...", func(h *Handler) *[]string { return &h.AllowedLLMEndpoints }),
	"mongo_write_uri":               text("<uri>", func(h *Handler) *string { return &h.MongoWriteURI }),
	"max_subscriptions_per_session": number(func(h *Handler) *int { return &h.MaxSubscriptionsPerSession }),
}

func reads[T any](field func(*T) *security.Route) option[T] {
	routes := []string{string(security.ReadsAuto), string(security.ReadsDirect), string(security.ReadsREST)}
	return option[T]{strings.Join(routes, "|"), once, func(target *T, l *line) error {
		if !slices.Contains(routes, l.args[0]) {
			return notOneOf("route", l.args[0], routes)
		}
		*field(target) = security.Route(l.args[0])
		return nil
	}}
}

func parseMaxBodySize(h *Handler, l *line) error {
	size, err := humanize.ParseBytes(l.args[0])
	// ParseBytes drops commas, so it would read 1,5MB as 15MB.
	if err != nil || size == 0 || size > math.MaxInt32 || strings.Contains(l.args[0], ",") {
		return fmt.Errorf("%s is not a size below 2GiB, such as 512KiB or 1.5MB", names.Quote(l.args[0]))
	}
	h.MaxBodySize = int64(size)
	return nil
}

func parseCacheTTL(h *Handler, l *line) error {
	ttl, err := parseDuration(l.args[0])
	h.CacheTTL = &ttl
	return err
}

func parseStructuredContent(h *Handler, l *line) error {
	on := l.args[0] == "on"
	if !on && l.args[0] != "off" {
		return notOneOf("value", l.args[0], []string{"on", "off"})
	}
	h.StructuredContent = &on
	return nil
}

func parseRefuseCollscan(h *Handler, l *line) error {
	if len(l.args) > 0 && l.args[0] != "show_plan" {
		return notOneOf("value", l.args[0], []string{"show_plan"})
	}
	h.RefuseCollscan = &agent.ScanGuard{ShowPlan: len(l.args) > 0}
	return nil
}

func parseProtectOwnUser(h *Handler, _ *line) error {
	h.ProtectOwnUser = true
	return nil
}

func parseProtectedFields(h *Handler, l *line) error {
	class, who := l.args[0], l.args[1]
	sets := h.ProtectedFields[class]
	if _, repeated := sets[who]; repeated {
		return fmt.Errorf("is already set for %s: list all its fields on one line", who)
	}
	put(&sets, who, l.args[2:])
	put(&h.ProtectedFields, class, sets)
	return (&security.Policy{ProtectedFields: h.ProtectedFields}).Validate()
}

func parseProfile(h *Handler, l *line) error {
	put(&h.Profiles, l.args[0], l.from(1))
	return nil
}

var _ caddyfile.Unmarshaler = (*Handler)(nil)
