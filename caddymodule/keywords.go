package caddymodule

import (
	"cmp"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var textSearchOptions = options[security.TextSearch]{
	"language": {"<name>", once, parseLanguage},
	"index": {"auto|embedded|atlas [<name>]", once, func(t *security.TextSearch, l *line) error {
		t.Index, t.IndexName = l.args[0], cmp.Or(l.from(1)...)
		return nil
	}},
	"max_rows": number(func(t *security.TextSearch) *int { return &t.MaxRows }),
}

func parseTextSearch(c *class, l *line) error {
	c.TextSearch = &security.TextSearch{Fields: l.args}
	return textSearchOptions.parseBlock(l, c.TextSearch)
}

func parseLanguage(t *security.TextSearch, l *line) error {
	if t.Language = l.args[0]; !slices.Contains(words.Languages(), t.Language) {
		return notOneOf("language", t.Language, words.Languages())
	}
	return nil
}

func (h *Handler) checkTextSearch() (err error) {
	for _, name := range slices.Sorted(maps.Keys(h.Classes)) {
		err = cmp.Or(err, inOption("class "+name, failIf(h.Classes[name].TextSearch != nil && h.MongoURI == "", "text_search", needsMongo)))
	}
	return err
}
