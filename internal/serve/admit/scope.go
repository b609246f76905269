package admit

import "github.com/parse-mcp/caddy-parse-mcp/agent"

// ScopeKind says whose rights a caller has in the Parse app.
type ScopeKind string

// The kinds of scope, as the configuration spells them.
const (
	// ScopeOwn is that of a caller who signs in as a Parse user. It is never written.
	ScopeOwn         ScopeKind = ""
	ScopeMaster      ScopeKind = "master"
	ScopePublic      ScopeKind = "public"
	ScopeSession     ScopeKind = "session"
	ScopeUser        ScopeKind = "user"
	ScopeRole        ScopeKind = "role"
	ScopeImpersonate ScopeKind = "impersonate"
)

// ScopeNeeds is what a kind of scope requires of the configuration.
type ScopeNeeds struct {
	// Subject describes the value that follows the kind. It is empty if none does.
	Subject   string
	MasterKey bool
	Mongo     bool
}

// scopeKinds lists the kinds that can be written, in the order in which messages give them.
var scopeKinds = []struct {
	kind  ScopeKind
	needs ScopeNeeds
}{
	{ScopeMaster, ScopeNeeds{MasterKey: true}},
	{ScopePublic, ScopeNeeds{}},
	{ScopeSession, ScopeNeeds{Subject: "a token"}},
	{ScopeUser, ScopeNeeds{Subject: "a user's id", Mongo: true}},
	{ScopeRole, ScopeNeeds{Subject: "a role's name", Mongo: true}},
	{ScopeImpersonate, ScopeNeeds{Subject: "a user's id", MasterKey: true}},
}

// ScopeKinds returns the names of the kinds that can be written.
func ScopeKinds() []string {
	var kinds []string
	for _, entry := range scopeKinds {
		kinds = append(kinds, string(entry.kind))
	}
	return kinds
}

// Needs reports false for a kind that cannot be written.
func (k ScopeKind) Needs() (ScopeNeeds, bool) {
	for _, entry := range scopeKinds {
		if entry.kind == k {
			return entry.needs, true
		}
	}
	return ScopeNeeds{}, false
}

// Scope is the scope option of a [Rule].
type Scope struct {
	// Given tells a scope that was left out from one that was written without a kind.
	Given bool
	Kind  ScopeKind
	// Value is the session token, the user's id or the role's name.
	Value Value
	// Mint lets [ScopeImpersonate] create a session where the user has none.
	Mint bool
}

// Of returns the scope of a session token, user id or role name. For an unknown kind it returns the
// zero Scope, which admits nobody.
func (s Scope) Of(subject string) agent.Scope {
	switch s.Kind {
	case ScopeMaster:
		return agent.MasterScope()
	case ScopePublic:
		return agent.PublicScope()
	case ScopeOwn, ScopeSession:
		return agent.SessionScope(subject)
	case ScopeUser:
		return agent.UserScope(subject)
	case ScopeRole:
		return agent.RoleScope(subject)
	case ScopeImpersonate:
		return agent.ImpersonateScope(subject, s.Mint)
	}
	return agent.Scope{}
}
