package retrieval

import (
	"context"
	"encoding/json"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search"
	"github.com/parse-mcp/caddy-parse-mcp/security"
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

// Highlight is a passage of a field that has words of the query.
type Highlight struct {
	Path string `json:"path"`
	// Texts are the passage, in order and unchanged.
	Texts []Span `json:"texts"`
}

// Span is a part of a passage.
type Span struct {
	Value string `json:"value"`
	// Type is "hit" for a word of the query, and otherwise "text".
	Type string `json:"type"`
}

// SearchKeywords returns the rows of a Find View that best match some words. The View must come
// from the Retriever's Policy. The message of a [*security.Error] is fit for the caller.
func (r *Retriever) SearchKeywords(
	ctx context.Context, view *security.View, query KeywordQuery,
) (*KeywordResult, error) {
	found, err := r.engine.SearchKeywords(ctx, view, search.KeywordQuery(query))
	if err != nil {
		return nil, err
	}
	result := &KeywordResult{Fields: found.Fields, Incomplete: found.Incomplete}
	for _, row := range found.Rows {
		result.Rows = append(result.Rows, KeywordRow{
			Source:      row.Source,
			Score:       row.Score,
			Highlights:  highlightsOf(row),
			Completions: row.Completions,
		})
	}
	return result, nil
}

func highlightsOf(row search.KeywordRow) []Highlight {
	var highlights []Highlight
	for _, found := range row.Highlights {
		highlight := Highlight{Path: found.Path}
		for _, span := range found.Texts {
			highlight.Texts = append(highlight.Texts, Span(span))
		}
		highlights = append(highlights, highlight)
	}
	return highlights
}

// KeywordFilter returns a filter that, under the same View, selects every row that has some of a
// text's words. It refuses a text that matches more than 250,000. If the embedded index had to leave
// out or cut some of the View's rows, it misses those, and [KeywordResult.Incomplete] says so.
func (r *Retriever) KeywordFilter(ctx context.Context, view *security.View, text string) (security.Filter, error) {
	return r.engine.KeywordFilter(ctx, view, text)
}
