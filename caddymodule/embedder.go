package caddymodule

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const embedderNamespace = "http.handlers.parse_mcp.embedders"

// Embedder is a Caddy module in the namespace http.handlers.parse_mcp.embedders that turns texts
// into vectors. To be usable as "embedder <name> <kind>" in a Caddyfile, also implement
// caddyfile.Unmarshaler.
type Embedder interface {
	retrieval.Embedder

	// Endpoint returns the URL to which texts are sent, which allowed_llm_endpoints must allow.
	// It is empty if they never leave the process.
	Endpoint() string
}

func parseEmbedder(h *Handler, l *line) error {
	module, err := l.module(embedderNamespace, 1)
	put(&h.EmbeddersRaw, l.args[0], module)
	return err
}

var embedOptions = options[security.Embed]{
	"into":       text("<field>", func(e *security.Embed) *string { return &e.Into }),
	"embedder":   text("<name>", func(e *security.Embed) *string { return &e.Embedder }),
	"keep_fresh": {"", once, func(e *security.Embed, _ *line) error { e.KeepFresh = true; return nil }},
}

func parseEmbed(c *class, l *line) error {
	c.Embeds = append(c.Embeds, security.Embed{Fields: l.args})
	return embedOptions.parseBlock(l, &c.Embeds[len(c.Embeds)-1])
}

func (h *Handler) checkEmbeds() error {
	err := cmp.Or(
		failIf(h.MongoWriteURI != "" && h.MongoURI == "", "mongo_write_uri", needsMongo),
		failIf(isEmptyList(h.AllowedLLMEndpoints), "allowed_llm_endpoints", emptyList),
	)
	embedders := slices.Sorted(maps.Keys(h.EmbeddersRaw))
	for _, name := range embedders {
		err = cmp.Or(err, failIf(!names.IsObjectID(name), "embedder "+name, badName))
	}
	for _, class := range slices.Sorted(maps.Keys(h.Classes)) {
		for _, embed := range h.Classes[class].Embeds {
			unknown := "the handler has no embedder " + names.Quote(embed.Embedder) + "." + names.DidYouMean(embed.Embedder, embedders)
			err = cmp.Or(err, inOption("class "+class, cmp.Or(
				failIf(h.MongoURI == "", "embed", needsMongo),
				failIf(embed.Embedder != "" && !slices.Contains(embedders, embed.Embedder), "embed", unknown),
			)))
		}
	}
	return err
}

func (h *Handler) allowLLMEndpoint(address string) error {
	covers := func(allowed string) bool { return isUnder(address, allowed) }
	if h.AllowedLLMEndpoints == nil || slices.ContainsFunc(h.AllowedLLMEndpoints, covers) {
		return nil
	}
	return fmt.Errorf("it would send text to %s, which allowed_llm_endpoints does not list", address)
}

// isUnder reports whether a URL has the origin of another, and its path or one below it.
func isUnder(address, root string) bool {
	canonical := func(text string) string {
		u, err := url.Parse(text)
		if err != nil {
			return ""
		}
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
		return u.Scheme + " " + strings.ToLower(u.Hostname()) + " " + port + strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/"
	}
	prefix := canonical(root)
	return prefix != "" && strings.HasPrefix(canonical(address), prefix)
}
