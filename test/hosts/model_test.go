package hosts

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A turn is what a host sent to its model in one request.
type turn struct {
	body string
	// schemas holds the declared arguments of our tools, by our names for them.
	schemas map[string]gjson.Result
	// typeScript takes the place of schemas where a host declares tools in that language.
	typeScript string
	// result is the text of the latest tool result.
	result string
}

// A move is the model's answer: a call of one of our tools or, with no tool, its last word.
type move struct {
	id, tool, arguments string
}

// A dialect is one provider's API.
type dialect interface {
	// read gives a turn with no schemas for a request that is no part of the conversation.
	read(body gjson.Result) turn
	write(w http.ResponseWriter, request gjson.Result, m move)
}

// A model stands in for a provider. It hands each turn to the test, and answers with the test's move.
type model struct {
	url   string
	turns chan turn
	moves chan move
}

func newModel(t *testing.T, api dialect) *model {
	m := &model{turns: make(chan turn), moves: make(chan move)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.Method != http.MethodPost || strings.Contains(strings.ToLower(r.URL.Path), "count") {
			http.NotFound(w, r)
			return
		}
		request := gjson.ParseBytes(body)
		sent := api.read(request)
		sent.body = string(body)
		api.write(w, request, m.answer(t, sent))
	}))
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func (m *model) answer(t *testing.T, sent turn) move {
	if len(sent.schemas) == 0 {
		return move{}
	}
	select {
	case m.turns <- sent:
	case <-t.Context().Done():
		return move{}
	}
	select {
	case next := <-m.moves:
		return next
	case <-t.Context().Done():
		return move{}
	}
}
