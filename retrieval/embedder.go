package retrieval

import (
	"context"
	"fmt"
)

// Embedder turns texts into vectors. It must be safe for concurrent use.
type Embedder interface {
	// Model describes the vectors. It never changes.
	Model() Model

	// Embed returns one vector for each text, in order. No text is empty. The caller must not
	// change the vectors, which may be shared. An error must not repeat a text or a credential.
	// What a call costs is reported with [Record].
	Embed(ctx context.Context, purpose Purpose, texts []string) ([][]float32, error)
}

// Purpose says which side of a search a text is on. Many models embed the two differently.
type Purpose string

// The purposes.
const (
	ForQuery    Purpose = "query"
	ForDocument Purpose = "document"
)

// Model identifies a space of vectors. Only vectors of equal Models can be compared.
type Model struct {
	// Provider is such as "openai".
	Provider string
	// Name is the provider's name for the model.
	Name string
	// Dimensions is the width of every vector.
	Dimensions int
}

// String is such as "openai text-embedding-3-small (1536 dimensions)".
func (m Model) String() string {
	return fmt.Sprintf("%s %s (%d dimensions)", m.Provider, m.Name, m.Dimensions)
}
