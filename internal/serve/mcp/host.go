package mcp

import "slices"

// A host is a client program that cuts long results before its model sees them. A cut page would
// keep its next_call, which then leads past rows that nobody read. Session ids hold these numbers in
// four bits, so none may change.
type host byte

const (
	unknownHost host = iota
	claudeCode
	codex
	geminiCLI
	claudeApp
)

// knownHosts has, for each, how its clientInfo name or User-Agent starts, and the size of result that
// it passes on whole, less what it puts around one.
var knownHosts = map[host]struct {
	prefixes       []string
	maxResultBytes int
}{
	claudeCode: {[]string{"claude-code"}, 49_000},
	// Codex allows more to the models in its own catalogue, but their scripts may print both copies.
	codex:     {[]string{"codex"}, 11_500},
	geminiCLI: {[]string{"gemini-cli"}, 39_000},
	claudeApp: {[]string{"claude-ai", "Anthropic/ClaudeAI", "Claude-User"}, 140_000},
}

// maxResultBytes returns 0 for a host of which no limit is known.
func (h host) maxResultBytes() int { return knownHosts[h].maxResultBytes }

// hostNamed reads a clientInfo name or a User-Agent. A bridge such as mcp-remote adds to the end of a name.
func hostNamed(name string) host {
	startsName := func(prefix string) bool { return hasPrefixFold(name, prefix) }
	for h, known := range knownHosts {
		if slices.ContainsFunc(known.prefixes, startsName) {
			return h
		}
	}
	return unknownHost
}

// hostOf goes by the request's own clientInfo, then by the session's, then by the User-Agent. A client
// that claims to be another only makes its own results smaller.
func (x *exchange) hostOf(m *message) host {
	if h := hostNamed(m.meta.clientInfo.Get("name").Str); h != unknownHost {
		return h
	}
	if x.session.host != unknownHost {
		return x.session.host
	}
	return hostNamed(x.request.UserAgent())
}
