package caddymodule

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

var (
	switches   = []string{string(agent.WriteTools), string(agent.RawCRUD), string(agent.SchemaOps), string(agent.RawSchema)}
	gatedTiers = []string{string(agent.Write), string(agent.Admin)}
)

func parseApprovalTimeout(h *Handler, l *line) (err error) {
	if h.ApprovalTimeout, err = parseDuration(l.args[0]); err == nil && h.ApprovalTimeout == 0 {
		return errors.New("must be longer than 0")
	}
	return err
}

func parseCreateACL(c *class, l *line) (err error) {
	if c.CreateACL = json.RawMessage(l.args[0]); !json.Valid(c.CreateACL) {
		c.CreateACL, err = json.Marshal(l.args[0])
	}
	return err
}

func (h *Handler) checkWrites() error {
	return cmp.Or(
		inOption("allow", allAmong("switch", h.Allow, switches)),
		inOption("require_approval", allAmong("tier", h.RequireApproval, gatedTiers)),
		failIf(h.ApprovalTimeout < 0, "approval_timeout", negative),
	)
}

func allAmong(what string, words, valid []string) error {
	for _, word := range words {
		if !slices.Contains(valid, word) {
			return notOneOf(what, word, valid)
		}
	}
	return nil
}

func (h *Handler) configureWrites(config *agent.Config) {
	for _, name := range switches {
		if slices.Contains(h.Allow, name) || h.Allow == nil && isOn(os.Getenv("PARSE_AGENT_ALLOW_"+strings.ToUpper(name))) {
			config.Allow = append(config.Allow, agent.Switch(name))
		}
	}
	for _, tier := range h.RequireApproval {
		config.RequireApproval = append(config.RequireApproval, agent.Tier(tier))
	}
	config.ApprovalTimeout = time.Duration(h.ApprovalTimeout)
}

func isOn(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(strings.TrimSpace(value)))
}
