package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
)

// MaxNotificationSize bounds the method and parameters of one notification, in bytes.
const MaxNotificationSize = 256 << 10

var (
	// ErrNotificationsOff is the error of a Server whose configuration does not allow Notify.
	ErrNotificationsOff = errors.New("this handler has no notifications option: add it")
	// ErrBadNotification marks a mistake in what Notify was given.
	ErrBadNotification = errors.New("bad notification")
)

// Notify sends a notification on a session's listening stream, and reports whether a stream took
// it. params is a JSON object, or empty.
func (s *Server) Notify(ctx context.Context, session, method string, params json.RawMessage) (bool, error) {
	settings := s.current()
	switch {
	case settings == nil:
		return false, errors.New("the handler is starting or stopping")
	case !settings.Notifications:
		return false, ErrNotificationsOff
	case session == "" || method == "":
		return false, fmt.Errorf("%w: it needs a session_id and a method", ErrBadNotification)
	case len(session)+len(method)+len(params) > MaxNotificationSize:
		return false, fmt.Errorf("%w: it is larger than %d KiB", ErrBadNotification, MaxNotificationSize>>10)
	case len(params) > 0 && (!json.Valid(params) || !isOptionalObject(gjson.ParseBytes(params))):
		return false, fmt.Errorf("%w: params must be a JSON object", ErrBadNotification)
	}
	var sent any // absent and null parameters are both left out
	if gjson.ParseBytes(params).IsObject() {
		sent = params
	}
	var message bytes.Buffer
	writeServerMessage(&message, "", method, sent)
	return s.deliver(ctx, session, message.Bytes())
}
