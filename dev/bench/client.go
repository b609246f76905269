package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The newest version that all three servers speak with sessions.
const protocolVersion = "2025-11-25"

var httpClient = &http.Client{
	Timeout:   time.Minute,
	Transport: &http.Transport{MaxIdleConnsPerHost: connections, DisableCompression: true, ReadBufferSize: 64 << 10},
}

func send(
	ctx context.Context, method, url string, header http.Header, body string, reply *bytes.Buffer,
) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	_, err = reply.ReadFrom(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("HTTP %d: %.500s", response.StatusCode, reply)
	}
	return response.Header, err
}

// A tool is an MCP call. KEY in its arguments stands for the question's key.
type tool struct{ name, arguments string }

// connect returns calls of the tools. Each caller starts an MCP session with their first.
func connect(ctx context.Context, port int, tokens []string, tools map[work]tool) map[work]call {
	endpoint := fmt.Sprintf("http://127.0.0.1:%d/mcp", port)
	sessions := make([]func() (http.Header, error), len(tokens))
	for i, token := range tokens {
		sessions[i] = sync.OnceValues(func() (http.Header, error) { return initialize(ctx, endpoint, token) })
	}
	var lastID atomic.Int64
	calls := map[work]call{}
	for w, t := range tools {
		calls[w] = func(ctx context.Context, caller int, key string, reply *bytes.Buffer) error {
			session, err := sessions[caller%len(sessions)]()
			if err != nil {
				return err
			}
			// Nine digits keep an id from passing for a count.
			body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`,
				1e8+lastID.Add(1), t.name, strings.Replace(t.arguments, "KEY", key, 1))
			_, err = send(ctx, http.MethodPost, endpoint, session, body, reply)
			return err
		}
	}
	return calls
}

func initialize(ctx context.Context, endpoint, token string) (http.Header, error) {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	answer, err := send(ctx, http.MethodPost, endpoint, header.Clone(),
		`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+
			protocolVersion+`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`, new(bytes.Buffer))
	if err != nil {
		return nil, err
	}
	header.Set("Mcp-Protocol-Version", protocolVersion)
	if id := answer.Get("Mcp-Session-Id"); id != "" {
		header.Set("Mcp-Session-Id", id)
	}
	_, err = send(ctx, http.MethodPost, endpoint, header, `{"jsonrpc":"2.0","method":"notifications/initialized"}`,
		new(bytes.Buffer))
	return header, err
}
