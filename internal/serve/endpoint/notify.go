package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/node"
)

// ErrNotRunning means that no endpoint has the name that [Notify] was given.
var ErrNotRunning = errors.New("no parse_mcp handler is running under that name")

// Notify sends a notification to a session of the running endpoints that have a name, and reports
// whether a stream took it. Several may go by [DefaultName], and only some may take notifications.
func Notify(ctx context.Context, name, sessionID, method string, params json.RawMessage) (bool, error) {
	found := false
	tried := false
	for key, server := range node.Servers() {
		if cmp.Or(key.Name, DefaultName) != name {
			continue
		}
		found = true
		delivered, err := server.Notify(ctx, sessionID, method, params)
		if errors.Is(err, mcp.ErrNotificationsOff) {
			continue
		}
		if delivered || err != nil {
			return delivered, err
		}
		tried = true
	}
	switch {
	case tried:
		return false, nil
	case found:
		return false, mcp.ErrNotificationsOff
	}
	return false, fmt.Errorf("%w: %s", ErrNotRunning, names.Quote(name))
}
