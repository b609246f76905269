package endpoint

import (
	"errors"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

// validateDeclared checks the functions, methods and named queries.
func (s *Spec) validateDeclared() error {
	policy := &s.App.Policy
	if err := option.CheckDeclared(policy, s.hasMongo()); err != nil {
		return err
	}
	for _, query := range policy.Queries {
		if err := s.checkOwnName(query.Name); err != nil {
			return option.In("query "+query.Name, err)
		}
	}
	for _, function := range policy.Functions {
		if err := s.checkOwnName(function.Name); err != nil {
			return option.In("function "+function.Name, err)
		}
	}
	return nil
}

// checkOwnName takes the name of a function or a query, whose own tool the Spec has already.
func (s *Spec) checkOwnName(name string) error {
	all := toolNames(s.App.Tools)
	isRepeated := slices.Contains(all[slices.Index(all, name)+1:], name)
	if isRepeated || name == option.LeanProfile {
		return errors.New("that name is taken by a built-in, or by another function or query")
	}
	return nil
}
