package retrieval

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	defaultMaxChunks = 200
	maxMaxChunks     = 2000
)

var defaultWindow = Window{Size: 800, Overlap: 100}

// Query is one search. Only Class and Text are required.
type Query struct {
	Class string
	// Text has at most 8,000 characters.
	Text string
	// K is how many documents to find. Default: 5. At most 100.
	K int
	// Filters are wheres over the class's filter fields. Every one must hold.
	Filters []json.RawMessage

	// TextField is the source field that is cut into chunks. Default: the only one.
	TextField string
	// WholeRows takes the text from all the source fields, in place of TextField, and leaves no field
	// out of a Document's Source.
	WholeRows bool
	// Window sizes the chunks. Default: 800 characters, overlapping by 100.
	Window *Window
	// MaxChunks caps the chunks of one document. Default: 200. At most 2,000.
	MaxChunks int

	// RoundScores keeps one decimal, after ranking. Exact scores let a caller work out the vectors.
	RoundScores bool
	// BeforeEmbed, if set, is called once nothing else can refuse the search, and before the
	// embedder is paid. Its error ends the search.
	BeforeEmbed func(*security.View) error
}

// Result is what a search found.
type Result struct {
	// Class is spelled as in the schema.
	Class string
	// Documents are best first. One whose text is blank is left out.
	Documents []Document
	// Incomplete, unless empty, says why rows that match may be missing.
	Incomplete string
	// NotReranked, unless empty, says that the class's reranker failed.
	NotReranked string
}

// Document is a row that a search found.
type Document struct {
	ObjectID string
	// Score lies in 0 to 1.
	Score float64
	// Chunks are the passages of the text field, in order.
	Chunks []string
	// Truncated is set if there were more than MaxChunks.
	Truncated bool
	// Source is the row as the caller may see it, without the text field and the large fields.
	Source json.RawMessage
}

// Retrieve returns the rows nearest in meaning to a text, among those that an Access can find.
// The Access holds the caller's scope and tenants, and must come from the Retriever's Policy. The
// message of a [*security.Error] is fit for the caller.
func (r *Retriever) Retrieve(ctx context.Context, access *security.Access, query Query) (*Result, error) {
	approved, err := r.engine.Approve(access, search.Query{
		Class:       query.Class,
		Text:        query.Text,
		K:           query.K,
		Filters:     query.Filters,
		TextField:   query.TextField,
		WholeRows:   query.WholeRows,
		RoundScores: query.RoundScores,
		BeforeEmbed: query.BeforeEmbed,
	})
	if err != nil {
		return nil, err
	}
	window := defaultWindow
	if query.Window != nil {
		window = *query.Window
	}
	if err := window.validate(); err != nil {
		return nil, err
	}
	found, err := approved.Run(ctx)
	if err != nil {
		return nil, err
	}

	chunker := r.chunkers[approved.PolicyName()]
	if chunker == nil {
		chunker = FixedChunker{}
	}
	maxChunks := search.Clamp(query.MaxChunks, defaultMaxChunks, maxMaxChunks)
	result := &Result{Class: found.Class, Incomplete: found.Incomplete, NotReranked: found.NotReranked}
	for _, row := range found.Rows {
		document := Document{ObjectID: row.ID, Score: row.Score, Source: row.Source}
		document.Chunks, document.Truncated, err = firstChunks(ctx, chunker.Chunks(row.Text, window), maxChunks)
		if err != nil {
			return nil, err
		}
		result.Documents = append(result.Documents, document)
	}
	return result, nil
}

// firstChunks returns at most n chunks, and whether there were more. Each is counted, since with
// their overlap they can be thousands of times as long as their text.
func firstChunks(ctx context.Context, all iter.Seq[string], n int) (chunks []string, truncated bool, err error) {
	for chunk := range all {
		if len(chunks) == n {
			return chunks, true, nil
		}
		if err := load.Keep(ctx, load.Chunks, len(chunk)); err != nil {
			return nil, false, err
		}
		chunks = append(chunks, chunk)
	}
	return chunks, false, nil
}
