package stack

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
)

// EmbedderURL is the url of an openai embedder that StartEmbedder serves on a port.
func EmbedderURL(port int) string { return "http://" + loopback(port) + "/v1" }

// StartEmbedder starts a small real embedding model behind OpenAI's API. It needs no key, reads
// about the first 500 characters of an English text, and gives 512 dimensions.
func StartEmbedder(ctx context.Context, port int) (*Process, error) {
	const folder = "dev/stack/embedder"
	root, err := Root()
	if err != nil {
		return nil, err
	}
	node, err := Node.Path(ctx)
	if err != nil {
		return nil, err
	}
	modules, err := NodeModules(ctx, folder)
	if err != nil {
		return nil, err
	}
	p, err := NewProcess("embedder")
	if err != nil {
		return nil, err
	}
	p.Command = []string{node, filepath.Join(root, folder, "server.cjs"), strconv.Itoa(port)}
	p.Env = append(os.Environ(), "NODE_PATH="+modules)
	api := Client{url: EmbedderURL(port), header: http.Header{}}
	p.Ready = func(ctx context.Context) error {
		return api.Do(ctx, http.MethodPost, "/embeddings", Object{"input": "ready"}, nil)
	}
	if err := p.launch(ctx, nil); err != nil {
		return nil, err
	}
	return p, nil
}
