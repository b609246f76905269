package livequery

import (
	"encoding/json"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// LiveQuery refuses a frame with a null or an unknown key.

type connectFrame struct {
	Op         string `json:"op"`
	AppID      string `json:"applicationId"`
	MasterKey  string `json:"masterKey,omitempty"`
	ClientKey  string `json:"clientKey,omitempty"`
	RESTAPIKey string `json:"restAPIKey,omitempty"`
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
	Code      int             `json:"code"`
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
	codeBadKey    = 4
	codeNotFound  = 101
	codeForbidden = 119
)

// refusal translates an error frame. Its text is left out, since it may quote the frame that we sent.
func (f serverFrame) refusal() error {
	switch f.Code {
	case codeNotFound, codeForbidden:
		return security.Errorf(security.ParseError,
			"LiveQuery refused the subscription (code %d). It needs the class's find permission to be public or given to you by id: it ignores roles and the master key there.", f.Code)
	case codeBadKey:
		err := security.Outage(service, fmt.Errorf("livequery: error %d: its keyPairs must list master_key, and client_key or rest_api_key", f.Code))
		err.Message = "This server is not set up correctly for LiveQuery. Your credentials are not the cause; the operator's log says what is."
		return err
	}
	return security.Outage(service, fmt.Errorf("livequery: error %d", f.Code))
}
