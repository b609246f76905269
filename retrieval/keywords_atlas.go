package retrieval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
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

func (t *textIndex) lacksWords(column string) bool {
	_, isString := t.mapped(column, "string")
	return !isString && (t.mappings.Get("dynamic").Type != gjson.True || t.mappings.Get("fields."+column).Exists())
}

func (t *textIndex) hasTokens(column string) bool {
	mapping, isToken := t.mapped(column, "token")
	return isToken && slices.Contains([]string{"", "none"}, mapping.Get("normalizer").Str)
}

func (r *Retriever) listTextIndexes(ctx context.Context, class string) (indexes []*textIndex, err error) {
	listed, err := r.mongo.SearchIndexes(ctx, class)
	for _, index := range listed {
		if mappings := gjson.Get(index.Definition.String(), "mappings"); mappings.Exists() {
			indexes = append(indexes, &textIndex{index.Name, index.Status, index.Queryable, mappings})
		}
	}
	if errors.Is(err, mongodb.ErrNoSearch) {
		return nil, nil
	}
	return indexes, err
}

// atlasTextIndex returns the Atlas index that serves the search, or nil if the embedded one does.
func (s *keywordSearch) atlasTextIndex(ctx context.Context) (*textIndex, error) {
	if s.class.Index == "embedded" {
		return nil, nil
	}
	class := s.rows.View.Class()
	listed, err := s.textIndexes.Get(ctx, class, func(ctx context.Context) ([]*textIndex, error) { return s.listTextIndexes(ctx, class) })
	if err != nil {
		return nil, err
	}
	var unready *textIndex
	for _, candidate := range listed {
		switch {
		case s.class.IndexName != "" && candidate.name != s.class.IndexName, !s.isServedBy(candidate):
		case candidate.queryable:
			return candidate, nil
		default:
			unready = candidate
		}
	}
	if unready == nil && s.class.Index != "atlas" {
		return nil, nil
	}
	// The operator may be mending it.
	s.textIndexes.Forget(class)
	switch {
	case unready == nil:
		return nil, s.missingIndex()
	case unready.status == "PENDING" || unready.status == "BUILDING":
		return nil, searchUnavailable(class, "its Atlas Search index is still building. Try again shortly.", "")
	}
	return nil, searchUnavailable(class, "its Atlas Search index is in the state "+unready.status+". The operator can build it again, or set index embedded.", "")
}

func (s *keywordSearch) isServedBy(index *textIndex) bool {
	if s.Prefix {
		_, completes := index.mapped(s.stored(s.Fields)[0], "autocomplete")
		return completes
	}
	return !slices.ContainsFunc(s.stored(s.indexed), index.lacksWords)
}

func (s *keywordSearch) atlasCandidates(ctx context.Context, index *textIndex, n int) (hits []hit, err error) {
	s.onAtlas = true
	search := mongodb.TextSearch{Index: index.name, Text: s.Text, Paths: s.stored(s.Fields), Prefix: s.Prefix, Fuzzy: s.Fuzzy, Tokens: index.hasTokens}
	err = s.mongo.SearchText(ctx, s.rows, search, n, func(id string, score float64) { hits = append(hits, hit{id, score}) })
	return bestOf(hits, n), err // Atlas leaves the order of equal scores to chance
}

// missingIndex gives the definition to create, unless that names a column which the caller cannot see.
func (s *keywordSearch) missingIndex() error {
	type mapping struct {
		Type     string `json:"type"`
		Analyzer string `json:"analyzer,omitempty"`
	}
	view, analyzer := s.rows.View, "lucene."+string(s.class.language)
	if s.class.language == "none" || s.class.language == "tamil" {
		analyzer = ""
	}
	fields, columns := map[string][]mapping{"_rperm": {{Type: "token"}}}, s.indexed
	for _, column := range s.stored(s.indexed) {
		fields[column] = []mapping{{"string", analyzer}}
	}
	if searched := s.stored(s.Fields)[0]; s.Prefix {
		fields[searched] = append(fields[searched], mapping{Type: "autocomplete"})
	}
	if tenant, _ := view.TenantScope(); tenant.Name != "" {
		column := s.stored([]string{tenant.Name})[0]
		fields[column], columns = append(fields[column], mapping{Type: "token"}), append(slices.Clone(columns), tenant.Name)
	}
	encoded, _ := json.Marshal(fields) // strings always encode
	definition := `{"mappings":{"fields":` + string(encoded) + "}}"
	reason := fmt.Sprintf("it has index atlas, and MongoDB has no Atlas Search index that fits. The operator can set index auto, or create a search index on %s", s.mongo.Collection(view.Class()))
	if s.class.IndexName != "" {
		reason += " named " + s.class.IndexName
	}
	if len(view.Named(columns)) < len(columns) {
		return searchUnavailable(view.Class(), reason+" with the definition in the log.", " "+definition)
	}
	return searchUnavailable(view.Class(), reason+" with this definition: "+definition, "")
}
