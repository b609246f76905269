package store

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// redisTimeout bounds each operation, and so how long a silent server holds up a request.
const redisTimeout = 2 * time.Second

var (
	//go:embed redis_swap.lua
	swapSource string
	//go:embed redis_hold.lua
	holdSource string
	//go:embed redis_spend.lua
	spendSource string

	swapScript  = redis.NewScript(swapSource)
	holdScript  = redis.NewScript(holdSource)
	spendScript = redis.NewScript(spendSource)
)

// Redis is the [Store] of several processes, on one Redis or Valkey server. Only that server's
// clock counts. Names are hashed, since they are made of session ids and principals; values and
// messages are kept as they are given.
type Redis struct {
	options       redis.Options
	client        atomic.Pointer[redis.Client]
	bus           *bus
	reconnections atomic.Int64

	values, budgets, pools, topics namespace

	running context.Context //nolint:containedctx // the store's lifetime
	stop    context.CancelFunc
}

var _ Store = (*Redis)(nil)

// NewRedis returns a store that connects on first use, and again after any outage.
func NewRedis(config RedisConfig) (*Redis, error) {
	options, err := config.options()
	if err != nil {
		return nil, err
	}
	prefix := config.prefix()
	r := &Redis{
		options: *options,
		values:  prefix + "value:",
		budgets: prefix + "budget:",
		pools:   prefix + "pool:",
		// Unlike keys, channels are common to all of a server's databases.
		topics: prefix + namespace(fmt.Sprintf("topic:%d:", options.DB)),
	}
	r.running, r.stop = context.WithCancel(context.Background())
	r.client.Store(r.newClient())
	r.bus = newBus(r.running, r.newClient(), r.dropConnections)
	return r, nil
}

func (r *Redis) newClient() *redis.Client {
	options := r.options
	return redis.NewClient(&options)
}

// dropConnections follows an outage. A pool cannot tell that an idle connection has died, over TLS
// or behind a broken link, and each such connection would cost a request.
func (r *Redis) dropConnections() {
	r.reconnections.Add(1)
	old := r.client.Swap(r.newClient())
	time.AfterFunc(redisTimeout, func() { _ = old.Close() })
	if r.running.Err() != nil {
		_ = r.Close()
	}
}

// Reconnections grows after each outage, in which messages and even values may have been lost.
func (r *Redis) Reconnections() int64 { return r.reconnections.Load() }

type namespace string

func (n namespace) of(name string) string { return string(n) + hashed(name) }

func hashed(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

// milliseconds rounds up, so that no lifetime becomes zero.
func milliseconds(d time.Duration) int64 { return (d - 1).Milliseconds() + 1 }

// do runs one operation. A failed one is never repeated, since it may have taken effect.
func (r *Redis) do(ctx context.Context, operation func(context.Context) error) error {
	if r.running.Err() != nil {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r.bus.start()
	bounded, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	err := operation(bounded)
	switch {
	case err == nil || errors.Is(err, ErrFull):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case redis.IsOOMError(err):
		return ErrFull
	default:
		// Flattened, so that no caller takes the store's deadline for its own.
		return fmt.Errorf("store: redis at %s: %s", r.options.Addr, err.Error())
	}
}

// run runs a script that returns a number.
func (r *Redis) run(ctx context.Context, script *redis.Script, key string, args ...any) (n int64, err error) {
	err = r.do(ctx, func(ctx context.Context) (err error) {
		n, err = script.Run(ctx, r.client.Load(), []string{key}, args...).Int64()
		return err
	})
	return n, err
}

// Get implements [Store].
func (r *Redis) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	err = r.do(ctx, func(ctx context.Context) error {
		text, err := r.client.Load().Get(ctx, r.values.of(key)).Result()
		if errors.Is(err, redis.Nil) {
			return nil
		}
		if err != nil {
			return err
		}
		value, found = []byte(text), true
		return nil
	})
	return value, found, err
}

// Set implements [Store].
func (r *Redis) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if ttl <= 0 {
		return errLifetime
	}
	return r.do(ctx, func(ctx context.Context) error {
		return r.client.Load().Do(ctx, "set", r.values.of(key), value, "px", milliseconds(ttl)).Err()
	})
}

// Add implements [Store].
func (r *Redis) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	return r.Swap(ctx, key, nil, append([]byte{}, value...), ttl)
}

// Swap implements [Store].
func (r *Redis) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	if ttl <= 0 && next != nil {
		return false, errLifetime
	}
	n, err := r.run(ctx, swapScript, r.values.of(key), old != nil, old, next != nil, next, milliseconds(ttl))
	return n == 1, err
}

// Hold implements [Store].
func (r *Redis) Hold(ctx context.Context, pool, member string, limit int, ttl time.Duration) (bool, error) {
	if ttl <= 0 {
		return false, errLifetime
	}
	n, err := r.run(ctx, holdScript, r.pools.of(pool), hashed(member), limit, milliseconds(ttl))
	return n == 1, err
}

// Release implements [Store].
func (r *Redis) Release(ctx context.Context, pool, member string) error {
	return r.do(ctx, func(ctx context.Context) error {
		return r.client.Load().ZRem(ctx, r.pools.of(pool), hashed(member)).Err()
	})
}

// Spend implements [Store].
func (r *Redis) Spend(ctx context.Context, key string, cost, limit int, window time.Duration) (time.Duration, error) {
	if window <= 0 {
		return 0, errLifetime
	}
	if cost < 0 {
		return 0, errCost
	}
	wait, err := r.run(ctx, spendScript, r.budgets.of(key), cost, limit, milliseconds(window), bucketsPerWindow)
	return time.Duration(wait) * time.Microsecond, err
}

// Publish implements [Store].
func (r *Redis) Publish(ctx context.Context, topic string, message []byte) (heard bool, err error) {
	err = r.do(ctx, func(ctx context.Context) error {
		nodes, err := r.client.Load().Publish(ctx, r.topics.of(topic), message).Result()
		heard = nodes > 0
		return err
	})
	return heard, err
}

// Subscribe implements [Store]. A subscription outlasts an outage, but hears nothing during it.
func (r *Redis) Subscribe(ctx context.Context, topic string, deliver func([]byte)) (stop func(), err error) {
	err = r.do(ctx, func(ctx context.Context) (err error) {
		stop, err = r.bus.subscribe(ctx, r.topics.of(topic), deliver)
		return err
	})
	return stop, err
}

// Close implements [Store].
func (r *Redis) Close() error {
	r.stop()
	_ = r.bus.client.Close() // it has no pooled connection, and fails only if it is closed
	if err := r.client.Load().Close(); !errors.Is(err, redis.ErrClosed) {
		return err
	}
	return nil
}
