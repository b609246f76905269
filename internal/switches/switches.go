// Package switches says which switch opens each tier. Declared methods and plugins' tools both
// go by it. It checks no caller, and imports nothing else from this module.
package switches

// ForTier returns the switches that something of the tier needs, unless it names its own. The
// readonly tier needs none. Call it as ForTier[agent.Switch](tier).
func ForTier[Switch, Tier ~string](tier Tier) []Switch {
	switch tier {
	case "write":
		return []Switch{"write_tools"}
	case "admin":
		return []Switch{"schema_ops"}
	}
	return nil
}
