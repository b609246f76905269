package caddymodule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const directive = "parse_mcp"

func init() {
	httpcaddyfile.RegisterDirective(directive, parseDirective)
	// This puts it after the directives that authenticate.
	httpcaddyfile.RegisterDirectiveOrder(directive, httpcaddyfile.Before, "respond")
}

func parseDirective(h httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	matchers, err := extractMatcher(h)
	if err != nil {
		return nil, err
	}
	h.Reset()
	handler := new(Handler)
	if err := handler.UnmarshalCaddyfile(h.Dispenser); err != nil {
		return nil, err
	}
	return h.NewRoute(matchers, handler), nil
}

// extractMatcher takes only @name and * for a matcher, since a path is the handler's own.
func extractMatcher(h httpcaddyfile.Helper) (caddy.ModuleMap, error) {
	h.Next()
	hasArgument := h.NextArg()
	if !hasArgument || (h.Val() != "*" && !strings.HasPrefix(h.Val(), "@")) {
		return nil, nil
	}
	h.Prev()
	matchers, err := h.ExtractMatcherSet()
	if err != nil {
		return nil, h.WrapErr(err)
	}
	return matchers, nil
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

func reads[T any](field func(*T) *security.Route) syntax[T] {
	routes := []string{string(security.ReadsAuto), string(security.ReadsDirect), string(security.ReadsREST)}
	return syntax[T]{strings.Join(routes, "|"), once, func(target *T, l *line) error {
		if !slices.Contains(routes, l.args[0]) {
			return option.NotOneOf("route", l.args[0], routes)
		}
		*field(target) = security.Route(l.args[0])
		return nil
	}}
}

func parseRefuseCollscan(h *Handler, l *line) error {
	if len(l.args) > 0 && l.args[0] != "show_plan" {
		return option.NotOneOf("value", l.args[0], []string{"show_plan"})
	}
	h.RefuseCollscan = &agent.ScanGuard{ShowPlan: len(l.args) > 0}
	return nil
}

func parseCanary(h *Handler, l *line) error {
	h.Canaries = append(h.Canaries, l.args...)
	_, err := security.NewCanaries(l.args, nil)
	return err
}

func parseCanaryRegexp(h *Handler, l *line) error {
	h.CanaryRegexps = append(h.CanaryRegexps, l.args...)
	_, err := security.NewCanaries(nil, l.args)
	return err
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
