package index

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// Scratch is a keyword index of the rows that one search adds to it. It follows no class, and has
// the bounds of one that does.
type Scratch struct{ *Keywords }

// NewScratch returns an empty index of some stored columns.
func NewScratch(source Source, columns []string, language words.Language) Scratch {
	k := newKeywords(source, columns, language)
	// Its maker bounds the number of rows.
	k.limits.rows = MaxKeywordRows
	return Scratch{k}
}

// Add indexes those columns of a stored row that count, which it names by their position.
func (s Scratch) Add(id string, stored bson.Raw, counts func(column int) bool) {
	kept := bson.D{}
	for i, f := range s.fields {
		if value := stored.Lookup(f.column); !value.IsZero() && counts(i) {
			kept = append(kept, bson.E{Key: f.column, Value: value})
		}
	}
	row, _ := bson.Marshal(kept)             // stored values always encode
	_ = s.Put(context.Background(), id, row) // it waits for nothing, and cannot fail
}
