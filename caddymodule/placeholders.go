package caddymodule

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var (
	placeholderPattern = regexp.MustCompile(`\{[^{}]+\}`)
	placeholderInJSON  = regexp.MustCompile(`\{(http|env|file|parse_mcp)\.[^{}"]+\}`)
)

func hasPlaceholder(text string) bool { return placeholderPattern.MatchString(text) }

// checkNoPlaceholder guards against a filter such as {"owner": {"$ne": "{http.auth.user.id}"}},
// which would be taken literally and let every row through.
func checkNoPlaceholder(filter json.RawMessage) error {
	if found := placeholderInJSON.Find(filter); found != nil {
		return fmt.Errorf("a filter cannot take a placeholder such as %s: use tenant and tenant_scope, "+
			"or %s in an agent's filter", found, security.UserIDPlaceholder)
	}
	return nil
}

// checkOnlyUserID is checkNoPlaceholder for an agent's filter, which can name the user.
func checkOnlyUserID(filter json.RawMessage) error {
	return checkNoPlaceholder(bytes.ReplaceAll(filter, []byte(security.UserIDPlaceholder), nil))
}

// A template is an option's text, cut at its placeholders once, at load. What a placeholder yields
// is never scanned again, so neither a request nor a secret can smuggle one in.
//
// No error here repeats the text, which may be a secret.
type template []piece

// A piece is literal text, or else the key of a placeholder.
type piece struct{ text, key string }

func parseTemplate(text string) (template, error) {
	var t template
	keys := placeholderPattern.FindAllString(text, -1)
	for i, literal := range placeholderPattern.Split(text, -1) {
		if strings.ContainsAny(literal, "{}") {
			return nil, errors.New("has a brace that is not part of a placeholder: " +
				"close it, or take the value from {env.NAME} or {file./path}")
		}
		t = append(t, piece{text: literal})
		if i < len(keys) {
			t = append(t, piece{key: strings.Trim(keys[i], "{}")})
		}
	}
	for _, p := range t {
		// The Caddyfile rewrites {file.name} to this, which the caller's URL would fill in.
		if name, ok := strings.CutPrefix(p.key, "http.request.uri.path.file."); ok {
			const message = "the Caddyfile takes {file.%s} for a part of the request's URL: write {file../%[1]s}"
			return nil, fmt.Errorf(message, name)
		}
	}
	return t, nil
}

func (p piece) readAtLoad() bool {
	return strings.HasPrefix(p.key, "env.") || strings.HasPrefix(p.key, "file.")
}

// perRequest reports whether the template's value depends on the request.
func (t template) perRequest() bool {
	for _, p := range t {
		if p.key != "" && !p.readAtLoad() {
			return true
		}
	}
	return false
}

// loadTemplate parses text and fills in its {env.X} and {file.X}.
func loadTemplate(text string) (template, error) {
	t, err := parseTemplate(text)
	if err != nil {
		return nil, err
	}
	for i, p := range t {
		if !p.readAtLoad() {
			continue
		}
		value, _ := caddy.NewReplacer().GetString(p.key)
		value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
		if value == "" {
			return nil, fmt.Errorf("{%s} is empty, missing or unreadable", p.key)
		}
		if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fmt.Errorf("{%s} must hold the value alone, as one line of UTF-8 text", p.key)
		}
		t[i] = piece{text: value}
	}
	return t, nil
}

// checkFixed checks, without reading them, that text has no placeholders but {env.X} and {file.X}.
func checkFixed(text string) error {
	t, err := parseTemplate(text)
	switch {
	case err != nil:
		return err
	case t.perRequest():
		return errors.New("is read once, at load, so the only placeholders it takes are {env.NAME} and {file./path}")
	case strings.TrimSpace(text) == "":
		return errors.New("is empty")
	}
	return nil
}

// loadFixed returns the value of an option that is the same for every request.
func loadFixed(text string) (string, error) {
	if err := checkFixed(text); err != nil {
		return "", err
	}
	t, err := loadTemplate(text)
	return strings.TrimSpace(t.expand(nil)), err
}

// expand returns the template's value for a request. It is empty if any one placeholder is blank
// or unknown: "org_{id}" without an id must not become a tenant that all such callers share.
func (t template) expand(r *http.Request) string {
	var value strings.Builder
	for _, p := range t {
		if p.key == "" {
			value.WriteString(p.text)
			continue
		}
		text := placeholder(r, p.key)
		if strings.TrimSpace(text) == "" {
			return ""
		}
		value.WriteString(text)
	}
	return value.String()
}

func placeholder(r *http.Request, key string) string {
	replacer, ok := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	if !ok {
		return ""
	}
	value, _ := replacer.Get(key)
	if _, isList := value.([]any); isList { // as text, an empty one would be a tenant that many share
		return ""
	}
	return caddy.ToString(value)
}

// clientIP is Caddy's client IP, which believes trusted_proxies only. It is the zero Addr for a
// caller on a Unix socket.
func clientIP(r *http.Request) netip.Addr {
	text, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	ip, _ := netip.ParseAddr(text)
	return ip.Unmap()
}

func isShuttingDown(r *http.Request) bool { return placeholder(r, "http.shutting_down") == "true" }
