package agent

import (
	"fmt"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Tier is how much a caller may do. Each tier includes the ones before it, and the zero Tier
// counts as [Readonly].
type Tier string

// The tiers.
const (
	Readonly Tier = "readonly"
	Write    Tier = "write"
	Admin    Tier = "admin"
)

var tiers = []string{string(Readonly), string(Write), string(Admin)}

// parseTier reads a tier's name. An empty one is [Readonly].
func parseTier(name string) (Tier, error) {
	if name == "" {
		return Readonly, nil
	}
	if !slices.Contains(tiers, name) {
		return "", fmt.Errorf("unknown tier %q: use readonly, write or admin.%s", name, names.DidYouMean(name, tiers))
	}
	return Tier(name), nil
}

// Includes reports whether t is at least the other tier.
func (t Tier) Includes(other Tier) bool {
	return max(slices.Index(tiers, string(t)), 0) >= slices.Index(tiers, string(other))
}
