package load

import (
	"context"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// StartJob returns the context of a change that goes on after its request. Until end is called it has a
// pinned Ticket of its own under the same owner, which is charged the bytes that the request hands over.
func StartJob(ctx context.Context, bytes int) (_ context.Context, end func()) {
	request := From(ctx)
	ctx = Detach(context.WithoutCancel(ctx))
	if request == nil {
		return ctx, func() {}
	}
	ctx, job := request.controller.Open(ctx, request.owner, nil)
	job.isTrusted = request.isTrusted
	// It holds nothing yet, so it cannot have given way.
	job.setPinned(true)
	job.ChargeAnyway(bytes)
	return ctx, job.Close
}

type reportKey struct{}

// WithReport returns a context in which [Report] calls report, even after the request has ended.
func WithReport(ctx context.Context, report func(context.Context, fault.Limit)) context.Context {
	return context.WithValue(ctx, reportKey{}, report)
}

// Report tells the operator of a refusal for load that will not be its request's error. It ignores any other.
func Report(ctx context.Context, err error) {
	report, ok := ctx.Value(reportKey{}).(func(context.Context, fault.Limit))
	limit := fault.LimitOf(err)
	if ok && limit != "" {
		report(ctx, limit)
	}
}
