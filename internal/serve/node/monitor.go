package node

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	checkInterval = time.Second
	riskInterval  = 5 * time.Second
	probeName     = "node:v1:probe"
	sharedKeyName = "node:v1:signing_key"
	// sharedKeyLifetime counts from when a node last ran, and outlasts all that the key signed.
	sharedKeyLifetime = 400 * 24 * time.Hour
)

// A storeMonitor is this node's membership of an endpoint that several nodes serve. It watches
// whether the store works, and keeps the signing key equal to that of the other nodes.
type storeMonitor struct {
	state       *State
	store       *store.Redis
	start, stop func()
	checked     chan struct{} // closed once the store has been tried
	works       atomic.Bool

	// Only run uses these.
	key           []byte
	reconnections int64
	hearsKeys     bool
	// risks are those that the log has been told of, and that still held at riskCheck.
	risks     []store.Risk
	riskCheck rate.Sometimes
}

func newStoreMonitor(state *State, shared *store.Redis) *storeMonitor {
	ctx, stop := context.WithCancel(context.Background())
	m := &storeMonitor{state: state, store: shared, stop: stop, checked: make(chan struct{})}
	m.riskCheck.Interval = riskInterval
	// A node serves reads while replicas are behind, and puts back a key that the store has lost.
	m.start = sync.OnceFunc(func() { go m.run(store.Expendable(ctx)) })
	return m
}

func (m *storeMonitor) run(ctx context.Context) {
	markChecked := sync.OnceFunc(func() { close(m.checked) })
	defer markChecked()
	for first := true; ; first = false {
		config := m.state.configInForce()
		if config == nil {
			return
		}
		err := m.check(ctx, config)
		worked := m.works.Swap(err == nil)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && (worked || first):
			const message = "the store does not work: this node is not ready, and refuses what needs it"
			config.Logger.Error(message, "cause", err.Error())
		case err == nil && !worked:
			config.Logger.Info("the store works: this node is ready")
		}
		markChecked()
		if err == nil {
			m.riskCheck.Do(func() { m.reportRisks(ctx, config.Logger) })
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkInterval):
		}
	}
}

// reportRisks warns once each time that a risk arises.
func (m *storeMonitor) reportRisks(ctx context.Context, logger *slog.Logger) {
	risks, err := m.store.Risks(ctx)
	if err != nil {
		return // The next check reports a store that does not work.
	}
	for _, risk := range risks {
		if !slices.ContainsFunc(m.risks, func(told store.Risk) bool { return told.Kind == risk.Kind }) {
			logger.WarnContext(ctx, "the store is at risk", "cause", risk.Problem, "fix", risk.Fix)
		}
	}
	m.risks = risks
}

// check writes and listens, since a replica or a narrow ACL would pass a mere ping.
func (m *storeMonitor) check(ctx context.Context, config *mcp.Config) error {
	reconnections := m.store.Reconnections()
	if config.Secret == nil {
		if err := m.agreeOnKey(ctx); err != nil {
			return err
		}
	}
	if err := m.store.Set(ctx, probeName, nil, time.Minute); err != nil {
		return err
	}
	unsubscribe, err := m.store.Subscribe(ctx, probeName, func([]byte) {})
	if err != nil {
		return err
	}
	unsubscribe()
	if !m.hearsKeys {
		if err := m.state.Witness.Listen(ctx, m.store); err != nil {
			return err
		}
		m.hearsKeys = true
	}
	if reconnections != m.reconnections {
		m.reconnections = reconnections
		m.state.reconfigure(m.key)
	}
	return nil
}

// agreeOnKey takes the store's key. A store that has none is given the one in use, so that
// sessions outlast a store that restarts empty.
func (m *storeMonitor) agreeOnKey(ctx context.Context) error {
	offer := m.key
	if offer == nil {
		offer = newSigningKey()
	} else {
		renewed, err := m.store.Swap(ctx, sharedKeyName, offer, offer, sharedKeyLifetime)
		if renewed || err != nil {
			return err
		}
	}
	if _, err := m.store.Add(ctx, sharedKeyName, offer, sharedKeyLifetime); err != nil {
		return err
	}
	key, _, err := m.store.Get(ctx, sharedKeyName)
	if err != nil {
		return err
	}
	if len(key) != signingKeySize {
		return errors.New("its signing key is missing or damaged: set the secret option")
	}
	if !bytes.Equal(key, m.key) {
		m.key = key
		m.state.reconfigure(key)
	}
	return nil
}

func (m *storeMonitor) awaitFirstCheck(ctx context.Context) {
	select {
	case <-m.checked:
	case <-ctx.Done():
	}
}
