package search

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/index"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultKeywordRows = 10
	maxKeywordLength   = 1000
	// maxPrefixes bounds the scans of the vocabulary.
	maxPrefixes = 16
)

// KeywordQuery is one search by words. The KeywordQuery of package retrieval has the same fields,
// and describes them.
type KeywordQuery struct {
	Text          string
	Fields        []string
	Prefix, Fuzzy bool
	Match         json.RawMessage
	K             int
	Highlight     string
	RoundScores   bool
}

// KeywordResult is what a search by words found.
type KeywordResult struct {
	// Fields are those that were searched, as the schema spells them.
	Fields []string
	// Rows are best first.
	Rows []KeywordRow
	// Incomplete is a notice for the caller, or empty.
	Incomplete string
}

// KeywordRow is a row that a search by words found.
type KeywordRow struct {
	// Source is the row as the caller may see it.
	Source      json.RawMessage
	Score       float64
	Highlights  []Highlight
	Completions []string
}

// keywordSearch is a KeywordQuery whose fields policy has approved and resolved.
type keywordSearch struct {
	engine *Engine
	query  KeywordQuery
	class  *keywordClass
	rows   mongodb.Matching
	// indexed are all the class's searched columns, whether or not the caller sees them.
	indexed []string

	// given, unless nil, holds the rows that Parse Server gives. One counts only with the required
	// columns as they are stored.
	given    *given
	required []string

	onAtlas bool
	// selection is kept between the tries of a search on the embedded index.
	selection index.Selection
	// notIndexed is a notice that the index lacks rows of the caller's, or empty.
	notIndexed string
	// sources, unless nil, collects the rows that have been read, as the caller may see them.
	sources map[string]json.RawMessage
}

// SearchKeywords returns the rows of a Find View that best match some words. The View must come
// from the Engine's Policy.
func (e *Engine) SearchKeywords(ctx context.Context, view *security.View, query KeywordQuery) (*KeywordResult, error) {
	s, err := e.approveKeywords(ctx, view, query)
	if err != nil {
		return nil, err
	}
	s.sources = map[string]json.RawMessage{}
	ranked, err := s.rank(ctx, Clamp(query.K, defaultKeywordRows, maxK))
	if err != nil {
		return nil, err
	}
	rows, err := s.fetch(ctx, ranked.hits)
	if err != nil {
		return nil, err
	}
	return &KeywordResult{Fields: s.query.Fields, Rows: rows, Incomplete: ranked.incomplete}, nil
}

// KeywordFilter returns a filter that, under the same View, selects every row that has some of a
// text's words. Only SearchKeywords tells whether the index lacks some.
func (e *Engine) KeywordFilter(ctx context.Context, view *security.View, text string) (security.Filter, error) {
	s, err := e.approveKeywords(ctx, view, KeywordQuery{Text: text})
	if err != nil {
		return nil, err
	}
	if s.given != nil {
		hits, isAll, err := s.givenMatches(ctx)
		if err == nil && !isAll {
			return nil, fault.Errorf(fault.InvalidArgument, "Parse Server decides what you see of class %s, and "+
				"more than %d rows would have to be put to it. Use rarer words, or none.", view.Class(), s.given.limit)
		}
		return security.IDs(idsIn(hits)...), err
	}
	hits, err := s.candidates(ctx, maxMatches+1)
	if len(hits) > maxMatches {
		return nil, fault.Errorf(fault.InvalidArgument,
			"The query matches more than %d rows, which is too many to count. Use rarer words, or none.", maxMatches)
	}
	return security.IDs(idsIn(hits)...), err
}

