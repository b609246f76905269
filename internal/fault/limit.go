package fault

import (
	"errors"
	"time"
)

// Limit names a bound on load. It labels a metric, so it must not vary.
type Limit string

// The limits. Those that an operator can set go by the name of their option.
const (
	LimitCalls        Limit = "max_concurrent_calls"
	LimitMemory       Limit = "max_call_memory"
	LimitBody         Limit = "max_body_size"
	LimitStreams      Limit = "max_streams"
	LimitSessions     Limit = "max_sessions"
	LimitSubscription Limit = "max_subscriptions_per_session"
	LimitHeavyQueries Limit = "max_heavy_queries"
	LimitScanRows     Limit = "max_scan_rows"
	LimitRate         Limit = "rate_limit"
	LimitEmbedBudget  Limit = "embed_budget"
	LimitApprovals    Limit = "approvals"
	LimitEndings      Limit = "ended_sessions"
	LimitNewCallers   Limit = "new_callers"
	LimitSignIns      Limit = "sign_ins"
	LimitLargeReplies Limit = "large_replies"
	LimitQueryCost    Limit = "query_cost"
	LimitFileSize     Limit = "file_size"
	LimitFileCost     Limit = "file_cost"
	LimitDecoders     Limit = "file_decoders"
	LimitBulkRows     Limit = "max_bulk_rows"
	LimitBulkJobs     Limit = "bulk_jobs"
	LimitBulkBatches  Limit = "bulk_batches"
	LimitDownloads    Limit = "downloads"
	LimitDownloadRows Limit = "max_download_rows"
	LimitJournal      Limit = "journal"
)

// Refusal returns the [RateLimited] Error of a caller who has to wait for room under the limit.
func (l Limit) Refusal(retryAfter time.Duration, format string, args ...any) *Error {
	err := l.Errorf(RateLimited, format, args...)
	err.RetryAfter = retryAfter
	return err
}

// Errorf returns the Error of a call that passes the limit, and would at any time.
func (l Limit) Errorf(code Code, format string, args ...any) *Error {
	err := Errorf(code, format, args...)
	err.limit = l
	return err
}

// Mark makes err a refusal under the limit, and returns it.
func (l Limit) Mark(err *Error) *Error {
	err.limit = l
	return err
}

// LimitOf returns the limit for which a request was refused, or "" if it was not for load.
func LimitOf(err error) Limit {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.limit
	}
	return ""
}

// CausedBy returns a refusal for load with the principal that the log should name, and any other error as it is.
func CausedBy(err error, principal string) error {
	if LimitOf(err) == "" {
		return err
	}
	refusal := *AsError(err)
	refusal.principal = principal
	return &refusal
}

// PrincipalOf returns what [CausedBy] has added, or "".
func PrincipalOf(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.principal
	}
	return ""
}
