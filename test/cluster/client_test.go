package cluster

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// Under a fault any request may fail, so this client returns errors where the harness ends the test.

const statelessMeta = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"` + statelessVersion +
	`","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`

// callBody takes further members of params, each after a comma.
func callBody(tool, args, more string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s%s}}`,
		tool, args, more)
}

func answerBody(question json.RawMessage, action string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":%q}}`, question, action)
}

func stateless(caller harness.Caller, tool string) harness.Caller {
	return caller.With("Mcp-Protocol-Version", statelessVersion).With("Mcp-Method", "tools/call").With("Mcp-Name", tool)
}

// A refusal is a JSON-RPC error, or an HTTP error from the balancer.
type refusal struct {
	status int
	body   string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("HTTP %d %s", r.status, strings.TrimSpace(r.body))
}

var errNoReply = errors.New("the stream ended with no reply")

// A reply is a JSON-RPC result, or nothing for a message that needs none.
type reply struct {
	result  json.RawMessage
	session string
}

// send shows hear, if it is not nil, each message that comes before the reply.
func send(ctx context.Context, caller harness.Caller, method, body string, hear func(harness.Message)) (reply, error) {
	request, err := caller.NewRequest(ctx, method, body)
	if err != nil {
		return reply{}, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	var data []byte
	if response.Header.Get("Content-Type") == "text/event-stream" {
		data, err = readEvents(response.Body, hear)
	} else {
		data, err = io.ReadAll(response.Body)
	}
	if err != nil || response.StatusCode == http.StatusAccepted || response.StatusCode == http.StatusNoContent {
		return reply{}, err
	}
	var message harness.Message
	if json.Unmarshal(data, &message) != nil || message.Result == nil {
		return reply{}, &refusal{response.StatusCode, string(data)}
	}
	return reply{message.Result, response.Header.Get("Mcp-Session-Id")}, nil
}

func readEvents(stream io.Reader, hear func(harness.Message)) (reply []byte, err error) {
	for lines := bufio.NewReader(stream); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return nil, errNoReply
		}
		var message harness.Message
		switch data, isData := bytes.CutPrefix(line, []byte("data:")); {
		case !isData:
		case json.Unmarshal(data, &message) != nil || message.Method == "":
			return data, nil
		case hear != nil:
			hear(message)
		}
	}
}

// initialize starts a session that can be asked for approval.
func initialize(ctx context.Context, caller harness.Caller) (harness.Caller, error) {
	got, err := send(ctx, caller, http.MethodPost,
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"`+
			sessionVersion+`","capabilities":{"elicitation":{}}}}`, nil)
	return caller.With("Mcp-Session-Id", got.session), err
}

// A toolError is a result with isError.
type toolError struct{ harness.Result }

func (e *toolError) Error() string { return e.Code + ": " + e.Text }

// textOf returns the text of a tool's result, if it succeeded.
func textOf(got reply, err error) (string, error) {
	if err != nil {
		return "", err
	}
	var result harness.Result
	if err := json.Unmarshal(got.result, &result); err != nil {
		return "", err
	}
	if result.IsError {
		return "", &toolError{result}
	}
	return result.Text, nil
}
