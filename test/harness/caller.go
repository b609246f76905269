package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Caller speaks plain JSON-RPC to an MCP endpoint, as a 2025-11-25 client without a session.
type Caller struct {
	URL string
	// Token is sent as a bearer token, unless it is empty.
	Token string
	// Header replaces default headers of the same name.
	Header http.Header
	// HTTP defaults to http.DefaultClient.
	HTTP *http.Client
}

// With returns a caller that sends this header. An empty value removes a default header.
func (c Caller) With(name, value string) Caller {
	c.Header = c.Header.Clone()
	if c.Header == nil {
		c.Header = http.Header{}
	}
	c.Header.Set(name, value)
	return c
}

// Response is an HTTP answer and the JSON-RPC reply in it, whether that came as JSON or in a stream.
type Response struct {
	Status int
	Header http.Header
	Body   string
	Result json.RawMessage
	Error  *RPCError
	// Notifications are the messages that a stream carried besides the reply.
	Notifications []Message
}

// Message is a JSON-RPC message.
type Message struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *RPCError       `json:"error,omitempty"`
}

// RPCError is a JSON-RPC error.
type RPCError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Request returns an HTTP request with the caller's headers, for tests that stream or cancel.
func (c Caller) Request(ctx context.Context, tb testing.TB, method, body string) *http.Request {
	tb.Helper()
	req, err := c.NewRequest(ctx, method, body)
	Check(tb, err)
	return req
}

// NewRequest is Request for code that cannot end the test.
func (c Caller) NewRequest(ctx context.Context, method, body string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Mcp-Protocol-Version", "2025-11-25")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for name, values := range c.Header {
		req.Header.Del(name)
		for _, value := range values {
			if value != "" {
				req.Header.Add(name, value)
			}
		}
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	return req, nil
}

// Send makes an HTTP request with any method and body, and reads the answer to its end.
func (c Caller) Send(tb testing.TB, method, body string) Response {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	defer cancel()
	resp, err := cmp.Or(c.HTTP, http.DefaultClient).Do(c.Request(ctx, tb, method, body))
	Check(tb, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	Check(tb, err)

	response := Response{Status: resp.StatusCode, Header: resp.Header, Body: string(answer)}
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		response.take(answer)
		return response
	}
	for line := range bytes.Lines(answer) {
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			response.take(data)
		}
	}
	return response
}

// take records one message. Anything else is left for the test to find in Body.
func (r *Response) take(data []byte) {
	var message Message
	switch {
	case json.Unmarshal(data, &message) != nil:
	case message.Method != "":
		r.Notifications = append(r.Notifications, message)
	default:
		r.Result, r.Error = message.Result, message.Error
	}
}

// RPC sends one JSON-RPC request. Params is nil, JSON text in a string, or a value to marshal.
func (c Caller) RPC(tb testing.TB, method string, params any) Response {
	tb.Helper()
	request := Message{JSONRPC: "2.0", ID: json.RawMessage("1"), Method: method, Params: toJSON(tb, params)}
	return c.Send(tb, http.MethodPost, string(toJSON(tb, request)))
}

// WantStatus sends a ping, and checks the HTTP status of its answer.
func (c Caller) WantStatus(tb testing.TB, want int) Response {
	tb.Helper()
	got := c.RPC(tb, "ping", nil)
	got.WantStatus(tb, want)
	return got
}

// WantStatus checks the HTTP status.
func (r Response) WantStatus(tb testing.TB, want int) {
	tb.Helper()
	if r.Status != want {
		tb.Errorf("got HTTP %d, want %d: %.1000s", r.Status, want, r.Body)
	}
}

// Decode decodes the JSON-RPC result, and ends the test if there is none.
func (r Response) Decode(tb testing.TB, into any) {
	tb.Helper()
	if r.Result == nil {
		tb.Fatalf("want a JSON-RPC result, got HTTP %d: %s", r.Status, r.Body)
	}
	Check(tb, json.Unmarshal(r.Result, into))
}

// Tools returns the names that tools/list gives, in its order.
func (c Caller) Tools(tb testing.TB) []string {
	tb.Helper()
	var list toolList
	c.RPC(tb, "tools/list", nil).Decode(tb, &list)
	return list.names()
}

type toolList struct{ Tools []struct{ Name string } }

func (list toolList) names() []string {
	names := make([]string, len(list.Tools))
	for i, tool := range list.Tools {
		names[i] = tool.Name
	}
	return names
}

// Call calls a tool, with arguments as for RPC. A fault in HTTP or JSON-RPC ends the test.
func (c Caller) Call(tb testing.TB, tool string, args any) Result {
	tb.Helper()
	var result Result
	c.RPC(tb, "tools/call", toolCall{tool, toJSON(tb, args)}).Decode(tb, &result)
	return result
}

type toolCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

func toJSON(tb testing.TB, value any) json.RawMessage {
	tb.Helper()
	if value == nil {
		return nil
	}
	if text, ok := value.(string); ok {
		return json.RawMessage(text)
	}
	data, err := json.Marshal(value)
	Check(tb, err)
	return data
}
