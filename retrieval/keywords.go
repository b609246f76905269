package retrieval

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultKeywordRows = 10
	maxKeywordLength   = 1000
	// maxPrefixes bounds the scans of the vocabulary.
	maxPrefixes = 16
)

// KeywordQuery is one search by words. Only Text is required.
type KeywordQuery struct {
	// Text has at most 1,000 characters, and no syntax. A row matches if any of its words does.
	Text string
	// Fields narrows the search. Default: those of the class's text_search that the View shows on every row.
	Fields []string
	// Prefix matches the starts of words, in exactly one field. Fuzzy then allows one edit.
	Prefix, Fuzzy bool
	// Match is a filter, as a pipeline's $match takes it.
	Match json.RawMessage
	// K is how many rows to find. Default: 10. At most 100.
	K int
	// Highlight, if set, names the field whose matching passages are marked.
	Highlight string
	// RoundScores keeps one decimal of Atlas's scores, whose statistics include rows outside the View.
	RoundScores bool
}

// KeywordResult is what a search by words found.
type KeywordResult struct {
	// Fields are those that were searched, as the schema spells them.
	Fields []string
	// Rows are best first.
	Rows []KeywordRow
	// Incomplete, unless empty, says why rows that match may be missing.
	Incomplete string
}

// KeywordRow is a row that a search by words found.
type KeywordRow struct {
	// Source is the row as the caller may see it.
	Source json.RawMessage
	// Score is positive, and has no upper bound.
	Score      float64
	Highlights []Highlight
	// Completions are the field's values that a Prefix query matched.
	Completions []string
}

// SearchKeywords returns the rows of a Find View that best match some words. The View must come
// from the Retriever's Policy. The message of a [*security.Error] is fit for the caller.
func (r *Retriever) SearchKeywords(ctx context.Context, view *security.View, query KeywordQuery) (*KeywordResult, error) {
	s, err := r.approveKeywords(ctx, view, query)
	if err != nil {
		return nil, err
	}
	s.sources = map[string]json.RawMessage{}
	ranked, err := s.rank(ctx, clamp(query.K, defaultKeywordRows, maxK))
	if err != nil {
		return nil, err
	}
	rows, err := s.fetch(ctx, ranked.hits)
	return &KeywordResult{s.Fields, rows, ranked.incomplete}, err
}

// KeywordFilter returns a filter that, under the same View, selects every row that has some of a
// text's words. It refuses a text that matches more than 250,000.
func (r *Retriever) KeywordFilter(ctx context.Context, view *security.View, text string) (security.Filter, error) {
	s, err := r.approveKeywords(ctx, view, KeywordQuery{Text: text})
	if err != nil {
		return nil, err
	}
	hits, err := s.candidates(ctx, maxMatches+1)
	if len(hits) > maxMatches {
		return nil, security.Errorf(security.InvalidArgument, "The query matches more than %d rows, which is too many to count. Use rarer words, or none.", maxMatches)
	}
	return security.IDs(idsIn(hits)...), err
}

func (r *Retriever) approveKeywords(ctx context.Context, view *security.View, q KeywordQuery) (*keywordSearch, error) {
	if view.Operation() != security.Find {
		return nil, errors.New("keyword search takes a Find View")
	}
	s, err := r.newKeywordSearch(classOf(r.keywords, view), mongodb.Matching{View: view}, q)
	switch {
	case err != nil:
		return nil, err
	case strings.TrimSpace(q.Text) == "" || utf8.RuneCountInString(q.Text) > maxKeywordLength:
		return nil, security.Errorf(security.InvalidArgument, "The query must be a text of 1 to %d characters.", maxKeywordLength)
	case q.Prefix && (len(s.Fields) != 1 || len(words.Distinct(q.Text)) > maxPrefixes):
		return nil, security.Errorf(security.InvalidArgument, "Completion takes one field, and a query of at most %d words.", maxPrefixes)
	case q.Match != nil:
		// A mistake must show even if no row has the words.
		_, err = s.compile(ctx, nil)
	}
	return s, err
}

// fetch keeps the order of the hits, and leaves out those that are no longer within reach.
func (s *keywordSearch) fetch(ctx context.Context, hits []hit) (rows []KeywordRow, err error) {
	if err := s.read(ctx, slices.DeleteFunc(idsIn(hits), func(id string) bool { return s.sources[id] != nil })); err != nil {
		return nil, err
	}
	for _, h := range hits {
		if source := s.sources[h.id]; source != nil {
			rows = append(rows, s.row(source, h.score))
		}
	}
	return rows, nil
}

// read adds rows to sources under the View, which checks the tenant on each once more.
func (s *keywordSearch) read(ctx context.Context, ids []string) error {
	selection, err := s.rows.View.Select(nil, nil)
	if err != nil || len(ids) == 0 {
		return err
	}
	return s.mongo.Documents(ctx, s.rows.Among(ids), func(id string, stored security.Row) {
		if shaped, admitted := selection.Shape(stored); admitted {
			s.sources[id] = shaped
		}
	})
}

// row takes its highlights and completions from what the caller sees, so they can show no more.
func (s *keywordSearch) row(shaped json.RawMessage, score float64) KeywordRow {
	scale := 1e4
	if s.onAtlas && s.RoundScores {
		scale = 10
	}
	row := KeywordRow{Source: shaped, Score: max(math.Round(score*scale), 1) / scale}
	if s.Highlight != "" {
		row.Highlights = highlights(s.Highlight, textsOf(shaped, s.Highlight), s.class.language, s.Text)
	}
	if s.Prefix {
		row.Completions = completions(textsOf(shaped, s.Fields[0]), words.Prefixes(s.Text, s.Fuzzy))
	}
	return row
}

func idsIn(hits []hit) []string {
	ids := make([]string, len(hits))
	for i, h := range hits {
		ids[i] = h.id
	}
	return ids
}
