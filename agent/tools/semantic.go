package tools

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tokens"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	maxDocuments        = 20
	defaultChunkSize    = 800
	defaultChunkOverlap = 100
	defaultSearchTokens = 20_000
	// chunkBytes is the room that a chunk takes beside its content, its class and its id.
	chunkBytes = 160
)

var semanticSearch = &agent.Tool{
	Name:        "semantic_search",
	Description: "Find rows by meaning, as text chunks, best first.",
	Category:    categoryCustom,
	Timeout:     30 * time.Second,
	Needs:       agent.NeedsSearch,
	Args: []agent.Arg{
		{Name: "class_name", Required: true, Aliases: []string{"klass", "class"}},
		{Name: "query", Required: true},
		{Name: "k", Type: agent.Integer, Description: "Rows: 5, max 20"},
		{Name: "filter", Type: agent.Object, Description: "A where"},
		{Name: "vector_filter", Type: agent.Object},
		{Name: "text_field"},
		{Name: "chunk_size", Type: agent.Integer, Aliases: []string{"size"}},
		{Name: "chunk_overlap", Type: agent.Integer, Aliases: []string{"overlap"}},
		{Name: "chunk_by", Enum: []string{"chars", "tokens"}, Aliases: []string{"by"}},
		{Name: "max_chunks_per_document", Type: agent.Integer},
		{Name: "max_total_tokens", Type: agent.Integer},
	},
	Run: agent.Handle(runSemanticSearch),
}

type semanticArgs struct {
	ClassName      string          `json:"class_name"`
	Query          string          `json:"query"`
	K              int             `json:"k"`
	Filter         json.RawMessage `json:"filter"`
	VectorFilter   json.RawMessage `json:"vector_filter"`
	TextField      string          `json:"text_field"`
	ChunkSize      *int            `json:"chunk_size"`
	ChunkOverlap   *int            `json:"chunk_overlap"`
	ChunkBy        string          `json:"chunk_by"`
	MaxChunks      *int            `json:"max_chunks_per_document"`
	MaxTotalTokens *int            `json:"max_total_tokens"`
}

type semanticResult struct {
	Chunks          []chunk                    `json:"chunks"`
	Documents       map[string]json.RawMessage `json:"documents"`
	Count           int                        `json:"count"`
	BudgetTruncated bool                       `json:"budget_truncated,omitempty"`
	BudgetDropped   int                        `json:"budget_dropped,omitempty"`
	DroppedFields   []string                   `json:"dropped_fields,omitempty"`
	Incomplete      string                     `json:"incomplete,omitempty"`
	NotReranked     string                     `json:"not_reranked,omitempty"`
	Hint            string                     `json:"hint,omitempty"`
}

type chunk struct {
	ID       string          `json:"id"`
	Score    float64         `json:"score"`
	Content  string          `json:"content"`
	Metadata chunkMetadata   `json:"metadata"`
	Source   json.RawMessage `json:"_source,omitempty"`
}

type chunkMetadata struct {
	Index     int    `json:"chunk_index"`
	Count     int    `json:"chunk_count"`
	Truncated bool   `json:"chunks_truncated"`
	ObjectID  string `json:"object_id"`
	Class     string `json:"class"`
}

func runSemanticSearch(ctx context.Context, call *agent.Call, args semanticArgs) (*semanticResult, error) {
	size := valueOr(args.ChunkSize, defaultChunkSize)
	// The default overlap shrinks with a smaller chunk.
	defaultOverlap := min(size, defaultChunkSize) * defaultChunkOverlap / defaultChunkSize
	overlap := valueOr(args.ChunkOverlap, defaultOverlap)
	query := retrieval.Query{
		Class:     args.ClassName,
		Text:      args.Query,
		K:         min(args.K, maxDocuments),
		Filters:   []json.RawMessage{args.VectorFilter, args.Filter},
		TextField: args.TextField,
		Window:    &retrieval.Window{Size: size, Overlap: overlap, Words: args.ChunkBy == "tokens"},
	}
	if args.MaxChunks != nil {
		query.MaxChunks = max(*args.MaxChunks, 1)
	}
	found, err := call.Retrieve(ctx, query)
	if err != nil {
		return nil, err
	}
	maxTokens := valueOr(args.MaxTotalTokens, defaultSearchTokens)
	if maxTokens <= 0 {
		maxTokens = math.MaxInt
	}
	result := withinBudget(call, found, maxTokens)
	if result.Count == 0 {
		view, err := target{ClassName: args.ClassName}.view(ctx, call, security.Find)
		if err == nil {
			result.Hint = emptyResultHint(ctx, call, view, query.Filters...)
		}
	}
	result.Hint = withNullHint(ctx, call, result.Hint, query.Filters...)
	return result, nil
}

// searchDescription is what get_schema says of a class that the caller can search.
type searchDescription struct {
	TextFields   []string `json:"text_fields"`
	FilterFields []string `json:"filter_fields,omitempty"`
}

func describeSearch(view *security.View) *searchDescription {
	embed, searchable := view.Policy().SearchedEmbed()
	if !searchable || view.CheckSearchable() != nil {
		return nil
	}
	return &searchDescription{TextFields: view.Named(embed.Fields), FilterFields: view.Named(view.FilterFields())}
}

// withinBudget ends the list at the first chunk that would overrun the caller's tokens, which count
// content only, or the server's bytes, which count everything. It always keeps the first.
func withinBudget(call *agent.Call, found *retrieval.Result, maxTokens int) *semanticResult {
	result := &semanticResult{
		Chunks:      []chunk{},
		Documents:   map[string]json.RawMessage{},
		Incomplete:  found.Incomplete,
		NotReranked: found.NotReranked,
	}
	tokensLeft := maxTokens
	bytesLeft := call.ResultBudget()
	maxRowBytes := call.ResultBudget() / 2
	for _, document := range found.Documents {
		id := document.ObjectID
		provenance := call.Source(found.Class, id)
		row, dropped := dropHeaviest(document.Source, maxRowBytes)
		bytesLeft -= len(row)
		besideContent := chunkBytes + len(found.Class) + 2*len(id) + len(provenance)
		for i, content := range document.Chunks {
			tokensLeft -= tokens.In(utf8.RuneCountInString(content))
			bytesLeft -= compactjson.EscapedLength(content) + besideContent
			if (tokensLeft < 0 || bytesLeft < 0) && len(result.Chunks) > 0 {
				result.BudgetDropped++
				continue
			}
			result.Chunks = append(result.Chunks, chunk{
				ID:      id + "#" + strconv.Itoa(i),
				Score:   document.Score,
				Content: content,
				Metadata: chunkMetadata{
					Index:     i,
					Count:     len(document.Chunks),
					Truncated: document.Truncated,
					ObjectID:  id,
					Class:     found.Class,
				},
				Source: provenance,
			})
			if i == 0 {
				result.Documents[id] = row
				result.DroppedFields = append(result.DroppedFields, dropped...)
			}
		}
	}
	slices.Sort(result.DroppedFields)
	result.DroppedFields = slices.Compact(result.DroppedFields)
	result.Count = len(result.Chunks)
	result.BudgetTruncated = result.BudgetDropped > 0
	return result
}
