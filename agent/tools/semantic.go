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
	Description: "Find rows by meaning; returns text chunks, best first.",
	Category:    categoryCustom,
	Timeout:     30 * time.Second,
	Needs:       agent.NeedsSearch,
	Args: []agent.Arg{
		{Name: "class_name", Required: true, Aliases: []string{"klass", "class"}},
		{Name: "query", Required: true},
		{Name: "k", Type: agent.Integer, Description: "Rows: 5, max 20"},
		{Name: "filter", Type: agent.Object, Description: "A where"},
		{Name: "vector_filter", Type: agent.Object},
		{Name: "text_field", Description: "Field to chunk"},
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
	overlap := valueOr(args.ChunkOverlap, min(size, defaultChunkSize)*defaultChunkOverlap/defaultChunkSize)
	query := retrieval.Query{
		Class: args.ClassName, Text: args.Query, K: min(args.K, maxDocuments),
		Filters:   []json.RawMessage{args.VectorFilter, args.Filter},
		TextField: args.TextField, Window: &retrieval.Window{Size: size, Overlap: overlap, Words: args.ChunkBy == "tokens"},
	}
	if args.MaxChunks != nil {
		query.MaxChunks = max(*args.MaxChunks, 1)
	}
	found, err := call.Retrieve(ctx, query)
	if err != nil {
		return nil, err
	}
	tokens := valueOr(args.MaxTotalTokens, defaultSearchTokens)
	if tokens <= 0 {
		tokens = math.MaxInt
	}
	return withinBudget(call, found, tokens), nil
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
	return &searchDescription{view.Named(embed.Fields), view.Named(view.FilterFields())}
}

func valueOr(given *int, fallback int) int {
	if given == nil {
		return fallback
	}
	return *given
}

// withinBudget ends the list at the first chunk that would overrun the caller's tokens, which count
// content only, or the server's bytes, which count everything. It always keeps the first.
func withinBudget(call *agent.Call, found *retrieval.Result, tokens int) *semanticResult {
	bytes := call.ResultBudget()
	result := &semanticResult{Chunks: []chunk{}, Documents: map[string]json.RawMessage{}, Incomplete: found.Incomplete, NotReranked: found.NotReranked}
	sourceBytes := bytes / 2
	for _, document := range found.Documents {
		source, dropped := dropHeaviest(document.Source, sourceBytes)
		id := document.ObjectID
		provenance := call.Source(found.Class, id)
		bytes -= len(source)
		for i, content := range document.Chunks {
			tokens -= (utf8.RuneCountInString(content) + 3) / 4
			bytes -= len(content) + chunkBytes + len(found.Class) + 2*len(id) + len(provenance)
			if (tokens < 0 || bytes < 0) && len(result.Chunks) > 0 {
				result.BudgetDropped++
				continue
			}
			metadata := chunkMetadata{i, len(document.Chunks), document.Truncated, id, found.Class}
			result.Chunks = append(result.Chunks, chunk{id + "#" + strconv.Itoa(i), document.Score, content, metadata, provenance})
			if i == 0 {
				result.Documents[id], result.DroppedFields = source, append(result.DroppedFields, dropped...)
			}
		}
	}
	slices.Sort(result.DroppedFields)
	result.DroppedFields = slices.Compact(result.DroppedFields)
	result.Count, result.BudgetTruncated = len(result.Chunks), result.BudgetDropped > 0
	return result
}
