package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// Aggregator runs stages on a class's collection, and yields each result until yield returns false.
type Aggregator interface {
	Aggregate(ctx context.Context, class string, stages bson.A, yield func(json.RawMessage) bool) error
	// AggregateInMemory fails where Aggregate would go on with temporary files.
	AggregateInMemory(ctx context.Context, class string, stages bson.A, yield func(json.RawMessage) bool) error
}

// aggregate keeps a plan that can make more than it reads from filling the database's disk.
func (p *Plan) aggregate(ctx context.Context, db Aggregator, yield func(json.RawMessage) bool) error {
	if p.compiled.amplifies {
		return db.AggregateInMemory(ctx, p.Class, p.Stages, yield)
	}
	return db.Aggregate(ctx, p.Class, p.Stages, yield)
}

var errTooDeep = errors.New("pipeline: a value lies below the unrolled levels")

// Run yields the results of a plan that has its supplies. Few rows are deeper than the unrolled levels,
// so the plan goes without the loop for those, and starts again with it if it meets one.
func (p *Plan) Run(ctx context.Context, db Aggregator, yield func(json.RawMessage) bool) error {
	var given transcript
	err := p.explain(p.aggregate(ctx, db, func(result json.RawMessage) bool {
		given.add(result)
		return yield(result)
	}))
	if !errors.Is(err, errTooDeep) {
		return err
	}
	request := p.request
	request.inLoop = true
	deeper, err := p.again(ctx, request, p.compiled.supplies)
	if err != nil {
		return err
	}
	return deeper.resume(ctx, db, &given, yield)
}

// again compiles the plan anew, with the limits that it has been given.
func (p *Plan) again(ctx context.Context, request Request, supplies []*supply) (*Plan, error) {
	plan, err := compile(ctx, p.compiled.db, request, supplies)
	if err != nil {
		return nil, err
	}
	for _, n := range p.limits {
		plan.Limit(n)
	}
	return plan, plan.checkSupplied()
}

// resume yields the results after those that were given already, which must come first again.
func (p *Plan) resume(ctx context.Context, db Aggregator, given *transcript, yield func(json.RawMessage) bool) error {
	var repeated transcript
	repeated.hash.SetSeed(given.hash.Seed())
	err := p.aggregate(ctx, db, func(result json.RawMessage) bool {
		if repeated.count == given.count {
			return yield(result)
		}
		repeated.add(result)
		return repeated.count < given.count || repeated.equals(given)
	})
	if err == nil && !repeated.equals(given) {
		return fault.Errorf(fault.Unavailable, "The results changed during this call. Add a $sort, or try again.")
	}
	return p.explain(err)
}

// transcript stands for a sequence of results.
type transcript struct {
	count int
	hash  maphash.Hash
}

func (t *transcript) add(result json.RawMessage) {
	t.count++
	// Writing to a hash cannot fail.
	_, _ = t.hash.Write(result)
}

func (t *transcript) equals(other *transcript) bool {
	return t.count == other.count && t.hash.Sum64() == other.hash.Sum64()
}
