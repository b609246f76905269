package security

import (
	"slices"
	"strings"
)

// MaxRoles bounds the roles that one principal can hold.
const MaxRoles = 10_000

// Role is a row of _Role.
type Role struct {
	ID   string
	Name string
}

// ResolveRoles returns the sorted names of the direct roles and of all that they inherit.
// parentsOf returns the existing roles whose roles relation holds one of the given ids; its
// failure fails the whole look-up. Cycles are allowed, as in Parse Server.
func ResolveRoles(direct []Role, parentsOf func(ids []string) ([]Role, error)) ([]string, error) {
	seen := map[string]bool{}
	var held []string
	found := direct
	for {
		var fresh []string
		for _, role := range found {
			if !seen[role.ID] {
				seen[role.ID] = true
				fresh = append(fresh, role.ID)
				held = append(held, role.Name)
			}
		}
		if len(held) > MaxRoles {
			return nil, Errorf(AccessDenied, "You hold more than %d roles, which this server does not support.",
				MaxRoles)
		}
		if len(fresh) == 0 {
			slices.Sort(held)
			return slices.Compact(held), nil
		}
		parents, err := parentsOf(fresh)
		if err != nil {
			return nil, err
		}
		found = parents
	}
}

// CanBeUser rejects ids that would pass for another subject of an ACL.
func CanBeUser(id string) bool {
	if id == everyone || id == authenticated {
		return false
	}
	return !strings.HasPrefix(id, rolePrefix) && !strings.HasPrefix(id, userFieldPrefix)
}
