package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

// ValidateProfile reports what is wrong with a named list of tools.
func ValidateProfile(name string, members []string, tools []*Tool) error {
	known := toolNames(tools)
	switch {
	case name == option.LeanProfile || slices.Contains(known, name):
		return fmt.Errorf("profile %s: that name is taken by a tool or a built-in profile", name)
	case len(members) == 0:
		return fmt.Errorf("profile %s lists no tools", name)
	}
	for _, member := range members {
		if !slices.Contains(known, member) {
			return fmt.Errorf("profile %s: unknown tool %q.%s", name, member, names.DidYouMean(member, known))
		}
	}
	return nil
}

func validateProfiles(profiles map[string][]string, tools []*Tool) error {
	var err error
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		err = errors.Join(err, ValidateProfile(name, profiles[name], tools))
	}
	return err
}

// expandProfiles replaces each profile in a list by its tools.
func (app *App) expandProfiles(entries []string) ([]string, error) {
	return option.ExpandProfiles(entries, toolNames(app.config.Tools), app.config.Profiles)
}

func toolNames(tools []*Tool) []string {
	list := make([]string, len(tools))
	for i, tool := range tools {
		list[i] = tool.Name
	}
	return list
}
