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
	journalFolder       = "parse_mcp/journal"
	storedRecordVersion = 1
	lockCount           = 64
	sweepInterval       = 24 * time.Hour
	// The journal holds row data, which should not outstay its time for long.
	journalSweepInterval = 10 * time.Minute
)

// Records keeps sign-in grants, or the journal, in Caddy's storage, where there is no shared store.
type Records struct {
	storage  Storage
	folder   string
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
func NewGrants(lifetime context.Context, storage Storage, logger *slog.Logger) *Records {
	return &Records{
		storage:  storage,
		folder:   grantsFolder,
		lifetime: lifetime,
		logger:   logger,
		sweeps:   rate.Sometimes{Interval: sweepInterval},
	}
}

// NewJournal is NewGrants for the journal's records.
func NewJournal(lifetime context.Context, storage Storage, logger *slog.Logger) *Records {
	records := NewGrants(lifetime, storage, logger)
	records.folder = journalFolder
	records.sweeps.Interval = journalSweepInterval
	return records
}

// KeepSwept deletes expired records until the lifetime ends, even if no more are written.
func (r *Records) KeepSwept() {
	ticker := time.NewTicker(r.sweeps.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-r.lifetime.Done():
			return
		case <-ticker.C:
			r.sweep(r.lifetime)
		}
	}
}

func (r *Records) pathOf(key string) string {
	return path.Join(r.folder, strings.ReplaceAll(key, ":", "-")+".json")
}

// Get implements oauth.Records.
func (r *Records) Get(ctx context.Context, key string) ([]byte, bool, error) {
	value, err := r.load(ctx, r.pathOf(key))
	return value, value != nil, err
}

// load returns nil for a record that is missing or has expired.
func (r *Records) load(ctx context.Context, name string) ([]byte, error) {
	data, err := r.storage.Load(ctx, name)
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
			"deleting it signs one user out, or forgets one change", name)
	}
	if time.Now().After(record.Expires) {
		return nil, nil
	}
	return record.Value, nil
}

// Swap implements oauth.Records.
func (r *Records) Swap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	r.sweeps.Do(func() { go r.sweep(r.lifetime) })
	return r.swap(ctx, r.pathOf(key), old, next, ttl)
}

func (r *Records) swap(
	ctx context.Context, name string, old, next []byte, ttl time.Duration,
) (swapped bool, err error) {
	local := &r.locks[crc32.ChecksumIEEE([]byte(name))%lockCount]
	local.Lock()
	defer local.Unlock()
	lock := "parse_mcp_" + path.Base(name)
	if err := r.storage.Lock(ctx, lock); err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, r.storage.Unlock(context.WithoutCancel(ctx), lock)) }()

	value, err := r.load(ctx, name)
	if err != nil || !bytes.Equal(value, old) {
		return false, err
	}
	if next == nil {
		return true, r.storage.Delete(ctx, name)
	}
	data, err := json.Marshal(storedRecord{Version: storedRecordVersion, Expires: time.Now().Add(ttl), Value: next})
	if err != nil {
		return false, err
	}
	return true, r.storage.Store(ctx, name, data)
}

// sweep deletes expired records, which the storage would keep for ever.
func (r *Records) sweep(ctx context.Context) {
	names, failure := r.storage.List(ctx, r.folder, false)
	for _, name := range names {
		if path.Ext(name) != ".json" || ctx.Err() != nil { // a write that is under way has another name
			continue
		}
		value, err := r.load(ctx, name)
		if err == nil && value == nil {
			_, err = r.swap(ctx, name, nil, nil, 0)
		}
		if err != nil {
			failure = err
		}
	}
	if failure != nil && !errors.Is(failure, fs.ErrNotExist) && ctx.Err() == nil {
		r.logger.WarnContext(ctx, "expired records could not all be deleted",
			"folder", r.folder, "cause", failure.Error())
	}
}
