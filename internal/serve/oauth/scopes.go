package oauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// ScopeError means that a token is good, but lacks a scope. Its bearer should ask for another.
type ScopeError struct {
	// Missing are the required scopes that it lacks.
	Missing []string
	// Ask are those that a client must ask the issuer for.
	Ask []string
	// Misspelt means that it has a missing scope under its short name, so the configuration is at fault.
	Misspelt bool
}

func (e *ScopeError) Error() string {
	return "the token lacks the scope " + strings.Join(e.Missing, " ")
}

// entraHosts are those of Microsoft Entra's issuers.
var entraHosts = regexp.MustCompile(`^https://(login\.microsoftonline\.\w+|sts\.windows\.net|[\w-]+\.ciamlogin\.com)/`)

// AsIssued returns the required scopes as tokens will have them. Microsoft Entra, when it is asked for
// api://<id>/notes or https://<host>/mcp/notes, issues notes.
func (a Authority) AsIssued() []string {
	isEntra := entraHosts.MatchString(a.Issuer)
	issued := slices.Clone(a.Required)
	for i, scope := range issued {
		if isEntra || strings.HasPrefix(scope, "api://") {
			issued[i] = lastSegment(scope)
		}
	}
	return issued
}

func lastSegment(scope string) string { return scope[strings.LastIndex(scope, "/")+1:] }

func (a Authority) checkScopes(claims json.RawMessage) error {
	granted := scopesIn(claims)
	lack := &ScopeError{Ask: a.Scopes}
	for _, scope := range a.Required {
		if slices.Contains(granted, scope) {
			continue
		}
		lack.Missing = append(lack.Missing, scope)
		lack.Misspelt = lack.Misspelt || slices.Contains(granted, lastSegment(scope))
	}
	if lack.Missing == nil {
		return nil
	}
	return lack
}

// scopesIn reads the standard claim, and scp, which some issuers use for a string or a list.
func scopesIn(claims json.RawMessage) (scopes []string) {
	for _, claim := range gjson.GetManyBytes(claims, "scope", "scp") {
		for _, item := range claim.Array() {
			scopes = append(scopes, strings.Fields(item.Str)...)
		}
	}
	return scopes
}

// ScopeChallenge returns the WWW-Authenticate header of a 403 if err is a [ScopeError], and otherwise "".
func (s *Server) ScopeChallenge(r Request, err error) string {
	lack, ok := errors.AsType[*ScopeError](err)
	if !ok {
		return ""
	}
	challenge := fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q`, strings.Join(lack.Ask, " "))
	if r.Endpoint != "" {
		challenge += fmt.Sprintf(", resource_metadata=%q", r.metadataURL())
	}
	return challenge
}
