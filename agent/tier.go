package agent

// Tier is how much a caller may do. Each tier includes the ones before it, and the zero Tier
// counts as [Readonly].
type Tier string

// The tiers.
const (
	Readonly Tier = "readonly"
	Write    Tier = "write"
	Admin    Tier = "admin"
)

// Includes reports whether t is at least the other tier.
func (t Tier) Includes(other Tier) bool { return t.rank() >= other.rank() }

func (t Tier) rank() int {
	switch t {
	case Admin:
		return 2
	case Write:
		return 1
	}
	return 0
}
