package retrieval

import "context"

// Reranker judges how well texts answer a query. It must be safe for concurrent use.
type Reranker interface {
	// Rerank scores the texts, in any order, and may leave out all but the best. There are 1 to
	// 400, and none is blank. An error must not repeat a text or a credential.
	Rerank(ctx context.Context, query string, texts []string) ([]Relevance, error)
}

// Relevance is a Reranker's judgement of one text.
type Relevance struct {
	// Index is the text's place in the list.
	Index int
	// Score lies in 0 to 1.
	Score float64
}
