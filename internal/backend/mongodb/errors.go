package mongodb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/auth"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// The error codes of MongoDB that we act on.
const (
	codeBadValue          = 2
	codeUnauthorized      = 13
	codeNamespaceNotFound = 26
	codeIndexNotFound     = 27
	codeMaxTimeExpired    = 50
	codeNoQueryPlan       = 291
	codeSortTooLarge      = 292
	codeCommandTooLarge   = 10334
	codeBadRegex          = 51091
	codeRegexFailed       = 51156
)

const (
	needsIndex = "The filter needs a text or geo index that the database lacks. The operator can add one."
	tooLarge   = "The filter is too large for the database, with what its sub-queries found. Narrow them."
)

// queryFaults are the refusals that a caller can mend. MongoDB's own text may quote stored values.
var queryFaults = map[int32]string{
	codeBadValue: "The database cannot run this filter and order together. " +
		"Use at most one $text or $nearSphere, and sort by at most one array.",
	codeIndexNotFound:   needsIndex,
	codeNoQueryPlan:     needsIndex,
	codeSortTooLarge:    "There are too many rows to sort. Narrow the filter, or sort by an indexed field.",
	codeCommandTooLarge: tooLarge,
	codeRegexFailed:     "The database gave up on the $regex over a long text. Use a simpler pattern.",
	codeBadRegex: "The database does not accept the $regex. " +
		"Put a backslash before punctuation that is meant literally.",
}

// failure translates an error of the driver, or nil. Neither the message nor the cause holds the
// URI, a filter or stored data.
func failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	if ctx.Err() != nil {
		return fault.AsError(ctx.Err())
	}
	if deadlineHasPassed(ctx) || errors.Is(err, driver.ErrDeadlineWouldBeExceeded) {
		return fault.AsError(context.DeadlineExceeded)
	}
	if _, ok := errors.AsType[*auth.Error](err); ok {
		return wrongURI("mongodb did not accept the sign-in: check the user, the password and authSource in ", "")
	}
	if isTooOld(err) {
		return tooOldToRead.failure()
	}
	if errors.Is(err, driver.ErrDocumentTooLarge) {
		return fault.Errorf(fault.InvalidQuery, tooLarge)
	}
	if refused, ok := errors.AsType[mongo.CommandError](err); ok && refused.Code != 0 {
		return refusal(refused)
	}
	return fault.MongoDB.Outage(errors.New("mongodb: " + err.Error()))
}

// deadlineHasPassed can be true a moment before the context ends, when a socket has timed out already.
func deadlineHasPassed(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}

func refusal(refused mongo.CommandError) error {
	cause := fmt.Errorf("mongodb: error %d %s", refused.Code, refused.Name)
	message, isQueryFault := queryFaults[refused.Code]
	switch {
	case isQueryFault:
		return &fault.Error{Code: fault.InvalidQuery, Message: message, Cause: cause}
	case refused.Code == codeMaxTimeExpired:
		return fault.AsError(context.DeadlineExceeded)
	case refused.Code == codeUnauthorized:
		return wrongURI("mongodb refused a read: ", " needs a user with the read role on the app's database")
	}
	err := fault.MongoDB.Outage(cause)
	err.Message = "MongoDB failed on this request. Try again shortly, and with a simpler filter if it keeps failing."
	return err
}

// setupFailed keeps only causes that are known not to quote the URI.
func setupFailed(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fault.MongoDB.Outage(fmt.Errorf("mongodb: %w", lookup))
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return wrongURI("mongodb: a file that ", " names cannot be read: "+file.Err.Error())
	}
	return wrongURI("mongodb: the driver does not accept the host or the options of ", "")
}

// The options that give a Client its URI, as the operator is told of them.
const (
	readOption  = "mongo_uri"
	writeOption = "mongo_write_uri (by default mongo_uri)"
)

// uriError is a cause that the operator mends in a URI. Its sentence names the option. One Client
// may serve both, so only the operation knows which: see [writeFailure].
type uriError struct{ before, option, after string }

func (e uriError) Error() string { return e.before + e.option + e.after }

// wrongURI takes the words before and after the option's name.
func wrongURI(before, after string) error {
	return misconfigured(uriError{before: before, option: readOption, after: after})
}

func misconfigured(cause error) error {
	err := fault.MongoDB.Outage(cause)
	err.Message = "This server is not set up correctly for its database. " +
		"Your credentials are not the cause; the operator's log says what is."
	return err
}
