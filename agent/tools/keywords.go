package tools

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxKeywordRows = 20
	fewerRowsHint  = "Use rarer words or a filter, to find fewer rows."
)

var queryArg = agent.Arg{Name: "query", Required: true}

var textSearch = &agent.Tool{
	Name:        "atlas_text_search",
	Title:       "Text search",
	Description: "Find rows with any of these words or codes, best first.",
	Category:    categoryQuery,
	Timeout:     30 * time.Second,
	Needs:       agent.NeedsTextSearch,
	Args: []agent.Arg{
		classArg,
		queryArg,
		{Name: "fields", Type: agent.Names},
		described(limitArg, "10, max 20"),
		{Name: "highlight_field"},
		{Name: "filter", Type: agent.Object, Description: "A $match"},
		canonicalArg,
	},
	Run: agent.Handle(runTextSearch),
}

var autocomplete = &agent.Tool{
	Name:        "atlas_autocomplete",
	Title:       "Autocomplete",
	Description: "Find a field's values by word prefix.",
	Category:    categoryQuery,
	Timeout:     15 * time.Second,
	Needs:       agent.NeedsTextSearch,
	Args: []agent.Arg{
		classArg,
		queryArg,
		{Name: "field", Required: true},
		limitArg,
		{Name: "fuzzy", Type: agent.Boolean},
		canonicalArg,
	},
	Run: agent.Handle(runAutocomplete),
}

// keywordArgs are those of every keyword tool.
type keywordArgs struct {
	target
	Query string `json:"query"`
	Limit int    `json:"limit"`
}

func (args keywordArgs) search(
	ctx context.Context, call *agent.Call, query retrieval.KeywordQuery,
) (*security.View, *retrieval.KeywordResult, error) {
	view, err := args.view(ctx, call, security.Find)
	if err != nil {
		return nil, nil, err
	}
	query.Text = args.Query
	query.K = min(args.Limit, maxKeywordRows)
	found, err := call.SearchKeywords(ctx, view, query)
	if err != nil {
		return nil, nil, err
	}
	for i, row := range found.Rows {
		found.Rows[i].Source = call.Cite(view.Class(), row.Source)
	}
	return view, found, nil
}

// keywordRows ends the result of every keyword tool.
type keywordRows struct {
	Count      int               `json:"count"`
	Incomplete string            `json:"incomplete,omitempty"`
	Truncation *truncation       `json:"_truncated,omitempty"`
	Results    []json.RawMessage `json:"results"`
}

func printRows(
	rows *page, found *retrieval.KeywordResult, format func(retrieval.KeywordRow) json.RawMessage,
) keywordRows {
	for _, row := range found.Rows {
		rows.add(format(row))
	}
	return keywordRows{
		Count:      len(rows.rows),
		Incomplete: found.Incomplete,
		Truncation: rows.truncation(fewerRowsHint),
		Results:    rows.rows,
	}
}

func asFound(row retrieval.KeywordRow) json.RawMessage { return row.Source }

type textSearchArgs struct {
	keywordArgs
	Fields         []string        `json:"fields"`
	HighlightField string          `json:"highlight_field"`
	Filter         json.RawMessage `json:"filter"`
}

type textSearchResult struct {
	ClassName string `json:"class_name"`
	Hint      string `json:"hint,omitempty"`
	keywordRows
}

func runTextSearch(ctx context.Context, call *agent.Call, args textSearchArgs) (*textSearchResult, error) {
	query := retrieval.KeywordQuery{Fields: args.Fields, Highlight: args.HighlightField, Match: args.Filter}
	view, found, err := args.search(ctx, call, query)
	if err != nil {
		return nil, err
	}
	format := func(row retrieval.KeywordRow) json.RawMessage { return withRelevance(view, row) }
	result := &textSearchResult{ClassName: view.Class(), keywordRows: printRows(newPage(call), found, format)}
	if result.Count == 0 {
		result.Hint = emptyResultHint(ctx, call, view, args.Filter)
	}
	result.Hint = withNullHint(ctx, call, result.Hint, args.Filter)
	return result, nil
}

// withRelevance puts a row's score and highlights after its columns.
func withRelevance(view *security.View, row retrieval.KeywordRow) json.RawMessage {
	var printed compactjson.Object
	for key, value := range gjson.ParseBytes(row.Source).ForEach {
		printed.Copy(key, value)
	}
	// Finite numbers and strings always encode.
	score, _ := json.Marshal(row.Score)
	printed.Add(nameBesideColumns(view, "score"), string(score))
	if row.Highlights != nil {
		highlights, _ := json.Marshal(row.Highlights)
		printed.Add(nameBesideColumns(view, "highlights"), string(highlights))
	}
	return printed.Finish()
}

// nameBesideColumns lets a column keep its own name, so that a game's score is never taken for relevance.
func nameBesideColumns(view *security.View, name string) string {
	if slices.ContainsFunc(view.Columns(), func(column security.Field) bool { return column.Name == name }) {
		return "_" + name
	}
	return name
}

type autocompleteArgs struct {
	keywordArgs
	Field string `json:"field"`
	Fuzzy bool   `json:"fuzzy"`
}

type autocompleteResult struct {
	ClassName   string   `json:"class_name"`
	Field       string   `json:"field"`
	Suggestions []string `json:"suggestions"`
	keywordRows
}

func runAutocomplete(ctx context.Context, call *agent.Call, args autocompleteArgs) (*autocompleteResult, error) {
	query := retrieval.KeywordQuery{Fields: []string{args.Field}, Prefix: true, Fuzzy: args.Fuzzy}
	view, found, err := args.search(ctx, call, query)
	if err != nil {
		return nil, err
	}
	// The suggestions repeat a part of the rows.
	rows := newPage(call)
	rows.budget /= 2
	result := &autocompleteResult{
		ClassName:   view.Class(),
		Field:       found.Fields[0],
		Suggestions: []string{},
		keywordRows: printRows(rows, found, asFound),
	}
	seen := map[string]bool{}
	for i, printed := range result.Results {
		for _, value := range found.Rows[i].Completions {
			if !seen[value] && gjson.GetBytes(printed, result.Field).Exists() {
				seen[value] = true
				result.Suggestions = append(result.Suggestions, value)
			}
		}
	}
	return result, nil
}

// describeTextSearch returns the fields whose words the caller can search, for get_schema.
func describeTextSearch(view *security.View) []string {
	if view.Policy().TextSearch == nil {
		return nil
	}
	_, usable, _ := view.KeywordFields(view.Policy().TextSearch) // none if the class cannot be searched
	return usable
}
