package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

const minSecretLength = 32

// A setting is an option of the handler that takes {env.X} and {file.X}.
type setting struct {
	option string
	value  *string
	vet    func(string) error // of the value once it is known; may be nil
}

// settings lists those that are set.
func (h *Handler) settings() []setting {
	all := slices.DeleteFunc([]setting{
		{"server_url", &h.ServerURL, vetURL},
		{"app_id", &h.AppID, nil},
		{"master_key", &h.MasterKey, nil},
		{"rest_api_key", &h.RESTAPIKey, nil},
		{"client_key", &h.ClientKey, nil},
		{"mongo_uri", &h.MongoURI, vetMongoURI},
		{"mongo_write_uri", &h.MongoWriteURI, vetMongoURI},
		{"collection_prefix", &h.CollectionPrefix, nil},
		{"live_query_url", &h.LiveQueryURL, livequery.CheckURL},
		{"public_url", &h.PublicURL, vetURL},
		{"secret", &h.Secret, vetSecret},
	}, func(s setting) bool { return *s.value == "" })
	for i := range h.AllowedOrigins {
		all = append(all, setting{"allowed_origins", &h.AllowedOrigins[i], vetOrigin})
	}
	for i := range h.AllowedLLMEndpoints {
		all = append(all, setting{"allowed_llm_endpoints", &h.AllowedLLMEndpoints[i], vetURL})
	}
	return all
}

// check finds what it can without the environment, which "caddy adapt" may not have.
func (s setting) check() error {
	err := checkFixed(*s.value)
	if err == nil && s.vet != nil && !placeholderPattern.MatchString(*s.value) {
		err = s.vet(*s.value)
	}
	return inOption(s.option, err)
}

// resolve replaces the value by what its placeholders yield.
func (s setting) resolve() (err error) {
	if *s.value, err = loadFixed(*s.value); err == nil && s.vet != nil {
		err = s.vet(*s.value)
	}
	return inOption(s.option, err)
}

// resolved returns a copy of the handler with its settings read.
func (h *Handler) resolved() (Handler, error) {
	resolved := *h
	resolved.Path = cmp.Or(h.Path, defaultPath)
	resolved.AllowedOrigins = slices.Clone(h.AllowedOrigins)
	resolved.AllowedLLMEndpoints = slices.Clone(h.AllowedLLMEndpoints)
	for _, s := range resolved.settings() {
		if err := s.resolve(); err != nil {
			return Handler{}, err
		}
	}
	for i, origin := range resolved.AllowedOrigins {
		resolved.AllowedOrigins[i], _ = mcp.ParseOrigin(origin) // vetted above
	}
	return resolved, nil
}

func vetURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("must be a whole URL, starting with http:// or https://")
	}
	if u.User != nil || strings.ContainsAny(text, "?#") {
		return errors.New("cannot have a user, a password, a query or a fragment")
	}
	return nil
}

func vetMongoURI(text string) error {
	_, err := mongodb.DatabaseOf(text)
	return err
}

func vetSecret(text string) error {
	if len(text) < minSecretLength {
		return fmt.Errorf("needs at least %d characters: make one with `openssl rand -hex 32`", minSecretLength)
	}
	return nil
}

func vetOrigin(text string) error {
	_, err := mcp.ParseOrigin(text)
	return err
}
