package embedders

import (
	"cmp"
	"errors"
	"math"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

// A dialect is one provider's address, limits for a request, and wording.
type dialect struct {
	name, url, operation string
	maxTexts, maxTokens  int
	request              func(Config, retrieval.Purpose, []string) request
}

// OpenAI returns an embedder for OpenAI, or for a server that speaks its API, such as Ollama,
// llama.cpp or LM Studio. It dials nothing.
func OpenAI(config Config) (*Embedder, error) {
	return newEmbedder(dialect{
		name:      "openai",
		url:       "https://api.openai.com/v1",
		operation: "/embeddings",
		maxTexts:  2048,
		maxTokens: 300_000,
		request: func(c Config, _ retrieval.Purpose, texts []string) request {
			return request{Model: c.Model, Input: texts, Dimensions: c.shortenedTo()}
		},
	}, config)
}

// Voyage returns an embedder for Voyage AI. It dials nothing.
func Voyage(config Config) (*Embedder, error) {
	return newEmbedder(dialect{
		name:      "voyage",
		url:       "https://api.voyageai.com/v1",
		operation: "/embeddings",
		maxTexts:  1000,
		maxTokens: 120_000,
		request: func(c Config, purpose retrieval.Purpose, texts []string) request {
			return request{Model: c.Model, Input: texts, InputType: string(purpose), OutputDimension: c.shortenedTo()}
		},
	}, config)
}

// Cohere returns an embedder for Cohere. It dials nothing.
func Cohere(config Config) (*Embedder, error) {
	return newEmbedder(dialect{
		name:      "cohere",
		url:       "https://api.cohere.com/v2",
		operation: "/embed",
		maxTexts:  96,
		maxTokens: math.MaxInt,
		request: func(c Config, purpose retrieval.Purpose, texts []string) request {
			return request{
				Model:           c.Model,
				Texts:           texts,
				InputType:       "search_" + string(purpose),
				EmbeddingTypes:  []string{"float"},
				OutputDimension: c.shortenedTo(),
			}
		},
	}, config)
}

func (c Config) shortenedTo() int {
	if c.Shorten {
		return c.Dimensions
	}
	return 0
}

// request has the members of every dialect.
type request struct {
	Model           string   `json:"model"`
	Input           []string `json:"input,omitempty"`
	Texts           []string `json:"texts,omitempty"`
	InputType       string   `json:"input_type,omitempty"`
	EmbeddingTypes  []string `json:"embedding_types,omitempty"`
	Dimensions      int      `json:"dimensions,omitempty"`
	OutputDimension int      `json:"output_dimension,omitempty"`
}

// reply has Data and Usage from OpenAI and Voyage, or Embeddings and Meta from Cohere.
type reply struct {
	Data []struct {
		Index     int
		Embedding []number
	}
	Usage struct {
		TotalTokens float64 `json:"total_tokens"`
	}
	Embeddings struct{ Float [][]number }
	Meta       struct {
		BilledUnits struct {
			InputTokens float64 `json:"input_tokens"`
		} `json:"billed_units"`
	}
}

func (r *reply) tokens() int {
	billed := cmp.Or(r.Usage.TotalTokens, r.Meta.BilledUnits.InputTokens)
	return int(min(billed, math.MaxInt32))
}

func (r *reply) vectors() ([][]float32, error) {
	ordered := r.Embeddings.Float
	if r.Data != nil {
		ordered = make([][]number, len(r.Data))
	}
	for _, item := range r.Data {
		if item.Index < 0 || item.Index >= len(ordered) || ordered[item.Index] != nil {
			return nil, errors.New("the reply does not number its vectors as the texts were sent")
		}
		ordered[item.Index] = item.Embedding
	}
	vectors := make([][]float32, len(ordered))
	for i, numbers := range ordered {
		vectors[i] = make([]float32, len(numbers))
		for j, n := range numbers {
			vectors[i][j] = float32(n)
		}
	}
	return vectors, nil
}

// A number is NaN where the reply has anything else. Servers write NaN as null, which a plain
// float32 would take for 0.
type number float32

func (n *number) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 32)
	if err != nil {
		value = math.NaN()
	}
	*n = number(value)
	return nil
}
