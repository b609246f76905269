package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// hitsPerRanking is how many rows each class gives by words, and again by meaning.
	hitsPerRanking = 10
	maxHits        = 20
	maxTitleBytes  = 160
	// idSeparator joins a class and an object id. No class name can hold it.
	idSeparator = "$"
)

// titleFields are the columns that name a row, best first.
var titleFields = []string{"title", "name", "subject", "displayName", "headline"}

// ForLinks returns search and fetch, in the form that ChatGPT asks for, if a class that can be searched
// has a link. They are not among [Builtin], so that their names stay free for any other app.
func ForLinks(policy *security.Policy) []*agent.Tool {
	var classes linkedClasses
	for _, name := range slices.Sorted(maps.Keys(policy.Classes)) {
		class := policy.Classes[name]
		if class.Link != "" && (class.Searchable != nil || class.TextSearch != nil) {
			classes = append(classes, name)
		}
	}
	if classes == nil {
		return nil
	}
	return []*agent.Tool{classes.searchTool(), classes.fetchTool()}
}

// linkedClasses are those that search and fetch reach, as the policy spells them.
type linkedClasses []string

func (classes linkedClasses) searchTool() *agent.Tool {
	return &agent.Tool{
		Name:        "search",
		Description: "Search the app's documents. fetch reads one.",
		Category:    categoryQuery,
		Timeout:     45 * time.Second,
		Args:        []agent.Arg{queryArg},
		OutputSchema: json.RawMessage(`{"type":"object","properties":{"results":{"type":"array","items":` +
			`{"type":"object","properties":{"id":{"type":"string"},"title":{"type":"string"},` +
			`"url":{"type":"string"}},"required":["id","title","url"]}}},"required":["results"]}`),
		Run: agent.Handle(classes.search),
	}
}

// views returns those through which the caller can find rows. A class that is closed to them has no
// rows to miss, but one that a fault has closed is an error.
func (classes linkedClasses) views(ctx context.Context, call *agent.Call) ([]*security.View, error) {
	access, err := call.Access(ctx)
	if err != nil {
		return nil, err
	}
	var views []*security.View
	for _, class := range classes {
		view, err := access.View(class, security.Find)
		if err == nil {
			views = append(views, view)
		} else if security.AsError(err).Cause != nil {
			return nil, err
		}
	}
	if views == nil {
		return nil, security.Errorf(security.AccessDenied, "None of the app's documents are open to you.")
	}
	return views, nil
}

// citation is a row as a host cites it.
type citation struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// URL is empty where the row shows no value for a field of the link.
	URL    string          `json:"url"`
	Source json.RawMessage `json:"_source,omitempty"`
}

func cite(call *agent.Call, view *security.View, row json.RawMessage) citation {
	id := gjson.GetBytes(row, "objectId").Str
	return citation{
		ID:     view.Class() + idSeparator + id,
		Title:  cmp.Or(titleOf(view, row), view.Class()+" "+id),
		URL:    view.URL(row),
		Source: call.Source(view.Class(), id),
	}
}

func titleOf(view *security.View, row json.RawMessage) string {
	for _, field := range slices.Concat(titleFields, searchedFields(view)) {
		start := compactjson.Prefix(strings.TrimSpace(gjson.GetBytes(row, field).Str), maxTitleBytes)
		if start != "" {
			return strings.Join(strings.Fields(start), " ")
		}
	}
	return ""
}

// searchedFields returns the visible columns whose text ranks a row, in the operator's order.
func searchedFields(view *security.View) []string {
	var written []string
	if words := view.Policy().TextSearch; words != nil {
		written = words.Fields
	}
	embed, _ := view.Policy().SearchedEmbed()
	var fields []string
	for _, field := range view.Named(slices.Concat(written, embed.Fields)) {
		if !slices.Contains(fields, field) {
			fields = append(fields, field)
		}
	}
	return fields
}

type searchArgs struct {
	Query string `json:"query"`
}

type searchResult struct {
	Results []json.RawMessage `json:"results"`
	// Incomplete, unless empty, says why rows that match may be missing.
	Incomplete string `json:"incomplete,omitempty"`
}

func (classes linkedClasses) search(ctx context.Context, call *agent.Call, args searchArgs) (*searchResult, error) {
	views, err := classes.views(ctx, call)
	if err != nil {
		return nil, err
	}
	found := &fusion{call: call, query: args.Query}
	// Rows that have the words go first, and so win ties with rows that are only the nearest in meaning.
	for _, rank := range []func(context.Context, *security.View) error{found.byWords, found.byMeaning} {
		for _, view := range views {
			if err := found.noteRefusal(rank(ctx, view)); err != nil {
				return nil, err
			}
		}
	}
	if found.rankings == 0 {
		return nil, found.refusal
	}
	return found.result(), nil
}

// A fusion merges rankings by reciprocal rank, since the scores of two indexes cannot be compared.
type fusion struct {
	call  *agent.Call
	query string

	hits     []hit
	rankings int
	notices  []string
	refusal  error
}

type hit struct {
	citation
	score float64
}

func (f *fusion) byWords(ctx context.Context, view *security.View) error {
	if view.Policy().TextSearch == nil {
		return nil
	}
	found, err := f.call.SearchKeywords(ctx, view, retrieval.KeywordQuery{Text: f.query, K: hitsPerRanking})
	if err != nil {
		return err
	}
	for rank, row := range found.Rows {
		f.add(view, rank, row.Source)
	}
	f.rankings++
	f.note(found.Incomplete)
	return nil
}

func (f *fusion) byMeaning(ctx context.Context, view *security.View) error {
	if view.Policy().Searchable == nil {
		return nil
	}
	query := retrieval.Query{Class: view.Class(), Text: f.query, K: hitsPerRanking, WholeRows: true, MaxChunks: 1}
	found, err := f.call.Retrieve(ctx, query)
	if err != nil {
		return err
	}
	for rank, document := range found.Documents {
		f.add(view, rank, document.Source)
	}
	f.rankings++
	f.note(found.Incomplete)
	return nil
}

func (f *fusion) add(view *security.View, rank int, row json.RawMessage) {
	cited := cite(f.call, view, row)
	score := 1 / float64(rank+1)
	i := slices.IndexFunc(f.hits, func(other hit) bool { return other.ID == cited.ID })
	if i < 0 {
		f.hits = append(f.hits, hit{citation: cited, score: score})
		return
	}
	f.hits[i].score += score
}

func (f *fusion) note(notice string) {
	if notice != "" && !slices.Contains(f.notices, notice) {
		f.notices = append(f.notices, notice)
	}
}

// noteRefusal lets a search go on past a class that policy keeps this caller from ranking. It returns
// any other error.
func (f *fusion) noteRefusal(err error) error {
	if err == nil {
		return nil
	}
	refusal := security.AsError(err)
	if refusal.Code != security.AccessDenied || refusal.Cause != nil {
		return err
	}
	f.refusal = err
	f.note(refusal.Message)
	return nil
}

func (f *fusion) result() *searchResult {
	slices.SortStableFunc(f.hits, func(a, b hit) int { return cmp.Compare(b.score, a.score) })
	result := &searchResult{Results: []json.RawMessage{}, Incomplete: strings.Join(f.notices, " ")}
	room := newPage(f.call).budget - len(result.Incomplete)
	for _, best := range f.hits[:min(len(f.hits), maxHits)] {
		encoded, _ := compactjson.Marshal(best.citation) // It holds only strings and valid JSON.
		room -= len(encoded) + len(",")
		if room < 0 && len(result.Results) > 0 {
			break
		}
		result.Results = append(result.Results, encoded)
	}
	return result
}
