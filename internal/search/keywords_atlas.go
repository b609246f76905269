package search

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
)

// textIndex is an Atlas Search index.
type textIndex struct {
	name, status string
	queryable    bool
	mappings     gjson.Result
}

// mapped returns the index's mapping of a column as one type, if it has one.
func (t *textIndex) mapped(column, kind string) (gjson.Result, bool) {
	// A column has one mapping or a list of them, and no character that a path would take for syntax.
	for _, mapping := range t.mappings.Get("fields." + column).Array() {
		if mapping.Get("type").Str == kind {
			return mapping, true
		}
	}
	return gjson.Result{}, false
}

// hasWords reports whether the index cuts a column into words, by a mapping of its own or dynamically.
func (t *textIndex) hasWords(column string) bool {
	if _, isString := t.mapped(column, "string"); isString {
		return true
	}
	return t.mappings.Get("dynamic").Type == gjson.True && !t.mappings.Get("fields."+column).Exists()
}

func (t *textIndex) hasTokens(column string) bool {
	mapping, isToken := t.mapped(column, "token")
	return isToken && slices.Contains([]string{"", "none"}, mapping.Get("normalizer").Str)
}

func (e *Engine) listTextIndexes(ctx context.Context, class string) ([]*textIndex, error) {
	listed, err := e.mongo.SearchIndexes(ctx, class)
	if errors.Is(err, mongodb.ErrNoSearch) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var indexes []*textIndex
	for _, index := range listed {
		mappings := gjson.Get(index.Definition.String(), "mappings")
		if !mappings.Exists() {
			continue
		}
		indexes = append(indexes, &textIndex{
			name:      index.Name,
			status:    index.Status,
			queryable: index.Queryable,
			mappings:  mappings,
		})
	}
	return indexes, nil
}

// atlasTextIndex returns the Atlas index that serves the search, or nil if the embedded one does.
func (s *keywordSearch) atlasTextIndex(ctx context.Context) (*textIndex, error) {
	if s.class.Index == tuning.Embedded {
		return nil, nil
	}
	class := s.rows.View.Class()
	listed, err := s.engine.textIndexes.Get(ctx, class, func(ctx context.Context) ([]*textIndex, error) {
		return s.engine.listTextIndexes(ctx, class)
	})
	if err != nil {
		return nil, err
	}
	var unready *textIndex
	for _, index := range listed {
		if !s.isServedBy(index) {
			continue
		}
		if index.queryable {
			return index, nil
		}
		unready = index
	}
	if unready == nil && s.class.Index != tuning.Atlas {
		return nil, nil
	}
	// The operator may be mending it.
	s.engine.textIndexes.Forget(class)
	switch {
	case unready == nil:
		return nil, s.missingIndex()
	case isBuilding(unready.status):
		return nil, unavailable(class, "its Atlas Search index is still building. Try again shortly.")
	}
	return nil, unavailable(class, "its Atlas Search index is in the state "+unready.status+
		". The operator can build it again, or set index embedded.")
}

func (s *keywordSearch) isServedBy(index *textIndex) bool {
	if s.class.IndexName != "" && index.name != s.class.IndexName {
		return false
	}
	if s.query.Prefix {
		_, completes := index.mapped(s.stored(s.query.Fields)[0], "autocomplete")
		return completes
	}
	for _, column := range s.stored(s.indexed) {
		if !index.hasWords(column) {
			return false
		}
	}
	return true
}

func (s *keywordSearch) atlasCandidates(ctx context.Context, index *textIndex, n int) ([]hit, error) {
	s.onAtlas = true
	search := mongodb.TextSearch{
		Index:  index.name,
		Text:   s.query.Text,
		Paths:  s.stored(s.query.Fields),
		Prefix: s.query.Prefix,
		Fuzzy:  s.query.Fuzzy,
		Tokens: index.hasTokens,
	}
	search.Alternates = index.alternates(search.Paths, search.Text)
	var hits []hit
	err := s.engine.mongo.SearchText(ctx, s.rows, search, n, func(id string, score float64) {
		hits = append(hits, hit{id, score})
	})
	// Atlas leaves the order of equal scores to chance.
	return bestOf(hits, n), err
}

// missingIndex tells the operator which index to create.
func (s *keywordSearch) missingIndex() error {
	view := s.rows.View
	fields := map[string][]textMapping{"_rperm": {{Type: "token"}}}
	for _, column := range s.stored(s.indexed) {
		fields[column] = []textMapping{wordsMapping(s.class.language)}
	}
	if s.query.Prefix {
		column := storedColumn(view, s.query.Fields[0])
		fields[column] = append(fields[column], textMapping{Type: "autocomplete", Analyzer: partsAnalyzer})
	}
	named := slices.Clone(s.indexed)
	if tenant, _ := view.TenantScope(); tenant.Name != "" {
		column := storedColumn(view, tenant.Name)
		fields[column] = append(fields[column], textMapping{Type: "token"})
		named = append(named, tenant.Name)
	}
	encoded, _ := json.Marshal(newTextDefinition(fields)) // strings always encode
	wanted := wantedIndex{name: s.class.IndexName, definition: encoded, visible: len(view.Named(named)) >= len(named)}
	reason := "it has index atlas, and MongoDB has no Atlas Search index that fits. " +
		"The operator can set index auto, or create a search index on " + s.engine.mongo.Collection(view.Class())
	return wanted.refusal(view.Class(), reason)
}
