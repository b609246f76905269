package backend

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// The keys of the cached schemas.
const (
	fromParse = "parse"
	fromMongo = "mongodb"
)

// How long [Backend.SchemaEvenIfDown] waits for a Parse Server that last answered, or last did not.
const (
	patienceWhenUp   = time.Second
	patienceWhenDown = 100 * time.Millisecond
)

// parseHealth is what the reads of the schema have shown.
type parseHealth struct {
	isDown, keyWorks atomic.Bool
	// wasBypassed means that callers have been let in with no proof of the master key.
	wasBypassed atomic.Bool
}

func newSchemaCache(ttl time.Duration) *cache.Cache[*security.Schema] {
	const sources = 2
	return cache.NewRenewing[*security.Schema](sources, cmp.Or(ttl, DefaultCacheTTL), LookupTimeout)
}

// ReadsSchema reports whether there is any way to read the schema.
func (b *Backend) ReadsSchema() bool { return b.hasMasterKey() || b.Mongo != nil }

// Schema comes from Parse Server where it can, so that reads through it never depend on our own
// way to the database. It returns nil, and no error, if there is no way to read it.
func (b *Backend) Schema(ctx context.Context) (*security.Schema, error) {
	if b.hasMasterKey() {
		return b.ParseSchema(ctx)
	}
	return b.MongoSchema(ctx)
}

// ParseSchema returns the schema as Parse Server gives it. It needs the master key, and proves it.
func (b *Backend) ParseSchema(ctx context.Context) (*security.Schema, error) {
	return b.schemas.Get(ctx, fromParse, b.readParseSchema)
}

func (b *Backend) readParseSchema(ctx context.Context) (*security.Schema, error) {
	schema, err := b.Parse.Schema(ctx)
	isDown := parse.IsDown(err)
	b.health.isDown.Store(isDown)
	if !isDown {
		b.health.keyWorks.Store(err == nil)
	}
	return schema, err
}

// MongoSchema returns the schema as MongoDB stores it, or nil with no MongoURI.
func (b *Backend) MongoSchema(ctx context.Context) (*security.Schema, error) {
	if b.Mongo == nil {
		return nil, nil
	}
	return b.schemas.Get(ctx, fromMongo, b.Mongo.Schema)
}

// SchemaEvenIfDown is ParseSchema, or MongoSchema while Parse Server gives no answer. It needs both.
// Since it proves no key, call [Backend.CheckMasterKey] before reading with that.
func (b *Backend) SchemaEvenIfDown(ctx context.Context) (*security.Schema, error) {
	patience := QueueTimeout
	switch {
	case b.health.isDown.Load():
		patience = patienceWhenDown
	case b.health.keyWorks.Load():
		patience = patienceWhenUp
	}
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	schema, err := b.ParseSchema(wait)
	if err == nil || !parse.IsDown(err) && wait.Err() == nil {
		return schema, err
	}
	b.health.wasBypassed.Store(true)
	if stored, err := b.MongoSchema(ctx); err == nil {
		return stored, nil
	}
	return b.ParseSchema(ctx)
}

// CheckMasterKey fails if the key is in doubt. With a wrong one, Parse Server answers as to the public.
func (b *Backend) CheckMasterKey() error {
	if b.health.wasBypassed.Load() && !b.health.keyWorks.Load() {
		return fault.ParseServer.Outage(errors.New("parse server has not accepted the master key yet"))
	}
	return nil
}

// ForgetSchema makes a change to the schema count at once.
func (b *Backend) ForgetSchema() {
	b.schemas.Forget(fromParse)
	b.schemas.Forget(fromMongo)
}
