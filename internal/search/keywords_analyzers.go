package search

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// Atlas's language analyzers leave invoice.xlsx in one piece, and most keep accents. So the index
// that we ask for cuts each field in further ways, under these names. One without them still serves.
const (
	partsAnalyzer = "wordParts"
	cjkAnalyzer   = "cjk"
	thaiAnalyzer  = "thai"
)

// textDefinition is that of an Atlas Search index.
type textDefinition struct {
	Mappings struct {
		Fields map[string][]textMapping `json:"fields"`
	} `json:"mappings"`
	Analyzers []customAnalyzer `json:"analyzers"`
}

type textMapping struct {
	Type     string                 `json:"type"`
	Analyzer string                 `json:"analyzer,omitempty"`
	Multi    map[string]textMapping `json:"multi,omitempty"`
}

type customAnalyzer struct {
	Name         string        `json:"name"`
	Tokenizer    tokenizer     `json:"tokenizer"`
	TokenFilters []tokenFilter `json:"tokenFilters"`
}

type tokenizer struct {
	Type    string `json:"type"`
	Pattern string `json:"pattern"`
}

type tokenFilter struct {
	Type string `json:"type"`
	Min  int    `json:"min,omitempty"`
}

func newTextDefinition(fields map[string][]textMapping) textDefinition {
	var definition textDefinition
	definition.Mappings.Fields = fields
	definition.Analyzers = []customAnalyzer{{
		Name:      partsAnalyzer,
		Tokenizer: tokenizer{Type: "regexSplit", Pattern: `[^\p{L}\p{M}\p{N}]+`},
		// A single letter is mostly an elision or a possessive.
		TokenFilters: []tokenFilter{{Type: "icuFolding"}, {Type: "length", Min: 2}},
	}}
	return definition
}

func wordsMapping(language words.Language) textMapping {
	mapping := textMapping{Type: "string", Multi: map[string]textMapping{
		partsAnalyzer: {Type: "string", Analyzer: partsAnalyzer},
		cjkAnalyzer:   {Type: "string", Analyzer: "lucene.cjk"},
		thaiAnalyzer:  {Type: "string", Analyzer: "lucene.thai"},
	}}
	if language != "none" && language != "tamil" {
		mapping.Analyzer = "lucene." + string(language)
	}
	return mapping
}

// alternates returns the further analyzers that the index has for some columns, and that suit a query.
func (t *textIndex) alternates(columns []string, query string) []mongodb.AlternatePath {
	sought := words.Typed(query).Words()
	suited := []string{partsAnalyzer}
	if slices.ContainsFunc(sought, func(word words.Sought) bool { return words.IsGram(word.Term) }) {
		suited = append(suited, cjkAnalyzer, thaiAnalyzer)
	}
	var paths []mongodb.AlternatePath
	for _, column := range columns {
		for _, name := range suited {
			hasAnalyzer := func(m textMappings) bool {
				mapping, _ := m.mapped(column, "string")
				return mapping.Get("multi." + name).Exists()
			}
			if t.everyHost(hasAnalyzer) {
				paths = append(paths, mongodb.AlternatePath{Value: column, Multi: name})
			}
		}
	}
	return paths
}
