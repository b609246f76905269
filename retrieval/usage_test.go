package retrieval_test

import (
	"context"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
)

func ExampleMeasure() {
	ctx, job := retrieval.Measure(context.Background())
	retrieval.Record(ctx, retrieval.Usage{Calls: 1, Tokens: 40})

	ctx, step := retrieval.Measure(ctx)
	retrieval.Record(ctx, retrieval.Usage{Calls: 1, Tokens: 2, CostUSD: 0.5})

	fmt.Printf("%+v\n%+v\n", step.Usage(), job.Usage())
	// Output:
	// {Calls:1 Tokens:2 CostUSD:0.5}
	// {Calls:2 Tokens:42 CostUSD:0.5}
}
