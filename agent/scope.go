package agent

import "errors"

// ErrUnauthenticated means that a caller's credential is missing, unknown or expired.
var ErrUnauthenticated = errors.New("the credential is missing, unknown or expired")

// Scope is whose rights apply in the Parse app. The zero Scope is refused.
type Scope struct {
	kind  scopeKind
	token string
	// subject is the user's id or the role's name.
	subject string
	mint    bool
}

type scopeKind int

const (
	publicScope scopeKind = iota + 1
	masterScope
	sessionScope
	userScope
	roleScope
	impersonateScope
)

// MasterScope lifts ACLs, class-level permissions and protected fields. Policy still applies.
func MasterScope() Scope { return Scope{kind: masterScope} }

// PublicScope has the rights of a client that has not signed in.
func PublicScope() Scope { return Scope{kind: publicScope} }

// SessionScope has the rights of the user whose Parse session token it is.
func SessionScope(token string) Scope { return Scope{kind: sessionScope, token: token} }

// UserScope has the rights of the user with this id, without a session. It reads MongoDB only.
// An id that no user has is refused like a wrong token.
func UserScope(id string) Scope { return Scope{kind: userScope, subject: id} }

// RoleScope has the rights of a signed-in member of the named role who owns nothing. It reads
// MongoDB only. A name that no role has is refused like a wrong token.
func RoleScope(name string) Scope { return Scope{kind: roleScope, subject: name} }

// String returns the auth_type of events and of whoami, and so keeps the token out of any print.
func (s Scope) String() string {
	switch s.kind {
	case masterScope:
		return "master_key"
	case sessionScope, impersonateScope:
		return "session_token"
	case userScope:
		return "acl_user"
	case roleScope:
		return "acl_role"
	}
	return "public"
}

// actsAs reports whether the scope has rights but no Parse credential.
func (s Scope) actsAs() bool { return s.kind == userScope || s.kind == roleScope }
