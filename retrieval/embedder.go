package retrieval

import (
	"context"
	"fmt"
	"math"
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

// Check reports why vectors are not what an [Embedder] of this Model should return for so many texts.
func (m Model) Check(vectors [][]float32, texts int) error {
	if len(vectors) != texts {
		return fmt.Errorf("%d vectors came back for %d texts", len(vectors), texts)
	}
	for _, vector := range vectors {
		if len(vector) != m.Dimensions {
			return fmt.Errorf("a vector of %s has %d dimensions, but the embedder declares %d: correct dimensions",
				m.Name, len(vector), m.Dimensions)
		}
		var squares float64
		for _, x := range vector {
			squares += float64(x) * float64(x)
		}
		if squares == 0 || math.IsNaN(squares) || math.IsInf(squares, 0) {
			return fmt.Errorf("a vector of %s is all zeros, or holds something that is not a finite number", m.Name)
		}
	}
	return nil
}
