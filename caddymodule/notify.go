package caddymodule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

const adminPrefix = "/parse_mcp/"

// Notify sends a JSON-RPC notification to the client that listens on a session, and reports
// whether a stream took it. Nothing is kept for a client that is not listening.
//
// name is that of a running handler with the notifications option, "default" if it has none.
// params is nil, or marshals to a JSON object.
func Notify(ctx context.Context, name, sessionID, method string, params any) (delivered bool, err error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return false, fmt.Errorf("%w: %w", mcp.ErrBadNotification, err)
	}
	return endpoint.Notify(ctx, name, sessionID, method, encoded)
}

func init() { caddy.RegisterModule(adminAPI{}) }

// adminAPI adds POST /parse_mcp/<name>/notify to Caddy's admin endpoint.
type adminAPI struct{}

// CaddyModule returns the Caddy module information.
func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.parse_mcp", New: func() caddy.Module { return new(adminAPI) }}
}

// Routes implements [caddy.AdminRouter].
func (adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{{Pattern: adminPrefix, Handler: caddy.AdminHandlerFunc(serveNotify)}}
}

func serveNotify(w http.ResponseWriter, r *http.Request) error {
	name, isNotify := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, adminPrefix), "/notify")
	if !isNotify {
		err := errors.New("the only route here is /parse_mcp/<name>/notify")
		return caddy.APIError{HTTPStatus: http.StatusNotFound, Err: err}
	}
	if r.Method != http.MethodPost {
		return caddy.APIError{HTTPStatus: http.StatusMethodNotAllowed, Err: errors.New("use POST")}
	}
	var request struct {
		SessionID string          `json:"session_id"`
		Method    string          `json:"method"`
		Params    json.RawMessage `json:"params"`
	}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 2*mcp.MaxNotificationSize))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		err = fmt.Errorf(`send {"session_id", "method", "params"} as JSON: %w`, err)
		return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: err}
	}
	delivered, err := Notify(r.Context(), name, request.SessionID, request.Method, request.Params)
	if err != nil {
		return caddy.APIError{HTTPStatus: notifyStatus(err), Err: err}
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(struct {
		Delivered bool `json:"delivered"`
	}{delivered})
}

func notifyStatus(err error) int {
	switch {
	case errors.Is(err, mcp.ErrBadNotification):
		return http.StatusBadRequest
	case errors.Is(err, endpoint.ErrNotRunning), errors.Is(err, mcp.ErrNotificationsOff):
		return http.StatusNotFound
	}
	return http.StatusServiceUnavailable
}

var _ caddy.AdminRouter = adminAPI{}
