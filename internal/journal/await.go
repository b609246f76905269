package journal

import "context"

type awaitKey struct{}

// AwaitWhole returns a context under which a change of many rows stays with its call for as long as ctx
// lasts. It is for a process that ends with the call, and so has no background to leave the rest to.
func AwaitWhole(ctx context.Context) context.Context {
	return context.WithValue(ctx, awaitKey{}, ctx)
}

// IsAwaited reports whether a caller of [AwaitWhole] is still waiting, whatever deadline ctx has got since.
func IsAwaited(ctx context.Context) bool {
	waiting, ok := ctx.Value(awaitKey{}).(context.Context)
	return ok && waiting.Err() == nil
}
