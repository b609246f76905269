package retrieval_test

import (
	"context"
	"fmt"
	"log"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval/embedders"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func ExampleRetriever_Retrieve() {
	embedder, err := embedders.OpenAI(embedders.Config{
		URL:        "http://127.0.0.1:11434/v1",
		Model:      "nomic-embed-text",
		Dimensions: 768,
	})
	if err != nil {
		log.Fatal(err)
	}
	retriever, err := retrieval.New(retrieval.Config{
		MongoURI:  "mongodb://127.0.0.1/helpdesk",
		Embedders: map[string]retrieval.Embedder{"local": embedder},
		Policy: &security.Policy{Classes: map[string]security.ClassPolicy{"Article": {
			TenantScope: "org",
			Embeds:      []security.Embed{{Fields: []string{"body"}, Into: "embedding", Embedder: "local"}},
			Searchable:  &security.Searchable{},
		}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer retriever.Close()

	ctx, meter := retrieval.Measure(context.Background())
	user := security.Principal{UserID: "u1", Tenancy: []security.Tenancy{{Tenants: []string{"acme"}}}}
	access, err := retriever.Access(ctx, user)
	if err != nil {
		log.Print(err)
		return
	}
	found, err := retriever.Retrieve(ctx, access, retrieval.Query{Class: "Article", Text: "I cannot sign in"})
	if err != nil {
		log.Print(err)
		return
	}
	for _, document := range found.Documents {
		fmt.Println(document.ObjectID, document.Score, document.Chunks[0])
	}
	fmt.Println(meter.Usage().Tokens, "tokens")
}

func ExampleSentenceChunker() {
	var chunker retrieval.SentenceChunker
	for chunk := range chunker.Chunks("It rained. We stayed in. The end.", retrieval.Window{Size: 25}) {
		fmt.Println(chunk)
	}
	// Output:
	// It rained. We stayed in.
	// The end.
}
