package store

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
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

	swapScript  = newScript(swapSource)
	holdScript  = newScript(holdSource)
	spendScript = newScript(spendSource)
)

// Redis is the [Store] of several processes, on one Redis or Valkey primary at a time. Only that
// server's clock counts. Names are hashed, since they are made of session ids and principals; values
// and messages are kept as they are given.
//
// A write of a value waits for the primary's replicas: see [RedisConfig.WaitReplicas]. Budgets and pools
// do not wait, so a failover can forget their latest moments.
type Redis struct {
	deployment *deployment
	// finder is nil for a server at one address.
	finder        *finder
	client        atomic.Pointer[redis.Client]
	bus           *bus
	reconnections atomic.Int64
	lastFailure   atomic.Pointer[time.Time]

	values, budgets, pools, topics namespace

	running context.Context //nolint:containedctx // the store's lifetime
	stop    context.CancelFunc
}

var _ Store = (*Redis)(nil)

// NewRedis returns a store that connects on first use, and again after any outage.
func NewRedis(config RedisConfig) (*Redis, error) {
	d, err := config.read()
	if err != nil {
		return nil, err
	}
	prefix := config.prefix(d.topology)
	r := &Redis{
		deployment: d,
		values:     prefix + "value:",
		budgets:    prefix + "budget:",
		pools:      prefix + "pool:",
		// Unlike keys, channels are common to all of a server's databases.
		topics: prefix + namespace(fmt.Sprintf("topic:%d:", d.options.DB)),
	}
	r.running, r.stop = context.WithCancel(context.Background())
	if d.topology != oneAddress {
		r.finder = newFinder(r.running, d, string(prefix), r.followPrimary)
	}
	r.client.Store(r.newClient())
	r.bus = newBus(r.running, r.newClient(), r.dropConnections, r.noteFailure)
	return r, nil
}

func (r *Redis) newClient() *redis.Client {
	options := r.deployment.options
	if r.finder != nil {
		options.Dialer = r.finder.dialPrimary
	}
	return redis.NewClient(&options)
}

// followPrimary leaves a server that may still answer, and is no longer the primary.
func (r *Redis) followPrimary() {
	r.dropConnections()
	r.bus.reconnect()
}

func (r *Redis) noteFailure() {
	r.lastFailure.Store(new(time.Now()))
	if r.finder != nil {
		r.finder.hurry()
	}
}

// LastFailure returns when the store last failed this node, or the zero time.
func (r *Redis) LastFailure() time.Time {
	if last := r.lastFailure.Load(); last != nil {
		return *last
	}
	return time.Time{}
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
	}
	r.noteFailure()
	// Flattened, so that no caller takes the store's deadline for its own.
	return fmt.Errorf("store: redis at %s: %s%s", r.address(), errorText(err), r.adviceOn(err))
}

// errorText leaves out the arguments that a server repeats when it does not know a command. Those of AUTH
// are the password, and those of a write its value.
func errorText(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return text
}

func (r *Redis) address() string {
	if r.finder != nil {
		return r.finder.describe()
	}
	return r.deployment.options.Addr
}

// adviceOn names the form of URL that a server of another kind needs.
func (r *Redis) adviceOn(err error) string {
	_, isMoved := redis.IsMovedError(err)
	switch {
	case r.finder != nil:
		return ""
	case isMoved:
		return "; this server is part of a cluster, whose URL starts with redis+cluster://"
	case redis.HasErrorPrefix(err, "unknown command"):
		return "; if this server is a sentinel, its URL starts with redis+sentinel://"
	}
	return ""
}

// call sends one request as an operation of its own.
func (r *Redis) call(ctx context.Context, q request) (reply any, err error) {
	err = r.do(ctx, func(ctx context.Context) (err error) {
		reply, err = r.send(ctx, q)
		return err
	})
	return reply, err
}

// number is call for a request whose reply is a number.
func (r *Redis) number(ctx context.Context, q request) (int64, error) {
	reply, err := r.call(ctx, q)
	if err != nil {
		return 0, err
	}
	return redis.NewCmdResult(reply, nil).Int64()
}

// Get implements [Store].
func (r *Redis) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	reply, err := r.call(ctx, command("get", r.values.of(key)))
	text, found := reply.(string)
	if err != nil || !found {
		return nil, false, err
	}
	return []byte(text), true, nil
}

// Set implements [Store].
func (r *Redis) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if ttl <= 0 {
		return errLifetime
	}
	set := command("set", r.values.of(key), value, "px", milliseconds(ttl))
	set.mustLast = true
	_, err := r.call(ctx, set)
	return err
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
	swap := swapScript.on(r.values.of(key), old != nil, old, next != nil, next, milliseconds(ttl))
	swap.mustLast = true
	n, err := r.number(ctx, swap)
	return n == 1, err
}

// Hold implements [Store].
func (r *Redis) Hold(ctx context.Context, pool, member string, limit int, ttl time.Duration) (bool, error) {
	if ttl <= 0 {
		return false, errLifetime
	}
	n, err := r.number(ctx, holdScript.on(r.pools.of(pool), hashed(member), limit, milliseconds(ttl)))
	return n == 1, err
}

// Release implements [Store].
func (r *Redis) Release(ctx context.Context, pool, member string) error {
	_, err := r.call(ctx, command("zrem", r.pools.of(pool), hashed(member)))
	return err
}

// Spend implements [Store].
func (r *Redis) Spend(ctx context.Context, key string, cost, limit int, window time.Duration) (time.Duration, error) {
	if window <= 0 {
		return 0, errLifetime
	}
	if cost < 0 {
		return 0, errCost
	}
	wait, err := r.number(ctx, spendScript.on(r.budgets.of(key), cost, limit, milliseconds(window), bucketsPerWindow))
	return time.Duration(wait) * time.Microsecond, err
}

// Publish implements [Store].
func (r *Redis) Publish(ctx context.Context, topic string, message []byte) (heard bool, err error) {
	nodes, err := r.number(ctx, command("publish", r.topics.of(topic), message))
	return nodes > 0, err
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
