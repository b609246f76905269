package caddymodule

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	memberInterval = time.Second
	probeName      = "node:v1:probe"
	sharedKeyName  = "node:v1:signing_key"
	// sharedKeyLifetime counts from when a node last ran, and outlasts all that the key signed.
	sharedKeyLifetime = 400 * 24 * time.Hour
)

// A member is this node's part in an endpoint that has a store. It watches whether the store
// works, and keeps the signing key equal to that of the other nodes.
type member struct {
	live        *live
	store       *store.Redis
	join, leave func()
	checked     chan struct{} // closed once the store has been tried
	connected   atomic.Bool

	// Only run uses these.
	key           []byte
	reconnections int64
}

func newMember(l *live, shared *store.Redis) *member {
	ctx, leave := context.WithCancel(context.Background())
	m := &member{live: l, store: shared, leave: leave, checked: make(chan struct{})}
	m.join = sync.OnceFunc(func() { go m.run(ctx) })
	return m
}

func (m *member) run(ctx context.Context) {
	tried := sync.OnceFunc(func() { close(m.checked) })
	defer tried()
	for first := true; ; first = false {
		config := m.live.inForce()
		if config == nil {
			return
		}
		err := m.check(ctx, config)
		switch was := m.connected.Swap(err == nil); {
		case ctx.Err() != nil:
		case err != nil && (was || first):
			config.Logger.Error("the store does not work: this node is not ready, and refuses what needs it", "cause", err.Error())
		case err == nil && !was:
			config.Logger.Info("the store works: this node is ready")
		}
		tried()
		select {
		case <-ctx.Done():
			return
		case <-time.After(memberInterval):
		}
	}
}

// check writes and listens, since a replica or a narrow ACL would pass a mere ping.
func (m *member) check(ctx context.Context, config *mcp.Config) error {
	shared, reconnections := m.store, m.store.Reconnections()
	if config.Secret == nil {
		if err := m.agreeOnKey(ctx); err != nil {
			return err
		}
	}
	if err := shared.Set(ctx, probeName, nil, time.Minute); err != nil {
		return err
	}
	stop, err := shared.Subscribe(ctx, probeName, func([]byte) {})
	if err != nil {
		return err
	}
	stop()
	if reconnections != m.reconnections {
		m.reconnections = reconnections
		m.live.reconfigure(m.key)
	}
	return nil
}

// agreeOnKey takes the store's key. A store that has none is given the one in use, so that
// sessions outlast a store that restarts empty.
func (m *member) agreeOnKey(ctx context.Context) error {
	shared, offer := m.store, m.key
	if offer == nil {
		offer = make([]byte, signingKeySize)
		_, _ = rand.Read(offer) // never fails
	} else if renewed, err := shared.Swap(ctx, sharedKeyName, offer, offer, sharedKeyLifetime); renewed || err != nil {
		return err
	}
	if _, err := shared.Add(ctx, sharedKeyName, offer, sharedKeyLifetime); err != nil {
		return err
	}
	key, _, err := shared.Get(ctx, sharedKeyName)
	if err != nil {
		return err
	}
	if len(key) != signingKeySize {
		return errors.New("its signing key is missing or damaged: set the secret option")
	}
	if !bytes.Equal(key, m.key) {
		m.key = key
		m.live.reconfigure(key)
	}
	return nil
}

func (m *member) awaitFirstCheck(ctx context.Context) {
	select {
	case <-m.checked:
	case <-ctx.Done():
	}
}
