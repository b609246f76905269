package names

import (
	"slices"
	"strings"
)

// AuthDataPrefix starts the columns that hold a user's sign-in data for one provider.
const AuthDataPrefix = "_auth_data_"

var internal = []string{
	"_hashed_password", "_password_history", "_session_token", "_sessionToken", "sessionToken",
	"session_token", "_email_verify_token", "_perishable_token", "_failed_login_count",
	"_account_lockout_expires_at", "_rperm", "_wperm", "_tombstone", "_auth_data", "authData", "_acl",
}

// Internal returns the keys that, at any depth, may hold credentials or access lists.
func Internal() []string { return slices.Clone(internal) }

// IsInternal reports whether a key is among [Internal] or starts with [AuthDataPrefix].
func IsInternal(key string) bool {
	return slices.Contains(internal, key) || strings.HasPrefix(key, AuthDataPrefix)
}
