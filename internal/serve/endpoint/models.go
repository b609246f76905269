package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/search/provider"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// A RemoteModel is an embedder or reranker that says where it sends text.
type RemoteModel interface {
	// Endpoint is a URL, or empty if the text never leaves the process.
	Endpoint() string
}

// validateModels checks the embedders, rerankers and chunkers, and the classes that name them.
func (s *Spec) validateModels() error {
	return option.First(
		checkModelNames("reranker", sortedNames(s.App.Rerankers)),
		s.eachClass(s.checkSearchable),
		s.checkChunkers(),
		checkModelNames("embedder", sortedNames(s.App.Embedders)),
		option.CheckEmbedders(&s.App.Policy, sortedNames(s.App.Embedders)),
		option.NotEmptyList("allowed_llm_endpoints", s.AllowedLLMEndpoints),
	)
}

func (s *Spec) checkSearchable(name string, class security.ClassPolicy) error {
	if class.Searchable == nil {
		return nil
	}
	if err := s.App.Policy.ValidateSearch(name); err != nil {
		return option.In("searchable", err)
	}
	defined := sortedNames(s.App.Rerankers)
	if reranker := class.Searchable.Rerank; reranker != "" && !slices.Contains(defined, reranker) {
		return option.In("searchable", option.Undefined("reranker", reranker, defined))
	}
	return nil
}

func (s *Spec) checkChunkers() error {
	for _, class := range sortedNames(s.App.Chunkers) {
		if s.App.Policy.Classes[class].Searchable == nil {
			return option.In("chunkers", fmt.Errorf("names %s, which is not a searchable class", class))
		}
	}
	return nil
}

func checkModelNames(kind string, modelNames []string) error {
	for _, name := range modelNames {
		if err := option.CheckName(name); err != nil {
			return option.In(kind+" "+name, err)
		}
	}
	return nil
}

// A destination is where one model sends text.
type destination struct{ option, url string }

func (s *Spec) destinations() []destination {
	return slices.Concat(destinationsOf("embedder", s.App.Embedders), destinationsOf("reranker", s.App.Rerankers))
}

func destinationsOf[Model any](kind string, models map[string]Model) []destination {
	var found []destination
	for _, name := range sortedNames(models) {
		if remote, ok := any(models[name]).(RemoteModel); ok && remote.Endpoint() != "" {
			found = append(found, destination{option: kind + " " + name, url: remote.Endpoint()})
		}
	}
	return found
}

// validateDestinations holds the models to allowed_llm_endpoints.
func (s *Spec) validateDestinations() error {
	if s.AllowedLLMEndpoints == nil {
		return nil
	}
	for _, to := range s.destinations() {
		covers := func(allowed string) bool { return isUnder(to.url, allowed) }
		if !slices.ContainsFunc(s.AllowedLLMEndpoints, covers) {
			err := fmt.Errorf("it would send text to %s, which allowed_llm_endpoints does not list", to.url)
			return option.In(to.option, err)
		}
	}
	return nil
}

func (s *Spec) warnOfOpenDestinations() {
	var addresses []string
	for _, to := range s.destinations() {
		addresses = append(addresses, to.url)
	}
	if len(addresses) > 0 && s.AllowedLLMEndpoints == nil {
		const message = "allowed_llm_endpoints is not set, so rows and queries may be sent to a model at any address"
		s.App.Logger.Warn(message, "endpoints", addresses)
	}
}

// isUnder reports whether a URL has the origin of another, and its path or one below it.
func isUnder(address, root string) bool {
	prefix := comparableURL(root)
	return prefix != "" && strings.HasPrefix(comparableURL(address), prefix)
}

// comparableURL gives a URL one spelling, which ends in a slash. It is empty for a malformed one.
func comparableURL(text string) string {
	u, err := url.Parse(text)
	if err != nil {
		return ""
	}
	port := cmp.Or(u.Port(), defaultPorts[u.Scheme])
	folder := strings.TrimSuffix(path.Clean("/"+u.Path), "/") + "/"
	return u.Scheme + " " + strings.ToLower(u.Hostname()) + " " + port + folder
}

// containedEmbedder matters in the background, where a guest's panic would end the process.
type containedEmbedder struct{ retrieval.Embedder }

func containEmbedders(embedders map[string]retrieval.Embedder) map[string]retrieval.Embedder {
	contained := make(map[string]retrieval.Embedder, len(embedders))
	for name, embedder := range embedders {
		contained[name] = containedEmbedder{embedder}
	}
	return contained
}

func (c containedEmbedder) Embed(
	ctx context.Context, purpose retrieval.Purpose, texts []string,
) (vectors [][]float32, err error) {
	defer admit.ContainPanic(&err)
	return c.Embedder.Embed(ctx, purpose, texts)
}

// BatchLen implements [provider.Batcher].
func (c containedEmbedder) BatchLen(texts []string) int { return provider.BatchLen(c.Embedder, texts) }
