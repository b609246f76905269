package inspect

import (
	"context"
	"errors"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

func TestTheOperatorIsToldWhicheverSaysMore(t *testing.T) {
	refusal := &fault.Error{Code: fault.ParseError, Message: "Librarians only.", Cause: errors.New("error 119")}
	for want, err := range map[string]error{
		"plain":              errors.New("plain"),
		"No such class":      fault.Errorf(fault.InvalidArgument, "No such class."),
		"connection refused": fault.MongoDB.Outage(errors.New("connection refused")),
		"Librarians only":    refusal,

		"The call ran out of time. Narrow it and try again": fault.AsError(context.DeadlineExceeded),
	} {
		if got := explain(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
