package agent

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const leanProfile = "lean"

var leanTools = []string{"get_all_schemas", "get_schema", "query_class", "count_objects", "get_object", "aggregate"}

// ValidateProfile reports what is wrong with a named list of tools.
func ValidateProfile(name string, members []string, tools []*Tool) error {
	known := toolNames(tools)
	switch {
	case name == leanProfile || slices.Contains(known, name):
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
	var tools []string
	for _, entry := range entries {
		profile, isProfile := app.config.Profiles[entry]
		switch {
		case entry == leanProfile:
			tools = append(tools, leanTools...)
		case isProfile:
			tools = append(tools, profile...)
		case app.tools[entry] != nil:
			tools = append(tools, entry)
		default:
			known := slices.AppendSeq(append(toolNames(app.config.Tools), leanProfile), maps.Keys(app.config.Profiles))
			return nil, fmt.Errorf("unknown tool or profile %q.%s", entry, names.DidYouMean(entry, known))
		}
	}
	return tools, nil
}

func toolNames(tools []*Tool) []string {
	list := make([]string, len(tools))
	for i, tool := range tools {
		list[i] = tool.Name
	}
	return list
}
