package agent

import "slices"

// FreeName removes the first of the Tools with this name if it needs [Bulk], Files or an UndoWindow, and the
// Config lacks that. So a profile or a plugin's tool that has such a name keeps it until the option is set.
// The tool that [Tool.DrawsChart] has no option, and always gives way.
func (c *Config) FreeName(name string) {
	i := slices.IndexFunc(c.Tools, func(tool *Tool) bool { return tool.Name == name })
	if i < 0 {
		return
	}
	lacksBulk := slices.Contains(c.Tools[i].Switches, Bulk) && !slices.Contains(c.Allow, Bulk)
	lacksJournal := c.Tools[i].Needs&NeedsJournal != 0 && c.UndoWindow == 0
	lacksFiles := c.Tools[i].Needs&NeedsFiles != 0 && c.Files == nil
	if lacksFiles || lacksBulk || lacksJournal || c.Tools[i].DrawsChart {
		c.Tools = slices.Delete(slices.Clone(c.Tools), i, i+1)
	}
}

// freeTakenNames applies FreeName to each name that a profile or a second tool has.
func (c *Config) freeTakenNames() {
	for name := range c.Profiles {
		c.FreeName(name)
	}
	seen := map[string]bool{}
	for _, name := range toolNames(c.Tools) {
		if seen[name] {
			c.FreeName(name)
		}
		seen[name] = true
	}
}
