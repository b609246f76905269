package search

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A judge stands in for a paid reranker, and likes short texts best.
type judge struct {
	kind, url string

	mu    sync.Mutex
	texts []string // of the last request
	fault http.HandlerFunc
	// A request of more tokens than maxTokens is answered with overStatus.
	maxTokens, overStatus int
}

func newJudge(t *testing.T, kind string) *judge {
	j, version := &judge{kind: kind}, map[string]string{"cohere": "/v2", "voyage": "/v1"}[kind]
	j.limit(600_000, http.StatusBadRequest) // Voyage's, for one request
	routes := http.NewServeMux()
	routes.Handle("POST "+version+"/rerank", j)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	j.url = server.URL + version
	return j
}

func (j *judge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model, Query string
		Documents    []string
		TopN         int `json:"top_n"`
		TopK         int `json:"top_k"`
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&request)
	top, foreign, list := request.TopN, request.TopK, "results"
	if j.kind == "voyage" {
		top, foreign, list = request.TopK, request.TopN, "data"
	}
	if err != nil || foreign != 0 || request.Model == "" || request.Query == "" || len(request.Documents) == 0 ||
		len(request.Documents) > 1000 || r.Header.Get("Authorization") != "Bearer "+secret {
		http.Error(w, "bad request", http.StatusBadRequest)
		return
	}
	j.mu.Lock()
	j.texts = request.Documents
	fault, maxTokens, overStatus := j.fault, j.maxTokens, j.overStatus
	j.mu.Unlock()
	// The query counts once for each text.
	size := len(request.Query)*len(request.Documents) + len(strings.Join(request.Documents, ""))
	if size/4 > maxTokens {
		http.Error(w, "too many tokens", overStatus)
		return
	}
	if fault != nil {
		fault(w, r)
		return
	}
	type result struct {
		Index int     `json:"index"`
		Score float64 `json:"relevance_score"`
	}
	var results []result
	for i, text := range request.Documents {
		results = append(results, result{i, 10 / float64(10+len(text))})
	}
	slices.SortStableFunc(results, func(a, b result) int { return cmp.Compare(b.Score, a.Score) })
	if top != 0 {
		results = results[:min(len(results), top)]
	}
	_ = json.NewEncoder(w).Encode(map[string][]result{list: results}) // The client may have left.
}

func (j *judge) failWith(fault http.HandlerFunc) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.fault = fault
}

func (j *judge) limit(tokens, status int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.maxTokens, j.overStatus = tokens, status
}

func (j *judge) option(lines string) string {
	return fmt.Sprintf("reranker judge %s {\nurl %s\napi_key %s\nmodel m\n%s\n}\n", j.kind, j.url, secret, lines)
}

func (j *judge) sent() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.texts
}

// policy is the library's, with the judge over its articles.
func (j *judge) policy(lines string) string {
	return j.option(lines) + strings.Replace(libraryPolicy, "searchable {", "searchable {\nrerank judge", 1)
}

func TestRerankerOrdersOnlyWhatTheCallerCanRead(t *testing.T) {
	for kind, b := range map[string]*backEnd{"cohere": plain(t), "voyage": atlas(t)} {
		j := newJudge(t, kind)
		s := b.serve(t, j.policy("top_n 3"))
		found := search(t, s.ann, "Article", "reset password", inBody, `"k": 1`)
		wantIDs(t, found, "refund")
		if found.Chunks[0].Score != 0.4 || found.NotReranked != "" {
			t.Errorf("%s: got %+v", kind, found)
		}
		if sent := j.sent(); len(sent) != 4 || slices.Contains(sent, "reset password") {
			t.Errorf("%s was sent %q", kind, sent)
		}
		wantIDs(t, search(t, s.ann, "Article", "reset password", inBody, `"k": 9`), "refund reset change")
		wantIDs(t, search(t, s.ann, "Article", "reset password", `"text_field": "title"`, `"k": 1`), "long")
		wantIDs(t, search(t, s.ann, "Article", "reset password", inBody, `"filter": {"topic": "none"}`), "")
	}
}

func TestAFailingRerankerLeavesTheOrderAndSaysSo(t *testing.T) {
	j := newJudge(t, "cohere")
	s := plain(t).serve(t, j.policy("top_n 2"))
	reply := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
	}
	scoring := func(first string) http.HandlerFunc {
		return reply(http.StatusOK, `{"results": [`+first+`, {"index": 1, "relevance_score": 0.5}]}`)
	}
	faults := map[string]http.HandlerFunc{
		"a refused key":  reply(http.StatusUnauthorized, "wrong key "+secret),
		"an outage":      reply(http.StatusServiceUnavailable, secret),
		"a page":         reply(http.StatusOK, "<html>"+secret),
		"no results":     reply(http.StatusOK, "{}"),
		"no score":       scoring(`{"index": 0, "relevance_score": null}`),
		"a text twice":   scoring(`{"index": 1, "relevance_score": 0.9}`),
		"an unsent text": scoring(`{"index": 4, "relevance_score": 0.9}`),
		"silence":        func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	}
	for name, fault := range faults {
		j.failWith(fault)
		found := search(t, s.ann, "Article", "reset password", inBody, `"k": 2`)
		if found.ids() != "reset change" || found.Chunks[0].Score != 0.9 ||
			!strings.Contains(found.NotReranked, "reranker failed") {
			t.Errorf("after %s: got %+v", name, found)
		}
	}
	// A line that repeats another is written some seconds later.
	harness.Eventually(t, "each failure in the log", func() bool {
		return strings.Count(s.Log(), "a reranker failed") == len(faults)
	})
	if strings.Contains(s.Log(), secret) {
		t.Error("the log should have no key or reply")
	}
}

func TestRerankersAreHeldToAllowedEndpoints(t *testing.T) {
	b := plain(t)
	s := b.serve(t, "")
	err := s.Reload(t.Context(), b.site("allowed_llm_endpoints "+b.provider.URL+"\n"+newJudge(t, "voyage").policy("")))
	if !strings.Contains(fmt.Sprint(err), "reranker judge: it would send text to") {
		t.Errorf("got %v", err)
	}
}
