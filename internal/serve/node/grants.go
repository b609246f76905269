package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	grantsFolder        = "parse_mcp/grants"
	storedRecordVersion = 1
	lockCount           = 64
	sweepInterval       = 24 * time.Hour
)

// Grants keeps sign-in grants in Caddy's storage, where there is no shared store.
type Grants struct {
	storage  Storage
	lifetime context.Context //nolint:containedctx // the config's, which ends a sweep
	logger   *slog.Logger

	// locks spares requests of this process the storage's lock, whose waiters poll once a second.
	locks  [lockCount]sync.Mutex
	sweeps rate.Sometimes
}

type storedRecord struct {
	Version int       `json:"version"`
	Expires time.Time `json:"expires"`
	Value   []byte    `json:"value"`
}

// NewGrants returns the grants in a storage. Sweeps of expired ones end with the lifetime.
func NewGrants(lifetime context.Context, storage Storage, logger *slog.Logger) *Grants {
	return &Grants{
		storage:  storage,
		lifetime: lifetime,
		logger:   logger,
		sweeps:   rate.Sometimes{Interval: sweepInterval},
	}
}

func recordPath(key string) string {
	return path.Join(grantsFolder, strings.ReplaceAll(key, ":", "-")+".json")
}

// Get implements oauth.Records.
func (g *Grants) Get(ctx context.Context, key string) ([]byte, bool, error) {
	value, err := g.load(ctx, recordPath(key))
	return value, value != nil, err
}

// load returns nil for a record that is missing or has expired.
func (g *Grants) load(ctx context.Context, name string) ([]byte, error) {
	data, err := g.storage.Load(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var record storedRecord
	err = json.Unmarshal(data, &record)
	if err != nil || record.Version != storedRecordVersion {
		return nil, fmt.Errorf("%s in Caddy's storage is damaged, or from a newer parse_mcp: "+
			"deleting it signs one user out", name)
	}
	if time.Now().After(record.Expires) {
		return nil, nil
	}
	return record.Value, nil
}

// Swap implements oauth.Records.
func (g *Grants) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	g.sweeps.Do(func() { go g.sweep(g.lifetime) })
	return g.swap(ctx, recordPath(key), old, next, ttl)
}

func (g *Grants) swap(ctx context.Context, name string, old, next []byte, ttl time.Duration) (swapped bool, err error) {
	local := &g.locks[crc32.ChecksumIEEE([]byte(name))%lockCount]
	local.Lock()
	defer local.Unlock()
	lock := "parse_mcp_" + path.Base(name)
	if err := g.storage.Lock(ctx, lock); err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, g.storage.Unlock(context.WithoutCancel(ctx), lock)) }()

	value, err := g.load(ctx, name)
	if err != nil || !bytes.Equal(value, old) {
		return false, err
	}
	if next == nil {
		return true, g.storage.Delete(ctx, name)
	}
	data, err := json.Marshal(storedRecord{Version: storedRecordVersion, Expires: time.Now().Add(ttl), Value: next})
	if err != nil {
		return false, err
	}
	return true, g.storage.Store(ctx, name, data)
}

// sweep deletes expired records, which the storage would keep for ever.
func (g *Grants) sweep(ctx context.Context) {
	names, failure := g.storage.List(ctx, grantsFolder, false)
	for _, name := range names {
		if path.Ext(name) != ".json" || ctx.Err() != nil { // a write that is under way has another name
			continue
		}
		value, err := g.load(ctx, name)
		if err == nil && value == nil {
			_, err = g.swap(ctx, name, nil, nil, 0)
		}
		if err != nil {
			failure = err
		}
	}
	if failure != nil && !errors.Is(failure, fs.ErrNotExist) && ctx.Err() == nil {
		g.logger.WarnContext(ctx, "expired grants could not all be deleted", "cause", failure.Error())
	}
}
