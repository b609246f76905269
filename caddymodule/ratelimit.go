package caddymodule

import (
	"errors"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

// RateLimit allows so many calls in any one window, or is off.
type RateLimit struct {
	Calls  int            `json:"calls,omitempty"`
	Window caddy.Duration `json:"window,omitempty"`
	Off    bool           `json:"off,omitempty"`
}

// rateLimit is the rate_limit option.
func rateLimit[T any](field func(*T) **RateLimit) syntax[T] {
	return syntax[T]{"<calls>|off [<window>]", once, func(target *T, l *line) (err error) {
		*field(target), err = parseRateLimit(l.args)
		return err
	}}
}

func parseRateLimit(args []string) (*RateLimit, error) {
	if slices.Equal(args, []string{"off"}) {
		return &RateLimit{Off: true}, nil
	}
	if len(args) == 1 {
		return nil, errors.New("write calls and a window, such as 60 1m, or else off")
	}
	calls, err := parsePositive(args[0])
	if err != nil {
		return nil, err
	}
	window, err := parseDuration(args[1])
	return &RateLimit{Calls: calls, Window: window}, err
}

func (r *reader) rateLimit(l *RateLimit) agent.RateLimit {
	if l == nil {
		return agent.RateLimit{}
	}
	limit := agent.RateLimit{Calls: l.Calls, Window: time.Duration(l.Window), Off: l.Off}
	if limit == (agent.RateLimit{}) {
		// In a Spec, one that was written empty would pass for one that was left out.
		r.fail(option.CheckRateLimit(limit.Calls, limit.Window, limit.Off))
	}
	return limit
}
