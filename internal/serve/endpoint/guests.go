package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/switches"
)

const guestCategory = "custom"

// AddTools puts a guest module's tools after those that the Spec has. One that changes data is put
// behind its tier's switch, unless it names switches of its own.
func (s *Spec) AddTools(tools []*agent.Tool) error {
	for _, declared := range tools {
		s.App.FreeName(declared.Name)
		if err := s.checkGuestTool(declared); err != nil {
			return err
		}
		tool := *declared
		if len(tool.Switches) == 0 {
			tool.Switches = switches.ForTier[agent.Switch](tool.Tier)
		}
		tool.Category = cmp.Or(tool.Category, guestCategory)
		s.App.Tools = append(s.App.Tools, &tool)
	}
	return nil
}

func (s *Spec) checkGuestTool(tool *agent.Tool) error {
	mayChange := tool.Tier.Includes(agent.Write)
	switch {
	case tool.Name == option.LeanProfile || slices.Contains(toolNames(s.App.Tools), tool.Name):
		return fmt.Errorf("the name %s is taken, and a plugin cannot replace a tool", tool.Name)
	case mayChange && tool.Effect == agent.Reads:
		return errors.New(tool.Name + " is above the readonly tier, so it must declare its Effect: " +
			"clients would be told that it only reads")
	case !mayChange && tool.Effect != agent.Reads && tool.Effect != agent.Unknown:
		return errors.New(tool.Name + " changes data, so it must declare the write or admin Tier")
	}
	return nil
}

// AddPrompts puts a guest module's prompts after those that the Spec has.
func (s *Spec) AddPrompts(prompts []*agent.Prompt) error {
	for _, prompt := range prompts {
		if slices.ContainsFunc(s.App.Prompts, func(other *agent.Prompt) bool { return other.Name == prompt.Name }) {
			return fmt.Errorf("the name %s is taken, and a plugin cannot replace a prompt", prompt.Name)
		}
		s.App.Prompts = append(s.App.Prompts, prompt)
	}
	return nil
}

// possibleTools returns the tools that options may name. Until guests are loaded, any name that is
// used may be one of theirs.
func (s *Spec) possibleTools() []*agent.Tool {
	if s.Draft == nil || !s.Draft.HasGuestTools {
		return s.App.Tools
	}
	var used []string
	for _, profile := range s.App.Profiles {
		used = append(used, profile...)
	}
	for i := range s.Rules {
		used = slices.Concat(used, s.Rules[i].Tools.Only, s.Rules[i].Tools.Except)
	}
	possible := slices.Clone(s.App.Tools)
	taken := slices.Concat(toolNames(possible), sortedNames(s.App.Profiles), []string{option.LeanProfile})
	for _, name := range used {
		if names.IsField(name) && !slices.Contains(taken, name) {
			possible = append(possible, &agent.Tool{Name: name})
			taken = append(taken, name)
		}
	}
	return possible
}

func toolNames(tools []*agent.Tool) []string {
	list := make([]string, len(tools))
	for i, tool := range tools {
		list[i] = tool.Name
	}
	return list
}
