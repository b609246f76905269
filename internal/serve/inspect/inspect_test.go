package inspect

import (
	"context"
	"errors"
	"testing"
	"time"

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

func TestADateIsDescribedToItsMillisecond(t *testing.T) {
	noon := time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC)
	for want, date := range map[string]time.Time{
		"2025-03-01T12:00:00Z":     noon,
		"2025-03-01T11:59:59.999Z": noon.Add(-time.Millisecond),
	} {
		if got := valueInWords(date); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
