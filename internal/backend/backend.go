// Package backend holds the ways to one Parse app: a Parse client, one MongoDB pool for each URI,
// LiveQuery, the schema cache, and the look-ups of callers. All that serves an endpoint shares them. It
// decides no policy, and contacts nothing until a client is used.
package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/livequery"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// DefaultCacheTTL is how long a schema or an identity is remembered.
	DefaultCacheTTL = 5 * time.Second
	// LookupTimeout is under the timeout of every tool that needs a look-up, so that a silent
	// server is reported as such.
	LookupTimeout = 8 * time.Second
	// minTriggerTTL keeps a server with no caching from probing for triggers on every read.
	minTriggerTTL = time.Second

	// MaxCallers is how many callers are remembered.
	MaxCallers = 20_000
	// QueueTimeout bounds the look-up of one caller, with its wait behind those of others.
	QueueTimeout = 30 * time.Second
	// queueWidth is how many look-ups of one kind run at once. Parse Server has one thread, which this fills.
	queueWidth = 8
)

// NewQueue returns a queue for one kind of look-up that is made for each caller alone.
func NewQueue() *cache.Queue { return cache.NewQueue(queueWidth, LookupTimeout) }

// ErrOtherDatabase is what is wrong with a MongoWriteURI that leads away from the app's database.
var ErrOtherDatabase = errors.New("must name the same database as mongo_uri")

// Config names a Parse app, and the servers behind it.
type Config struct {
	// ServerURL and AppID are required.
	ServerURL     string
	AppID         string
	MasterKey     string
	RESTAPIKey    string
	ClientKey     string
	JavaScriptKey string
	DotNetKey     string

	MongoURI string
	// MongoWriteURI is for writing vectors. Default: MongoURI.
	MongoWriteURI    string
	CollectionPrefix string

	LiveQueryURL string

	// SchemaTTL is how long a schema is remembered. Default: [DefaultCacheTTL]. Negative turns caching off.
	// It also bounds how long a new find trigger goes unnoticed, down to [minTriggerTTL].
	SchemaTTL time.Duration
	// Logger is told of LiveQuery's trouble, and of failed probes. Default: [slog.Default].
	Logger *slog.Logger
}

// Backend is safe for concurrent use. Only [Backend.Close] may close its clients.
type Backend struct {
	// Parse is nil only after [OpenDatabase].
	Parse *parse.Client
	// Mongo is nil with no MongoURI.
	Mongo *mongodb.Client
	// MongoWriter is Mongo itself, unless MongoWriteURI differs from MongoURI.
	MongoWriter *mongodb.Client
	// LiveQuery is nil with no LiveQueryURL.
	LiveQuery *livequery.Client

	// Sessions is nil only after [OpenDatabase].
	Sessions *Sessions
	// ParseRoles needs a master key that is known to work. MongoRoles is nil with no MongoURI.
	ParseRoles, MongoRoles *Roles

	schemas *cache.Cache[*security.Schema]
	health  parseHealth
}

// Open checks a Config and returns its Backend. It contacts nothing, so a failure leaves nothing to close.
func Open(config Config) (*Backend, error) {
	b := &Backend{schemas: newSchemaCache(config.SchemaTTL)}
	client, err := parse.New(parse.Config{
		ServerURL:     config.ServerURL,
		AppID:         config.AppID,
		MasterKey:     config.MasterKey,
		RESTAPIKey:    config.RESTAPIKey,
		ClientKey:     config.ClientKey,
		JavaScriptKey: config.JavaScriptKey,
		DotNetKey:     config.DotNetKey,
		StoredSession: b.storedSession(config),
		TriggerTTL:    max(cmp.Or(config.SchemaTTL, DefaultCacheTTL), minTriggerTTL),
		Logger:        config.Logger,
	})
	if err != nil {
		return nil, err
	}
	b.Parse = client
	if err := b.openMongo(config); err != nil {
		return nil, err
	}
	if err := b.openLiveQuery(config); err != nil {
		return nil, err
	}
	b.Sessions = b.newSessions(config.SchemaTTL)
	b.ParseRoles = newRoles(b.Parse)
	if b.Mongo != nil {
		b.MongoRoles = newRoles(b.Mongo)
	}
	return b, nil
}

// storedSession returns nil with no MongoURI.
func (b *Backend) storedSession(config Config) func(context.Context, string) (string, error) {
	if config.MongoURI == "" {
		return nil
	}
	return func(ctx context.Context, token string) (string, error) { return b.Mongo.UserOf(ctx, token) }
}

// OpenDatabase returns a Backend that has MongoDB alone. It contacts nothing.
func OpenDatabase(database mongodb.Config) (*Backend, error) {
	client, err := mongodb.New(database)
	if err != nil {
		return nil, err
	}
	return &Backend{Mongo: client, MongoWriter: client, schemas: newSchemaCache(DefaultCacheTTL)}, nil
}

func (b *Backend) openMongo(config Config) error {
	if config.MongoURI == "" {
		return nil
	}
	reader, err := mongodb.New(mongodb.Config{URI: config.MongoURI, CollectionPrefix: config.CollectionPrefix})
	if err != nil {
		return err
	}
	b.Mongo = reader
	if config.MongoWriteURI == "" || config.MongoWriteURI == config.MongoURI {
		b.MongoWriter = reader
		return nil
	}
	database, err := mongodb.DatabaseOf(config.MongoWriteURI)
	if err != nil {
		return fmt.Errorf("mongo_write_uri %w", err)
	}
	if database != reader.Database() {
		return fmt.Errorf("mongo_write_uri %w", ErrOtherDatabase)
	}
	b.MongoWriter, err = mongodb.New(mongodb.Config{
		URI:              config.MongoWriteURI,
		CollectionPrefix: config.CollectionPrefix,
	})
	return err
}

func (b *Backend) openLiveQuery(config Config) (err error) {
	if config.LiveQueryURL == "" {
		return nil
	}
	b.LiveQuery, err = livequery.New(livequery.Config{
		URL:           config.LiveQueryURL,
		AppID:         config.AppID,
		MasterKey:     config.MasterKey,
		ClientKey:     config.ClientKey,
		RESTAPIKey:    config.RESTAPIKey,
		JavaScriptKey: config.JavaScriptKey,
		DotNetKey:     config.DotNetKey,
		Logger:        cmp.Or(config.Logger, slog.Default()),
	})
	return err
}

// Close releases idle connections. Calls under way still finish. LiveQuery's sockets close with
// their last subscription.
func (b *Backend) Close() {
	b.schemas.StopRenewing()
	if b.Parse != nil {
		b.Parse.Close()
	}
	if b.Mongo != nil {
		b.Mongo.Close()
	}
	if b.MongoWriter != b.Mongo {
		b.MongoWriter.Close()
	}
}

func (b *Backend) hasMasterKey() bool { return b.Parse != nil && b.Parse.HasMasterKey() }
