package agent

import (
	"context"
	"errors"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/ctxtime"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/journal"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// batchRows is few, since Parse Server runs a whole batch at once and the app's requests wait behind it.
	batchRows = 50
	// batchBytes keeps a request under the limits of common proxies.
	batchBytes = 512 << 10
	// A batch that takes longer than slowBatch is followed by smaller ones, down to leastPacedRows.
	slowBatch      = time.Second
	leastPacedRows = 5
	// After each batch Parse Server is left alone for this part of the time that it took.
	restPart = 10

	stepTimeout = time.Minute
	// readmitInterval is how often the caller and the policy are looked at afresh.
	readmitInterval = time.Second
	rateLimitPause  = time.Second
)

// errOutOfTime means that work is left, and that nothing stands in its way.
var errOutOfTime = errors.New("the work has outlasted its time")

// A runner sends the rows of a plan, a batch at a time. Each batch is checked again and saved as
// pending before it is sent, and is sent once.
type runner struct {
	call *Call
	work *journal.Work
	// plan is nil until it is needed.
	plan  *journal.Plan
	facts *classFacts

	// bulk is the change as the caller could make it when they were last admitted.
	bulk     *bulk
	source   *undoSource
	admitted time.Time
	// rows is the size of the next batch, and mostRows the largest that has not been refused.
	rows, mostRows int
}

func newRunner(c *Call, work *journal.Work) *runner {
	return &runner{call: c, work: work, facts: new(classFacts), rows: batchRows, mostRows: batchRows}
}

// run works for as long as mayGoOn holds. It notes in the record why it stopped short, if it did.
func (r *runner) run(ctx context.Context, mayGoOn func() bool) error {
	r.work.Obstacle = ""
	var err error
	for err == nil && !r.work.IsDone() && !r.work.IsUndone {
		if !mayGoOn() {
			return errOutOfTime
		}
		err = r.within(ctx, r.step)
		r.call.Progress(r.work.Next, r.work.Matched)
	}
	if err != nil && !errors.Is(err, journal.ErrTakenOver) {
		r.work.Obstacle = r.obstacle(ctx, err)
	}
	if len(r.work.Doubts) > 0 && !r.work.IsUndone {
		// If they cannot be read they stay unknown, and a repeat of the call tries again.
		_ = r.within(ctx, func(ctx context.Context) error { return r.bulk.confirmDoubts(ctx, &r.work.Change) })
	}
	return err
}

// obstacle tells the operator what stopped the work, since the call itself succeeds, and words it for the caller.
func (r *runner) obstacle(ctx context.Context, err error) string {
	load.Report(ctx, err)
	failure := r.call.agent.app.report(ctx, err)
	if parse.IsUnknown(err) {
		return "No answer came from Parse Server."
	}
	return failure.Message
}

// within runs one step, as the caller now stands and with memory of its own.
func (r *runner) within(ctx context.Context, step func(context.Context) error) (err error) {
	defer recoverInto(&err)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	ctx, refund := load.CountMemory(ctx)
	defer refund()
	if time.Since(r.admitted) > readmitInterval {
		if err := r.admit(ctx); err != nil {
			return err
		}
	}
	return step(ctx)
}

// admit passes every gate again, so that a reload or a lost right stops the work.
func (r *runner) admit(ctx context.Context) error {
	caller, err := r.call.readmit(ctx)
	if errors.Is(err, ErrUnauthenticated) || (err == nil && caller.journalOwner() != r.call.agent.journalOwner()) {
		return security.Errorf(security.PermissionDenied, "Your credential has ended.")
	}
	if err != nil {
		return err
	}
	call := caller.newCall(r.call.request)
	if call.tool == nil {
		return caller.errUnknownTool(call.request.Tool)
	}
	if err := caller.permit(call.tool); err != nil {
		return err
	}
	if err := r.readRecords(ctx); err != nil {
		return err
	}
	b, err := call.openBulk(ctx, r.work.Kind, r.work.Class, r.source)
	if err != nil {
		return err
	}
	b.facts = r.facts
	if r.plan != nil {
		b.bind(r.plan)
	}
	r.bulk = b
	r.admitted = time.Now()
	return nil
}

