package caddymodule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// An optionError says which option a mistake is in, so that the Caddyfile can add the line.
type optionError struct {
	option string // its name, and its first argument if it can be repeated
	err    error  // another optionError, for an option inside this one's block
}

func (e *optionError) Error() string {
	message := e.err.Error()
	if strings.HasPrefix(message, e.option+":") || strings.HasPrefix(message, e.option+" ") {
		return message
	}
	return e.option + ": " + message
}

func (e *optionError) Unwrap() error { return e.err }

func inOption(option string, err error) error {
	if err == nil {
		return nil
	}
	return &optionError{option, err}
}

func failIf(mistaken bool, option, message string) error {
	if !mistaken {
		return nil
	}
	return inOption(option, errors.New(message))
}

const (
	required   = "is required"
	negative   = "cannot be negative"
	emptyList  = "is an empty list, which would narrow nothing: name something, or leave it out"
	needsMongo = "needs the handler's mongo_uri"
	badName    = "a name has only letters, digits, _ and -"
)

// check returns the first mistake that shows without the environment. Both the Caddyfile and
// Provision call it, so that JSON is held to the same rules.
func (h *Handler) check() error {
	err := cmp.Or(
		checkPath(h.Path),
		failIf(h.Name != "" && !names.IsObjectID(h.Name), "name", badName),
		failIf(h.ServerURL == "", "server_url", required),
		failIf(h.AppID == "", "app_id", required),
		failIf(len(h.Agents) == 0, "agent", "at least one is required, or nobody could call"),
		failIf(h.CacheTTL != nil && *h.CacheTTL < 0, "cache_ttl", negative),
		failIf(h.MaxSubscriptionsPerSession < 0, "max_subscriptions_per_session", negative),
		failIf(h.MaxSessions < 0, "max_sessions", negative),
		failIf(h.MaxStreams < 0, "max_streams", negative),
		failIf(h.MaxConcurrentCalls < 0, "max_concurrent_calls", negative),
		failIf(h.MaxBodySize < 0, "max_body_size", negative),
		failIf(h.MaxResultTokens < 0, "max_result_tokens", negative),
		failIf(h.MaxScanRows < 0, "max_scan_rows", negative),
		failIf(h.CollectionPrefix != "" && h.MongoURI == "", "collection_prefix", needsMongo),
		h.checkRoute(h.Reads),
		h.checkSearch(),
		h.checkTextSearch(),
		h.RateLimit.check(),
		h.checkWrites(),
		inOption("store", h.Store.check()),
		h.checkHardening(),
		h.checkSignIn(),
		h.checkEmbeds(),
	)
	for _, s := range h.settings() {
		err = cmp.Or(err, s.check())
	}
	for _, name := range slices.Sorted(maps.Keys(h.Classes)) {
		err = cmp.Or(err, inOption("class "+name, cmp.Or(checkClass(name, h.Classes[name]), h.checkRoute(h.Classes[name].Reads))))
	}
	for _, name := range slices.Sorted(maps.Keys(h.Profiles)) {
		err = cmp.Or(err, inOption("profile "+name, agent.ValidateProfile(name, h.Profiles[name], h.presumedTools())))
	}
	if err = cmp.Or(err, h.Validate()); err != nil {
		return err
	}
	return h.checkAgents()
}

func (h *Handler) checkRoute(route security.Route) error {
	return failIf(route == security.ReadsDirect && h.MongoURI == "", "reads", "direct "+needsMongo)
}

// readsOnlyREST reports whether no class may be read from MongoDB.
func (h *Handler) readsOnlyREST() bool {
	for _, class := range h.Classes {
		if class.Reads != "" && class.Reads != security.ReadsREST {
			return false
		}
	}
	return h.Reads == security.ReadsREST
}

func checkPath(p string) error {
	exact := strings.HasPrefix(p, "/") && !strings.ContainsAny(p, "*?#%{} ") && path.Clean(p) == p
	return failIf(p != "" && !exact, "path", "must be one exact path such as /mcp, with no wildcard or final slash")
}

func (l *RateLimit) check() error {
	valid := l == nil || *l == RateLimit{Off: true} || !l.Off && l.Calls > 0 && l.Window > 0
	return failIf(!valid, "rate_limit", "takes a positive number of calls and a positive window, or else off")
}

func checkClass(name string, class security.ClassPolicy) error {
	return cmp.Or(
		class.Validate(name),
		failIf(isEmptyList(class.Fields), "fields", emptyList),
		failIf(isEmptyList(class.WritableFields), "writable_fields", emptyList),
		failIf(placeholderInFilter.Match(class.CreateACL), "create_acl", "takes no placeholder: the key currentUser stands for the creator"),
		inOption("canonical_filter", checkNoPlaceholder(class.CanonicalFilter)),
	)
}

func isEmptyList(list []string) bool { return list != nil && len(list) == 0 }

var placeholderInFilter = regexp.MustCompile(`\{(http|env|file|parse_mcp)\.[^{}"]+\}`)

// checkNoPlaceholder guards against a filter such as {"owner": {"$ne": "{http.auth.user.id}"}},
// which would be taken literally and let every row through.
func checkNoPlaceholder(filter json.RawMessage) error {
	if found := placeholderInFilter.Find(filter); found != nil {
		return fmt.Errorf("a filter cannot take a placeholder such as %s: use tenant and tenant_scope", found)
	}
	return nil
}

func (h *Handler) checkAgents() error {
	// Package agent knows which tools there are and what each option needs. A stand-in for the
	// real app lets it say so before any secret is read.
	config := agent.Config{
		ServerURL: "http://localhost", AppID: "stand-in", MasterKey: strings.Repeat("x", len(h.MasterKey)),
		Tools: h.presumedTools(), Profiles: h.Profiles, Logger: slog.New(slog.DiscardHandler),
	}
	if h.MongoURI != "" {
		config.MongoURI = "mongodb://localhost/stand-in"
	}
	standIn, err := agent.NewApp(config)
	if err != nil {
		return err
	}
	for i := range h.Agents {
		a := &h.Agents[i]
		err = cmp.Or(err, inOption("agent "+a.Name, cmp.Or(a.check(h, standIn), a.checkReachable(h.Agents[:i]))))
	}
	return cmp.Or(err, standIn.Close())
}
