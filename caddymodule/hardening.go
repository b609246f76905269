package caddymodule

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// toggle is an option that turns something on by its name alone, or takes on or off.
func toggle[T any](field func(*T) *bool) option[T] {
	return option[T]{"[on|off]", once, func(target *T, l *line) error {
		state := append(l.from(0), "on")[0]
		*field(target) = state == "on"
		return allAmong("setting", []string{state}, []string{"on", "off"})
	}}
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

func parsePrice(h *Handler, l *line) error {
	price, err := strconv.ParseFloat(l.args[0], 64)
	if err != nil || math.IsNaN(price) || math.IsInf(price, 0) {
		return fmt.Errorf("%s is not a number of US dollars, such as 3 or 0.25", names.Quote(l.args[0]))
	}
	h.CostPerMillionTokens = price
	return nil
}

func (h *Handler) checkHardening() error {
	_, err := security.NewCanaries(h.Canaries, h.CanaryRegexps)
	return cmp.Or(
		err,
		inOption("strict_markers", agent.Hardening{StrictMarkers: h.StrictMarkers}.Check(&h.Policy)),
		inOption("canary_action", agent.Hardening{Canaries: h.Canaries, CanaryRegexps: h.CanaryRegexps, CanaryAction: h.CanaryAction}.Check(&h.Policy)),
		failIf(h.CostPerMillionTokens < 0, "cost_per_million_tokens", negative),
	)
}