func (e *Engine) approveKeywords(ctx context.Context, view *security.View, query KeywordQuery) (*keywordSearch, error) {
	if view.Operation() != security.Find {
		return nil, errors.New("keyword search takes a Find View")
	}
	var class *keywordClass
	if view.Policy().TextSearch != nil {
		class = settingsOf(e.keywords, view)
	}
	s, err := e.newKeywordSearch(class, mongodb.Matching{View: view}, query)
	if err != nil {
		return nil, err
	}
	if err := checkQueryText(query.Text, maxKeywordLength); err != nil {
		return nil, err
	}
	if query.Prefix && (len(s.query.Fields) != 1 || prefixesIn(query.Text) > maxPrefixes) {
		return nil, fault.Errorf(fault.InvalidArgument,
			"Completion takes one field, and a query of at most %d words.", maxPrefixes)
	}
	s.given, err = e.openGiven(ctx, view, append([]string{s.query.Highlight}, s.query.Fields...))
	if err != nil {
		return nil, err
	}
	s.rows.Unconfirmed = s.given != nil
	if query.Match != nil {
		// A mistake must show even if no row has the words.
		if _, err := s.compile(ctx, nil); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// prefixesIn counts the words of a text that completion scans the vocabulary for.
func prefixesIn(text string) int {
	count := 0
	for _, group := range words.Typed(text) {
		if len(group.Words) == 0 {
			count++
		}
		// A sign such as ㊀ folds to a gram, and yet joins other words into a group.
		for _, word := range group.Words {
			if !words.IsGram(word.Term) || word.Parts != nil {
				count++
			}
		}
	}
	return count
}

// newKeywordSearch refuses a nil class, which is one without text_search.
func (e *Engine) newKeywordSearch(
	class *keywordClass, rows mongodb.Matching, query KeywordQuery,
) (*keywordSearch, error) {
	var settings *security.TextSearch
	if class != nil {
		settings = &class.TextSearch
	}
	indexed, usable, err := rows.View.KeywordFields(settings)
	if err != nil {
		return nil, err
	}
	query.Fields, err = resolveKeywordFields(rows.View, query.Fields, usable)
	if err != nil {
		return nil, err
	}
	if query.Highlight != "" {
		query.Highlight, err = rows.View.KeywordField(query.Highlight, usable)
		if err != nil {
			return nil, err
		}
	}
	return &keywordSearch{engine: e, query: query, class: class, rows: rows, indexed: indexed}, nil
}

// resolveKeywordFields returns the usable fields that the caller named or, if they named none, all.
func resolveKeywordFields(view *security.View, named, usable []string) ([]string, error) {
	if len(named) == 0 {
		return usable, nil
	}
	var fields []string
	for _, name := range named {
		field, err := view.KeywordField(name, usable)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(fields, field) {
			fields = append(fields, field)
		}
	}
	return fields, nil
}

// fetch keeps the order of the hits, and leaves out those that are no longer within reach.
func (s *keywordSearch) fetch(ctx context.Context, hits []hit) ([]KeywordRow, error) {
	if err := s.read(ctx, idsIn(hits)); err != nil {
		return nil, err
	}
	var sought []words.Sought
	if s.query.Highlight != "" {
		sought = s.class.language.Query(s.query.Text).Words()
	}
	var typed *words.Completer
	if s.query.Prefix {
		typed = words.Typed(s.query.Text).Completer(s.query.Fuzzy)
	}
	var rows []KeywordRow
	for _, h := range hits {
		if s.sources[h.id] == nil {
			continue
		}
		row, err := s.row(ctx, h, sought, typed)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// read adds rows to the search's sources.
func (s *keywordSearch) read(ctx context.Context, ids []string) error {
	unread := slices.DeleteFunc(ids, func(id string) bool { return s.sources[id] != nil })
	if s.given != nil {
		return s.given.shaped(ctx, unread, nil, s.sources)
	}
	return s.engine.readShaped(ctx, s.rows, unread, s.sources)
}

// row takes its highlights and completions from what the caller sees, so they can show no more.
func (s *keywordSearch) row(
	ctx context.Context, h hit, sought []words.Sought, typed *words.Completer,
) (row KeywordRow, err error) {
	shaped := s.sources[h.id]
	query := &s.query
	scale := 1e4
	if s.onAtlas && s.given == nil && query.RoundScores {
		scale = 10
	}
	row = KeywordRow{Source: shaped, Score: max(math.Round(h.score*scale), 1) / scale}
	if query.Highlight != "" && (s.given == nil || s.given.has(h.id, query.Highlight)) {
		texts := textsOf(shaped, query.Highlight)
		row.Highlights, err = highlights(ctx, query.Highlight, texts, s.class.language, sought)
	}
	if err == nil && query.Prefix {
		row.Completions, err = completions(ctx, textsOf(shaped, query.Fields[0]), typed)
	}
	return row, err
}
