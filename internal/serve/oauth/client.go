package oauth

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
)

const (
	noClientAuth = "none"

	maxRedirects      = 16
	maxRedirectsBytes = 2048
)

// A client is a program that asks for access. Every client is public: PKCE, and not a secret, ties
// a code to the one that asked for it.
type client struct {
	// Name is what it calls itself, which proves nothing.
	Name      string   `json:"n,omitempty"`
	Redirects []string `json:"r"`
	// Publisher is the host of its metadata document, if it has one.
	Publisher string `json:"-"`
}

// clientMetadata is what a client says of itself (RFC 7591).
type clientMetadata struct {
	ID          string   `json:"client_id"`
	Name        string   `json:"client_name,omitempty"`
	Redirects   []string `json:"redirect_uris"`
	AuthMethod  string   `json:"token_endpoint_auth_method"`
	AuthMethods []string `json:"token_endpoint_auth_methods_supported,omitempty"`
}

func (m clientMetadata) client() (client, error) {
	size := len(strings.Join(m.Redirects, ""))
	if len(m.Redirects) == 0 || len(m.Redirects) > maxRedirects || size > maxRedirectsBytes {
		return client{}, refuse(invalidRedirect,
			"redirect_uris must list from 1 to %d addresses, of at most %d characters in all.",
			maxRedirects, maxRedirectsBytes)
	}
	for _, redirect := range m.Redirects {
		if _, err := parseRedirect(redirect); err != nil {
			return client{}, err
		}
	}
	return client{Name: preview.ClientName(m.Name), Redirects: m.Redirects}, nil
}

// A registration is the answer to a client that has registered.
type registration struct {
	clientMetadata
	IssuedAt      int64    `json:"client_id_issued_at"`
	GrantTypes    []string `json:"grant_types"`
	ResponseTypes []string `json:"response_types"`
}

// register stores nothing: the client's id is its registration, sealed. So strangers cannot fill
// storage, and an id works on every node for as long as the secret does.
func (s *Server) register(w http.ResponseWriter, r Request) error {
	var asked clientMetadata
	if err := readJSON(r.Body, &asked); err != nil {
		return refuse(invalidClientMetadata,
			"Send a JSON object of at most %d KiB, with a list of redirect_uris.", maxBodySize>>10)
	}
	c, err := asked.client()
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, registration{
		clientMetadata: clientMetadata{
			ID:         s.sealer.seal(asClientID, c),
			Name:       c.Name,
			Redirects:  c.Redirects,
			AuthMethod: noClientAuth,
		},
		IssuedAt:      s.now().Unix(),
		GrantTypes:    []string{grantByCode, grantByRefresh},
		ResponseTypes: []string{responseCode},
	})
	return nil
}

// isDocumentURL tells the id that names a metadata document from one that we sealed.
func isDocumentURL(id string) bool { return strings.HasPrefix(id, "https://") }

func (s *Server) findClient(r Request, id string) (c client, err error) {
	if isDocumentURL(id) && !s.config.Login.NoClientDocuments {
		return s.readDocument(r, id)
	}
	if !s.sealer.open(asClientID, id, &c) {
		return c, refuse(invalidClient, "This server does not know the application that sent you here. "+
			"Remove the connection in that application, and add it again.")
	}
	return c, nil
}

// callingClient returns the name under which grants know the sender of a form, and what its id says of it.
func (s *Server) callingClient(r Request) (name string, c client, err error) {
	id := r.PostForm.Get("client_id")
	if id == "" {
		id, _, _ = r.BasicAuth()
	}
	if id == "" {
		return "", c, refuse(invalidRequest, "client_id is required.")
	}
	if isDocumentURL(id) {
		if document, err := url.Parse(id); err == nil {
			c.Publisher = document.Host
		}
	} else if opened := s.sealer.open(asClientID, id, &c); !opened {
		// This code and status are what make a client register again.
		return "", c, refuse(invalidClient, "The client_id is unknown. Register again.").with(http.StatusUnauthorized)
	}
	return s.sealer.name("client", id), c, nil
}