// readRecords reads the plan, and what an undo takes back, unless they are at hand.
func (r *runner) readRecords(ctx context.Context) error {
	if r.work.Kind == journal.Undo && r.source == nil {
		source, err := r.call.loadSource(ctx, r.work.Source)
		if err != nil {
			return err
		}
		r.source = source
	}
	if r.plan != nil || r.work.IsDone() {
		return nil
	}
	plan, err := r.work.Plan(ctx)
	if err != nil {
		return err
	}
	// The plan outlasts this step, so it counts until the call or the job ends.
	if err := load.From(ctx).Charge(plan.Size()); err != nil {
		return err
	}
	r.plan = plan
	return nil
}

// step sends one batch.
func (r *runner) step(ctx context.Context) error {
	app := r.bulk.call.agent.app
	leave, err := app.awaitBatchTurn(ctx, r.call.agent.journalOwner())
	if err != nil {
		return err
	}
	defer leave()
	unsent := r.work.Change
	count := r.nextCount()
	edits, err := r.prepare(ctx, count)
	if err != nil {
		r.work.Change = unsent
		return r.adapt(ctx, count, err)
	}
	if len(edits) == 0 {
		return nil
	}
	started := time.Now()
	results, err := r.send(ctx, edits)
	switch {
	case parse.IsUnknown(err):
		r.work.GiveUpPending()
		return err
	case err != nil:
		r.work.Change = unsent
		return r.adapt(ctx, len(edits), err)
	}
	took := time.Since(started)
	r.bulk.settle(ctx, &r.work.Change, edits, results)
	r.pace(took)
	return nil
}

// pace leaves Parse Server room for the app, going by how long it took over a batch.
func (r *runner) pace(took time.Duration) {
	switch {
	case took > slowBatch:
		r.rows = min(max(r.rows/2, leastPacedRows), r.mostRows)
	case took < slowBatch/4:
		r.rows = min(2*r.rows, r.mostRows)
	}
	time.Sleep(min(took/restPart, slowBatch))
}

// prepare checks the next rows, and saves as pending those that may be sent.
func (r *runner) prepare(ctx context.Context, count int) ([]*rowEdit, error) {
	work := r.work
	checked, err := r.bulk.check(ctx, work.Next, count)
	if err != nil {
		return nil, err
	}
	if err := r.bulk.uploadChecked(ctx, checked); err != nil {
		return nil, err
	}
	var edits []*rowEdit
	for _, row := range checked {
		switch {
		case row.refusal != nil:
			work.Failed.Add(row.name, security.AsError(row.refusal).Message)
		case row.edit == nil:
			work.Skipped.Add(row.name, row.skip)
		default:
			edits = append(edits, row.edit)
			work.HasHidden = work.HasHidden || len(row.edit.hidden) > 0
		}
	}
	work.Next += len(checked)
	if len(edits) == 0 {
		return nil, nil
	}
	work.Pending, err = r.bulk.entriesFor(ctx, edits, !work.UndoUntil.IsZero())
	if err != nil {
		return nil, err
	}
	return edits, work.Save(ctx)
}

func (r *runner) nextCount() int {
	left := r.plan.Targets[r.work.Next:]
	count, size := 1, left[0].Size
	for count < min(r.rows, len(left)) && parse.CanBatch(left[0].ID) && parse.CanBatch(left[count].ID) {
		size += left[count].Size
		if size > batchBytes {
			break
		}
		count++
	}
	return count
}

func (r *runner) send(ctx context.Context, edits []*rowEdit) ([]parse.RowResult, error) {
	call := r.bulk.call
	rest, err := call.rest()
	if err != nil {
		return nil, err
	}
	writes := make([]parse.RowWrite, len(edits))
	for i, edit := range edits {
		writes[i] = edit.request(call.agent.app)
	}
	// A reply that was refused for memory would pass for a batch that was not made.
	load.Insist(ctx)
	return rest.WriteRows(ctx, r.work.Class, writes)
}

// adapt follows a batch that has provably not run. It returns nil if another may fare better.
func (r *runner) adapt(ctx context.Context, rows int, refusal error) error {
	lacksMemory := fault.LimitOf(refusal) == fault.LimitMemory
	isTooLarge := parse.WantsSmallerBatch(refusal) || lacksMemory
	// Memory that other calls hold comes back, so it says nothing of later batches.
	isCrowded := lacksMemory && fault.AsError(refusal).RetryAfter > 0
	switch {
	case parse.IsRateLimited(refusal), isCrowded && rows > 1:
		r.rows = max(rows/2, 1)
		return ctxtime.Sleep(ctx, rateLimitPause)
	case isTooLarge && rows > 1:
		r.mostRows = rows / 2
		r.rows = r.mostRows
		return nil
	}
	return refusal
}
