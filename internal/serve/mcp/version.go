package mcp

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	statelessVersion     = "2026-07-28"
	latestSessionVersion = "2025-11-25"
	batchVersion         = "2025-03-26" // also what a request with no version header speaks

	metaVersion      = "io.modelcontextprotocol/protocolVersion"
	metaClientInfo   = "io.modelcontextprotocol/clientInfo"
	metaCapabilities = "io.modelcontextprotocol/clientCapabilities"
)

var supportedVersions = []string{statelessVersion, latestSessionVersion, "2025-06-18", batchVersion, "2024-11-05"}

// isStateless reports whether a version is of the era without sessions. Versions are dates.
func isStateless(version string) bool { return version >= statelessVersion }

func isSessionVersion(version string) bool {
	return !isStateless(version) && slices.Contains(supportedVersions, version)
}

func (x *exchange) checkVersion() error {
	if x.version == "" || slices.Contains(supportedVersions, x.version) {
		return nil
	}
	err := errorf(http.StatusBadRequest, codeUnsupportedVersion, "Protocol version %s is not supported. Use one of %s.",
		names.Quote(x.version), strings.Join(supportedVersions, ", "))
	err.Data = struct {
		Supported []string `json:"supported"`
		Requested string   `json:"requested"`
	}{supportedVersions, x.version}
	return err
}

// validate checks a message against its headers and its protocol version. Where several
// things are wrong, it reports the one that the Go SDK's server does.
func (x *exchange) validate(m *message) error {
	_, known := methods[m.method]
	switch {
	case known && m.id == "":
		return refusal(http.StatusBadRequest, `%s needs an "id".`, m.method)
	case m.id != "" && strings.HasPrefix(m.method, "notifications/"):
		return refusal(http.StatusBadRequest, `A notification cannot have an "id".`)
	case !isStateless(x.version):
		if err := x.checkVersion(); err != nil {
			return err
		}
		return x.checkVersionsAgree(m)
	case m.isRequest() && !known:
		return unknownMethod(m.method)
	case m.isRequest() && m.meta.version.Str == "":
		return invalidParams("params._meta needs %q.", metaVersion)
	}
	return x.validateStateless(m)
}

func (x *exchange) validateStateless(m *message) error {
	if err := x.checkVersionsAgree(m); err != nil {
		return err
	}
	if err := checkMirroredHeaders(x.request.Header, m); err != nil {
		return err
	}
	if m.isRequest() {
		if m.meta.clientInfo.Exists() && !m.meta.clientInfo.IsObject() {
			return invalidParams("%q in params._meta must be an object.", metaClientInfo)
		}
		if !isCapabilities(m.meta.capabilities) {
			return invalidParams("params._meta needs %q, an object of capabilities.", metaCapabilities)
		}
	}
	return x.checkVersion()
}

// isCapabilities checks the shape of the one capability that matters to this server.
func isCapabilities(value gjson.Result) bool {
	return value.IsObject() && isOptionalObject(value.Get("elicitation"))
}

func isOptionalObject(value gjson.Result) bool { return value.Type == gjson.Null || value.IsObject() }

func (x *exchange) checkVersionsAgree(m *message) error {
	if inBody := m.meta.version.Str; inBody != "" && inBody != x.version {
		return headerMismatch(headerVersion, inBody)
	}
	return nil
}

// checkMirroredHeaders makes sure that a proxy which routes on the headers saw the request that
// will run. The protocol requires them only of requests, so a notification may leave them out.
func checkMirroredHeaders(header http.Header, m *message) error {
	isBareNotification := m.id == "" && len(header[headerMethod]) == 0
	if m.method == "" || isBareNotification {
		return nil
	}
	if sent := header[headerMethod]; len(sent) != 1 || sent[0] != m.method {
		return headerMismatch(headerMethod, m.method)
	}
	key := methods[m.method].nameKey
	if key == "" {
		return nil
	}
	var name gjson.Result
	if err := pick(m.params, []string{key}, &name); err != nil {
		return err
	}
	sent := header[headerName]
	if len(sent) != 1 || name.Str == "" || decodeHeader(sent[0]) != name.Str {
		return headerMismatch(headerName, name.Str)
	}
	return nil
}

func headerMismatch(header, inBody string) error {
	return errorf(http.StatusBadRequest, codeHeaderMismatch,
		"The %s header must be sent once and match the body, which has %s.", header, names.Quote(inBody))
}

// decodeHeader undoes the wrapping of a value that is not plain ASCII. A bad one gives "".
func decodeHeader(value string) string {
	inner, opened := strings.CutPrefix(value, "=?base64?")
	inner, closed := strings.CutSuffix(inner, "?=")
	if !opened || !closed {
		return value
	}
	decoded, err := base64.StdEncoding.DecodeString(inner)
	if err != nil {
		return ""
	}
	return string(decoded)
}
