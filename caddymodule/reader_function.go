package caddymodule

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	placeholders "github.com/parse-mcp/caddy-parse-mcp/internal/template"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// withSecrets returns a copy of a policy whose binds and headers have their {env.X} and {file.X} read.
func (r *reader) withSecrets(policy security.Policy) security.Policy {
	policy.Functions = r.methods("function ", policy.Functions)
	policy.Classes = maps.Clone(policy.Classes)
	for _, name := range slices.Sorted(maps.Keys(policy.Classes)) {
		class := policy.Classes[name]
		inner := r.block()
		class.Methods = inner.methods("method ", class.Methods)
		r.fail(option.In("class "+name, inner.err))
		policy.Classes[name] = class
	}
	return policy
}

func (r *reader) methods(kind string, written []method) []method {
	methods := slices.Clone(written)
	for i := range methods {
		inner := r.block()
		inner.readSecrets(&methods[i])
		r.fail(option.In(kind+methods[i].Name, inner.err))
	}
	return methods
}

func (r *reader) readSecrets(m *method) {
	m.Headers = maps.Clone(m.Headers)
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		m.Headers[name] = r.secretsIn(m, "header "+name, m.Headers[name])
	}
	m.Binds = maps.Clone(m.Binds)
	for _, key := range slices.Sorted(maps.Keys(m.Binds)) {
		read := func(text string) string { return r.secretsIn(m, "bind "+key, text) }
		if json.Valid(m.Binds[key]) {
			m.Binds[key] = placeholders.MapStrings(m.Binds[key], read)
		}
	}
}

// secretsIn reads the {env.X} and {file.X} of a text, and leaves its other placeholders.
func (r *reader) secretsIn(m *method, name, text string) string {
	var pairs []string
	for _, found := range placeholders.Find(text) {
		isFile := strings.HasPrefix(found, "{file.") || strings.HasPrefix(found, "{http.request.uri.path.file.")
		if !isFile && !strings.HasPrefix(found, "{env.") {
			continue
		}
		value := r.nonEmpty(name, found)
		if r.draft {
			value = "unread"
		}
		if len(placeholders.Find(value)) > 0 {
			r.fail(option.In(name, errors.New(found+" holds what looks like a placeholder")))
		}
		m.Secrets = append(m.Secrets, value)
		pairs = append(pairs, found, value)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
