package index

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/words"
)

// Scratch is a keyword index of the rows that one search adds to it. It follows no class, and its
// maker bounds its size.
type Scratch struct{ *Keywords }

// NewScratch returns an empty index of some stored columns.
func NewScratch(columns []string, language words.Language) Scratch {
	return Scratch{newKeywords(Source{MaxRows: MaxKeywordRows}, columns, language)}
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
