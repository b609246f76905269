package provider

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

const (
	bearerHeader = "Authorization"
	// Azure's APIs are known by this parameter, and take a key in this header.
	azureVersion = "api-version"
	azureHeader  = "api-key"
)

// Address is where an operation is, and how its requests prove who sends them.
type Address struct {
	// Base may have a query, and may already end in the Operation.
	Base string
	// Operation is such as "/embeddings".
	Operation string
	// APIKey is sent unless it is empty.
	APIKey string
	// KeyHeader is empty for the one that the provider is known to want.
	KeyHeader string
}

// Endpoint is one operation of a provider.
type Endpoint struct {
	// Service is what callers are told has failed.
	Service fault.Service
	// URL has no query, which may hold a secret. So it can be logged.
	URL string

	query  string
	header http.Header
}

// NewEndpoint dials nothing.
func NewEndpoint(service fault.Service, at Address) (Endpoint, error) {
	base, query, _ := strings.Cut(at.Base, "?")
	parameters, err := url.ParseQuery(query)
	if err != nil || !isPlainURL(base) || strings.ContainsAny(query, "# ") {
		return Endpoint{}, errors.New("url must be like http://127.0.0.1:11434/v1, with no user, password or fragment")
	}
	if err := CheckKeyHeader(at.KeyHeader); err != nil {
		return Endpoint{}, err
	}
	if at.KeyHeader == "" && parameters.Has(azureVersion) {
		at.KeyHeader = azureHeader
	}
	root := strings.TrimSuffix(strings.TrimRight(base, "/"), at.Operation)
	return Endpoint{Service: service, URL: root + at.Operation, query: query, header: at.header()}, nil
}

// CheckKeyHeader accepts the name of a header, or none.
func CheckKeyHeader(name string) error {
	if name != "" && !httpguts.ValidHeaderFieldName(name) {
		return errors.New("api_key_header must be the name of a header, such as api-key")
	}
	return nil
}

func (at Address) header() http.Header {
	header := http.Header{"Content-Type": {"application/json"}}
	switch {
	case at.APIKey == "":
	case at.KeyHeader == "", strings.EqualFold(at.KeyHeader, bearerHeader):
		header.Set(bearerHeader, "Bearer "+at.APIKey)
	default:
		header.Set(at.KeyHeader, at.APIKey)
	}
	return header
}

func isPlainURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Hostname() != "" && u.User == nil && !strings.Contains(text, "#")
}
