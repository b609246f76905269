package livequery

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// LiveQuery refuses a frame with a null or an unknown key.

type connectFrame struct {
	Op            string `json:"op"`
	AppID         string `json:"applicationId"`
	MasterKey     string `json:"masterKey,omitempty"`
	ClientKey     string `json:"clientKey,omitempty"`
	RESTAPIKey    string `json:"restAPIKey,omitempty"`
	JavaScriptKey string `json:"javascriptKey,omitempty"`
	DotNetKey     string `json:"windowsKey,omitempty"`
}

type requestFrame struct {
	Op           string          `json:"op"`
	RequestID    int64           `json:"requestId"`
	Query        json.RawMessage `json:"query,omitempty"`
	SessionToken string          `json:"sessionToken,omitempty"`
}

type serverFrame struct {
	Op        string          `json:"op"`
	RequestID int64           `json:"requestId"`
	Code      json.RawMessage `json:"code"` // Cloud Code can throw any value as one
	Object    json.RawMessage `json:"object"`
	Original  json.RawMessage `json:"original"`
}

func (f serverFrame) event() Event {
	event := Event{After: security.Row(f.Object)}
	if string(f.Original) != "null" {
		event.Before = security.Row(f.Original)
	}
	return event
}

// The error codes that we act on.
const (
	codeBadFrame     = 1
	codeBadKey       = 4
	codeNotFound     = 101
	codeForbidden    = 119
	codeScriptFailed = 141
)

// code is zero if the frame has none that is a number.
func (f serverFrame) code() int {
	code, _ := strconv.Atoi(string(f.Code))
	return code
}

// refusal translates the error frame that answers a subscription. Its text is left out, since it
// may quote the frame that we sent. It is no outage: other subscriptions may well be accepted.
func (f serverFrame) refusal() error {
	cause := "The app's beforeSubscribe trigger may forbid it; Parse Server's log says why."
	if f.code() == codeNotFound || f.code() == codeForbidden {
		cause = "It needs the class's find permission to be public or given to you by id: " +
			"it ignores roles and the master key there."
	}
	return fault.Errorf(fault.ParseError, "LiveQuery refused the subscription (code %d). %s", f.code(), cause)
}

// rejection translates the error frame that answers a connect.
func (f serverFrame) rejection() error {
	if f.code() == codeBadKey {
		return misconfigured("error 4: its keyPairs must list master_key, " +
			"and client_key, rest_api_key, javascript_key or dotnet_key")
	}
	return fmt.Errorf("error %d on connecting", f.code())
}

func misconfigured(cause string) error {
	err := fault.LiveQuery.Outage(fmt.Errorf("livequery: %s", cause))
	err.Message = "This server is not set up correctly for LiveQuery. " +
		"Your credentials are not the cause; the operator's log says what is."
	return err
}
