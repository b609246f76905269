package option

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// LeanProfile is the name of the built-in profile.
const LeanProfile = "lean"

var (
	leanTools     = []string{"get_all_schemas", "get_schema", "query_class", "count_objects", "get_object", "aggregate"}
	tiers         = []string{"readonly", "write", "admin"}
	approvalTiers = []string{"write", "admin"}
	switches      = []string{"write_tools", "raw_crud", "schema_ops", "raw_schema", "bulk"}
)

// Switches returns the words that the allow option takes.
func Switches() []string { return slices.Clone(switches) }

// CheckTier accepts a tier's name, and the empty name that stands for readonly.
func CheckTier(name string) error {
	if name != "" && !slices.Contains(tiers, name) {
		return fmt.Errorf("unknown tier %q: use readonly, write or admin.%s", name, names.DidYouMean(name, tiers))
	}
	return nil
}

// CheckSwitches checks the allow option.
func CheckSwitches[S ~string](allowed []S) error {
	return In("allow", AllAmong("switch", allowed, switches))
}

// CheckApprovalTiers checks the require_approval option. A read changes nothing to approve.
func CheckApprovalTiers[T ~string](gated []T) error {
	return In("require_approval", AllAmong("tier", gated, approvalTiers))
}

// CheckRateLimit checks a rate limit that was given.
func CheckRateLimit(calls int, window time.Duration, off bool) error {
	valid := calls > 0 && window > 0
	if off {
		valid = calls == 0 && window == 0
	}
	return FailIf(!valid, "rate_limit", "takes a positive number of calls and a positive window, or else off")
}

// CheckScanGuard checks that refuse_collscan, if it is on, has a way to ask for a query's plan.
func CheckScanGuard(on, hasMasterKeyOrMongo bool) error {
	if on && !hasMasterKeyOrMongo {
		const message = "refuse_collscan needs master_key or mongo_uri, to ask for a query's plan"
		return In("refuse_collscan", errors.New(message))
	}
	return nil
}

// CheckClassNames refuses the first name that no class can have.
func CheckClassNames(classes []string) error {
	for _, class := range classes {
		if !names.IsClass(class) {
			const advice = "use letters, digits and underscores, and separate names with spaces"
			return fmt.Errorf("%q is not a class name: %s", class, advice)
		}
	}
	return nil
}

// CheckFilter checks an agent's filter on a class, or on "*" for every class.
func CheckFilter(class string, filter []byte) error {
	err := security.ValidateFilter(filter)
	if err == nil && class != "*" {
		err = CheckClassNames([]string{class})
	}
	return In("filter "+class, err)
}

// CheckTenantRole checks one tenant_from_role. Roles are read as the schema is.
func CheckTenantRole(prefix string, classes []string, readsSchema bool) error {
	if prefix == "" {
		return errors.New("tenant_from_role needs a prefix")
	}
	if !readsSchema {
		return errors.New("tenant_from_role needs master_key or mongo_uri, to read a user's roles")
	}
	return CheckClassNames(classes)
}

// CheckTenantSource checks what one tenant_from reads, as far as shows without the schema.
func CheckTenantSource(class, userField, tenantField string, readsSchema bool) error {
	if err := checkReadableClass(class); err != nil {
		return err
	}
	for _, field := range []string{userField, tenantField} {
		if !names.IsField(field) || names.IsInternal(field) {
			return fmt.Errorf("%s is not a field that tenant_from can read: name a column, with no dot",
				names.Quote(field))
		}
	}
	if !readsSchema {
		return errors.New("tenant_from needs master_key or mongo_uri, to read a user's rows")
	}
	return nil
}

// ExpandProfiles replaces each profile in a list by its tools, and refuses an unknown name.
func ExpandProfiles(entries, tools []string, profiles map[string][]string) ([]string, error) {
	var expanded []string
	for _, entry := range entries {
		profile, isProfile := profiles[entry]
		switch {
		case entry == LeanProfile:
			expanded = append(expanded, leanTools...)
		case isProfile:
			expanded = append(expanded, profile...)
		case slices.Contains(tools, entry):
			expanded = append(expanded, entry)
		default:
			known := slices.Concat(tools, []string{LeanProfile}, slices.Sorted(maps.Keys(profiles)))
			return nil, fmt.Errorf("unknown tool or profile %q.%s", entry, names.DidYouMean(entry, known))
		}
	}
	return expanded, nil
}

// CheckDirectReads refuses "reads direct", for the app or for a class, where there is no MongoDB.
func CheckDirectReads(policy *security.Policy, hasMongo bool) error {
	check := func(route security.Route) error {
		return FailIf(route == security.ReadsDirect && !hasMongo, "reads", "direct "+NeedsMongo)
	}
	if err := check(policy.Reads); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(policy.Classes)) {
		if err := check(policy.Classes[name].Reads); err != nil {
			return In("class "+name, err)
		}
	}
	return nil
}

// CheckEmbedders refuses an embed that names an embedder which is not among those defined.
func CheckEmbedders(policy *security.Policy, defined []string) error {
	for _, name := range slices.Sorted(maps.Keys(policy.Classes)) {
		for _, embed := range policy.Classes[name].Embeds {
			// The class's own validation reports an embed that names none.
			if embed.Embedder != "" && !slices.Contains(defined, embed.Embedder) {
				return In("class "+name, In("embed", Undefined("embedder", embed.Embedder, defined)))
			}
		}
	}
	return nil
}

// Undefined is the error for a name that no embedder or reranker has.
func Undefined(what, name string, defined []string) error {
	return fmt.Errorf("the handler has no %s %s.%s", what, names.Quote(name), names.DidYouMean(name, defined))
}
