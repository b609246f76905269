package endpoint

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const minSecretLength = 32

// Validate returns the first mistake, from which [option.Path] tells the option that it is in. It
// reads no file and contacts nothing.
func (s *Spec) Validate() error {
	for _, validate := range []func() error{
		s.validateBasics,
		s.validateLimits,
		s.validateMongoOptions,
		s.validateModels,
		s.validateWrites,
		s.validateStore,
		s.validateHardening,
		s.validateSignIn,
		s.validateAddresses,
		s.validateDestinations,
		s.validatePolicy,
		s.validateDeclared,
		s.validateProfiles,
		s.validateRules,
	} {
		if err := validate(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Spec) validateBasics() error {
	return option.First(
		checkPath(s.Path),
		option.In("name", option.CheckName(s.Label())),
		option.FailIf(s.App.ServerURL == "", "server_url", option.Required),
		option.FailIf(s.App.AppID == "", "app_id", option.Required),
		option.FailIf(len(s.Rules) == 0, "agent", "at least one is required, or nobody could call"),
		agent.ValidateBriefing(s.App.Briefing),
	)
}

func checkPath(p string) error {
	exact := strings.HasPrefix(p, "/") && !strings.ContainsAny(p, "*?#%{} ") && path.Clean(p) == p
	const message = "must be one exact path such as /mcp, with no wildcard or final slash"
	return option.FailIf(p != "" && !exact, "path", message)
}

func (s *Spec) validateLimits() error {
	return option.First(
		option.NotNegative("cache_ttl", s.cacheTTL()),
		option.NotNegative("max_subscriptions_per_session", s.Wire.MaxSubscriptions),
		option.NotNegative("max_sessions", s.Wire.MaxSessions),
		option.NotNegative("max_streams", s.Wire.MaxStreams),
		option.NotNegative("max_concurrent_calls", s.Wire.MaxConcurrentCalls),
		option.NotNegative("max_call_memory", s.Wire.MaxCallMemory),
		option.NotNegative("max_heavy_queries", s.Wire.MaxHeavyQueries),
		option.NotNegative("max_body_size", s.Wire.MaxBodySize),
		option.NotNegative("max_result_tokens", s.App.MaxResultTokens),
		option.NotNegative("max_download_rows", s.MaxDownloadRows),
		option.NotNegative("max_scan_rows", s.App.MaxScanRows),
		option.NotNegative("max_bulk_rows", s.App.MaxBulkRows),
		option.NotNegative("undo_window", s.App.UndoWindow),
		option.NotNegative("cost_per_million_tokens", s.App.CostPerMillionTokens),
		option.CheckScanGuard(s.App.ScanGuard != nil, s.readsSchema()),
		checkRateLimit(s.App.RateLimit),
		s.validateFiles(),
	)
}

func checkRateLimit(limit agent.RateLimit) error {
	if limit == (agent.RateLimit{}) {
		return nil
	}
	return option.CheckRateLimit(limit.Calls, limit.Window, limit.Off)
}

// validateMongoOptions refuses the options that need MongoDB, where there is none.
func (s *Spec) validateMongoOptions() error {
	if s.hasMongo() {
		return nil
	}
	return option.First(
		option.FailIf(s.App.CollectionPrefix != "", "collection_prefix", option.NeedsMongo),
		option.FailIf(s.MongoWriteURI != "", "mongo_write_uri", option.NeedsMongo),
		option.CheckDirectReads(&s.App.Policy, false),
		s.eachClass(func(_ string, class security.ClassPolicy) error {
			return option.First(
				option.FailIf(class.Searchable != nil, "searchable", option.NeedsMongo),
				option.FailIf(class.TextSearch != nil, "text_search", option.NeedsMongo),
				option.FailIf(len(class.Embeds) > 0, "embed", option.NeedsMongo),
			)
		}),
	)
}

// eachClass returns the first mistake that check finds, in its class.
func (s *Spec) eachClass(check func(name string, class security.ClassPolicy) error) error {
	for _, name := range sortedNames(s.App.Policy.Classes) {
		if err := check(name, s.App.Policy.Classes[name]); err != nil {
			return option.In("class "+name, err)
		}
	}
	return nil
}

func (s *Spec) validateWrites() error {
	return option.First(
		option.CheckSwitches(s.App.Allow),
		option.CheckApprovalTiers(s.App.RequireApproval),
		option.NotNegative("approval_timeout", s.App.ApprovalTimeout),
	)
}

// validateHardening checks the options apart, which shows which of them a mistake is in.
func (s *Spec) validateHardening() error {
	all := s.App.Hardening
	canaries := agent.Hardening{Canaries: all.Canaries, CanaryRegexps: all.CanaryRegexps}
	markers := agent.Hardening{StrictMarkers: all.StrictMarkers}
	return option.First(
		canaries.Check(&s.App.Policy),
		option.In("strict_markers", markers.Check(&s.App.Policy)),
		option.In("canary_action", all.Check(&s.App.Policy)),
	)
}

// validateAddresses checks the form of the values that may come from the environment.
func (s *Spec) validateAddresses() error {
	return option.First(
		s.checkValues("server_url", option.CheckURL, s.App.ServerURL),
		s.checkValues("mongo_uri", checkMongoURI, s.App.MongoURI),
		s.checkValues("mongo_write_uri", checkMongoURI, s.MongoWriteURI),
		s.checkValues("live_query_url", livequery.CheckURL, s.App.LiveQueryURL),
		s.checkValues("public_url", option.CheckURL, s.Wire.PublicURL),
		s.checkValues("secret", checkSecret, s.Secret),
		s.checkValues("allowed_origins", checkOrigin, s.Wire.AllowedOrigins...),
		s.checkValues("allowed_llm_endpoints", option.CheckURL, s.AllowedLLMEndpoints...),
	)
}

// checkValues passes over a value that was left out, or is still to be read.
func (s *Spec) checkValues(name string, check func(string) error, values ...string) error {
	for _, value := range values {
		if value == "" || s.isUnread(value) {
			continue
		}
		if err := check(value); err != nil {
			return option.In(name, err)
		}
	}
	return nil
}

func checkMongoURI(text string) error {
	_, err := mongodb.DatabaseOf(text)
	return err
}

func checkSecret(text string) error {
	if len(text) < minSecretLength {
		return fmt.Errorf("needs at least %d characters: make one with `openssl rand -hex 32`", minSecretLength)
	}
	return nil
}

func checkOrigin(text string) error {
	_, err := mcp.ParseOrigin(text)
	return err
}

func (s *Spec) validatePolicy() error {
	err := s.eachClass(func(name string, class security.ClassPolicy) error {
		return option.First(
			class.Validate(name),
			option.NotEmptyList("fields", class.Fields),
			option.NotEmptyList("writable_fields", class.WritableFields),
		)
	})
	if err != nil {
		return err
	}
	return s.App.Policy.Validate()
}

func (s *Spec) validateProfiles() error {
	tools := s.possibleTools()
	for _, name := range sortedNames(s.App.Profiles) {
		if err := agent.ValidateProfile(name, s.App.Profiles[name], tools); err != nil {
			return option.In("profile "+name, err)
		}
	}
	return nil
}

func sortedNames[V any](named map[string]V) []string { return slices.Sorted(maps.Keys(named)) }
