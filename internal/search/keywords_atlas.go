package search

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
)

// defaultMinGrams is the length of the shortest start that Atlas indexes for completion.
const defaultMinGrams = 2

// textIndex is an Atlas Search index.
type textIndex struct {
	name, status        string
	queryable, building bool
	// latest differs from serving until every host has built an edit. serving is empty if it is unknown.
	latest  textMappings
	serving []textMappings
}

// textMappings are those of one definition.
type textMappings struct{ gjson.Result }

func mappingsOf(definition bson.Raw) textMappings {
	// Relaxed JSON has plain numbers. What cannot be written has no mappings.
	written, _ := bson.MarshalExtJSON(definition, false, false)
	return textMappings{gjson.GetBytes(written, "mappings")}
}

// mapped returns the mapping of a column as one type, if there is one.
func (m textMappings) mapped(column, kind string) (gjson.Result, bool) {
	// A column has one mapping or a list of them, and no character that a path would take for syntax.
	for _, mapping := range m.Get("fields." + column).Array() {
		if mapping.Get("type").Str == kind {
			return mapping, true
		}
	}
	return gjson.Result{}, false
}

// hasWords reports whether a column is cut into words, by a mapping of its own or dynamically.
func (m textMappings) hasWords(column string) bool {
	if _, isString := m.mapped(column, "string"); isString {
		return true
	}
	return m.Get("dynamic").Type == gjson.True && !m.Get("fields."+column).Exists()
}

// everyHost reports whether something is known to hold of whichever definition answers.
func (t *textIndex) everyHost(holds func(textMappings) bool) bool {
	fails := func(m textMappings) bool { return !holds(m) }
	return len(t.serving) > 0 && !slices.ContainsFunc(t.serving, fails)
}

func (t *textIndex) hasTokens(column string) bool {
	return t.everyHost(func(m textMappings) bool {
		mapping, isToken := m.mapped(column, "token")
		return isToken && slices.Contains([]string{"", "none"}, mapping.Get("normalizer").Str)
	})
}

// minGrams returns the length from which every host completes a column's words.
func (t *textIndex) minGrams(column string) int {
	if len(t.serving) == 0 {
		return max(defaultMinGrams, t.latest.minGrams(column))
	}
	length := 0
	for _, m := range t.serving {
		length = max(length, m.minGrams(column))
	}
	return length
}

func (m textMappings) minGrams(column string) int {
	mapping, _ := m.mapped(column, "autocomplete")
	return cmp.Or(int(mapping.Get("minGrams").Int()), defaultMinGrams)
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
		text := &textIndex{
			name:      index.Name,
			status:    index.Status,
			queryable: index.Queryable,
			building:  index.IsBuilding(),
			latest:    mappingsOf(index.Definition),
		}
		for _, definition := range index.Serving() {
			text.serving = append(text.serving, mappingsOf(definition))
		}
		if text.latest.Exists() {
			indexes = append(indexes, text)
		}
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
	ready, unready := s.chooseTextIndex(listed)
	if ready != nil {
		return ready, nil
	}
	if unready == nil && s.class.Index != tuning.Atlas {
		return nil, nil
	}
	// The operator may be mending it.
	s.engine.textIndexes.Forget(class)
	switch {
	case unready == nil:
		return nil, s.missingIndex()
	case unready.building:
		return nil, unavailable(class, "its Atlas Search index is still building. Try again shortly.")
	}
	return nil, unavailable(class, "its Atlas Search index is in the state "+unready.status+
		". The operator can build it again, or set index embedded.")
}

// chooseTextIndex returns an index that serves the search, or else one that must be waited for or mended.
// An edit that adds what the search needs changes nothing until it is built: the embedded index goes on.
func (s *keywordSearch) chooseTextIndex(listed []*textIndex) (ready, unready *textIndex) {
	onlyAtlas := s.class.Index == tuning.Atlas
	for _, index := range listed {
		if s.class.IndexName != "" && index.name != s.class.IndexName {
			continue
		}
		willServe := s.isServedBy(index.latest)
		mayServe := onlyAtlas && willServe && len(index.serving) == 0
		if index.queryable && (mayServe || index.everyHost(s.isServedBy)) {
			return index, nil
		}
		if willServe && (onlyAtlas || !index.queryable) {
			unready = index
		}
	}
	return nil, unready
}

func (s *keywordSearch) isServedBy(mappings textMappings) bool {
	if s.query.Prefix {
		_, completes := mappings.mapped(s.stored(s.query.Fields)[0], "autocomplete")
		return completes
	}
	for _, column := range s.stored(s.indexed) {
		if !mappings.hasWords(column) {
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
	if search.Prefix {
		return s.completeOnAtlas(ctx, index, search, n)
	}
	search.Alternates = index.alternates(search.Paths, search.Text)
	return s.searchAtlas(ctx, search, n)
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
