package oauth

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Challenge returns the WWW-Authenticate header of a 401, which tells a client where to sign in.
// It is empty if there is nowhere.
func (s *Server) Challenge(r Request) string {
	if len(s.config.Authorities) == 0 || r.Endpoint == "" {
		return ""
	}
	challenge := fmt.Sprintf("Bearer resource_metadata=%q", r.metadataURL())
	if scopes := s.config.Authorities[0].Scopes; len(scopes) > 0 {
		challenge += fmt.Sprintf(", scope=%q", strings.Join(scopes, " "))
	}
	if r.Header.Get("Authorization") != "" {
		challenge += `, error="invalid_token"`
	}
	return challenge
}

func (r Request) metadataURL() string {
	site := r.site()
	return originOf(site) + resourceMetadataPath + strings.TrimSuffix(site.EscapedPath(), "/")
}

// resourceMetadata follows RFC 9728.
func (s *Server) resourceMetadata(w http.ResponseWriter, r Request) error {
	var issuers []string
	for _, authority := range s.config.Authorities {
		issuer := cmp.Or(authority.Issuer, r.Endpoint)
		if !slices.Contains(issuers, issuer) {
			issuers = append(issuers, issuer)
		}
	}
	writeJSON(w, http.StatusOK, struct {
		Resource      string   `json:"resource"`
		Name          string   `json:"resource_name,omitempty"`
		Issuers       []string `json:"authorization_servers"`
		Scopes        []string `json:"scopes_supported,omitempty"`
		BearerMethods []string `json:"bearer_methods_supported"`
	}{
		Resource:      r.Endpoint,
		Name:          s.config.Login.AppName,
		Issuers:       issuers,
		Scopes:        s.config.Authorities[0].Scopes,
		BearerMethods: []string{"header"},
	})
	return nil
}

// serverMetadata follows RFC 8414.
func (s *Server) serverMetadata(w http.ResponseWriter, r Request) error {
	writeJSON(w, http.StatusOK, struct {
		Issuer           string   `json:"issuer"`
		Authorize        string   `json:"authorization_endpoint"`
		Token            string   `json:"token_endpoint"`
		Register         string   `json:"registration_endpoint"`
		Revoke           string   `json:"revocation_endpoint"`
		Scopes           []string `json:"scopes_supported"`
		ResponseTypes    []string `json:"response_types_supported"`
		ResponseModes    []string `json:"response_modes_supported"`
		GrantTypes       []string `json:"grant_types_supported"`
		ChallengeMethods []string `json:"code_challenge_methods_supported"`
		TokenAuth        []string `json:"token_endpoint_auth_methods_supported"`
		RevokeAuth       []string `json:"revocation_endpoint_auth_methods_supported"`
		SendsIssuer      bool     `json:"authorization_response_iss_parameter_supported"`
		ClientDocuments  bool     `json:"client_id_metadata_document_supported"`
	}{
		Issuer:           r.Endpoint,
		Authorize:        r.link(authorizePath),
		Token:            r.link(tokenPath),
		Register:         r.link(registerPath),
		Revoke:           r.link(revokePath),
		Scopes:           s.scopes,
		ResponseTypes:    []string{responseCode},
		ResponseModes:    []string{"query"},
		GrantTypes:       []string{grantByCode, grantByRefresh},
		ChallengeMethods: []string{challengeMethod},
		TokenAuth:        []string{noClientAuth},
		RevokeAuth:       []string{noClientAuth},
		SendsIssuer:      true,
		ClientDocuments:  !s.config.Login.NoClientDocuments,
	})
	return nil
}
