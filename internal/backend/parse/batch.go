package parse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Parse Server runs all the writes of a batch at once, and answers when each has ended. It refuses a
// whole batch only before it runs any.

const (
	// codeBadRequest is, among others, that of a batch above batchRequestLimit.
	codeBadRequest = 107
	// Parse Server's own refusals have codes from codeObjectNotFound to lastParseCode.
	lastParseCode = 999
)

// doubtfulCodes may follow a write that was made. A batch passes on the database's own codes, and these
// are MongoDB's for a lost connection, an election or an unmet write concern. 1 is Parse Server's for
// any fault of its own.
var doubtfulCodes = []int{1, 6, 7, 50, 64, 79, 89, 91, 100, 189, 262, 9001, 10107, 11600, 11601, 11602, 13435, 13436}

// A RowWrite is one write of a batch. A create has no ID.
type RowWrite struct {
	Method, ID string
	Body       any
}

// A RowResult has Parse Server's reply to a RowWrite, or else why there is none. See [IsUnknown].
type RowResult struct {
	Reply json.RawMessage
	Err   error
}

type batchRequest struct {
	Requests []batchedWrite `json:"requests"`
}

type batchedWrite struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	Body   any    `json:"body,omitempty"`
}

// CanBatch reports whether a row can be written together with others.
func CanBatch(id string) bool { return id == "" || batchableID.MatchString(id) }

// WriteRows sends writes to one class, once. An id that [CanBatch] refuses must come alone. If the
// error is not [IsUnknown], none was made.
func (r Reader) WriteRows(ctx context.Context, class string, writes []RowWrite) ([]RowResult, error) {
	if first := writes[0]; !CanBatch(first.ID) {
		var result RowResult
		result.Err = r.WriteRow(ctx, first.Method, class, first.ID, first.Body, &result.Reply)
		return []RowResult{result}, nil
	}
	var batch batchRequest
	for _, write := range writes {
		path := ClassRoute(class)
		if write.ID != "" {
			path = rowPath(class, write.ID)
		}
		batch.Requests = append(batch.Requests, batchedWrite{write.Method, r.client.mountPath + path, write.Body})
	}
	var replies []json.RawMessage
	if err := r.write(ctx, http.MethodPost, "/batch", batch, &replies); err != nil {
		return nil, err
	}
	if len(replies) != len(writes) {
		cause := fmt.Errorf("parse server: %d replies to a batch of %d", len(replies), len(writes))
		return nil, unknownOutcome(fault.ParseServer.Outage(cause))
	}
	if r.client.lostEveryWrite(ctx, replies) {
		return nil, misconfigured(errLostParams)
	}
	results := make([]RowResult, len(replies))
	for i, reply := range replies {
		results[i] = readRowResult(gjson.ParseBytes(reply))
	}
	return results, nil
}

func readRowResult(reply gjson.Result) RowResult {
	if success := reply.Get("success"); success.Exists() {
		return RowResult{Reply: json.RawMessage(success.Raw)}
	}
	code := int(reply.Get("error.code").Num)
	switch {
	case code <= 0 || slices.Contains(doubtfulCodes, code):
		cause := fmt.Errorf("parse server: error %d on one row inside /batch", code)
		return RowResult{Err: unknownOutcome(fault.ParseServer.Outage(cause))}
	case code < codeObjectNotFound || code > lastParseCode:
		// The database's own text may quote the whole row.
		return RowResult{Err: refused(code, "its own log has the cause")}
	}
	return RowResult{Err: refused(code, reply.Get("error.error").Str)}
}

// writeAlone sends a batch of one, and answers as if the write had been sent by itself.
func (r Reader) writeAlone(ctx context.Context, class string, write RowWrite, reply any) error {
	results, err := r.WriteRows(ctx, class, []RowWrite{write})
	if err == nil {
		err = results[0].Err
	}
	EffectsOf(ctx).note(err == nil || IsUnknown(err))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(results[0].Reply, reply); err != nil {
		return unknownOutcome(fault.ParseServer.Outage(err))
	}
	return nil
}

// WantsSmallerBatch reports whether a batch was refused for what may be its size.
func WantsSmallerBatch(err error) bool {
	return !IsUnknown(err) && (hasCode(err, codeBadRequest) || fault.AsError(err).Code == fault.InvalidQuery)
}

// IsRateLimited reports whether a request was refused by Parse Server's rateLimit.
func IsRateLimited(err error) bool {
	return !IsUnknown(err) && (hasCode(err, codeRateLimited) || errors.Is(err, errRateLimited))
}
