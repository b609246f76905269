// Package mongodb reads a Parse app's database as Parse Server would. It renders typed queries
// under Views and decides no policy. No Cloud Code trigger sees its reads, or the vectors that are
// all it writes.
package mongodb

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/parse-mcp/caddy-parse-mcp/internal/cache"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// reachTimeout is how long a call waits for a server, unless the URI says otherwise.
	reachTimeout   = 3 * time.Second
	cleanupTimeout = 2 * time.Second
	lookupTimeout  = 8 * time.Second
	// layoutTTL is how long the existence of a class, and its indexes, are remembered.
	layoutTTL  = time.Minute
	maxClasses = 10_000
	// defaultPoolSize is the driver's, for a URI with no maxPoolSize.
	defaultPoolSize = 100
)

// Config names a Parse app's database.
type Config struct {
	URI              string
	CollectionPrefix string
}

// Client is safe for concurrent use.
type Client struct {
	config   Config
	database string
	classes  *cache.Cache[struct{}]
	indexes  *cache.Cache[[]security.Index]
	// pipelines holds the one answer of [Client.RunsPipelines].
	pipelines *cache.Cache[bool]

	mu    sync.Mutex
	link  *link // nil until first used, and again once closed and idle
	users int
	// reserved is how many connections the pool has beyond those for reads.
	reserved uint64
	closed   bool
}

// link is one attempt to set the driver up. Its other fields are set once ready is closed.
type link struct {
	ready chan struct{}
	db    *mongo.Database
	// rowsFrom is the URI's read preference. Permissions always come from the primary.
	rowsFrom *readpref.ReadPref
	err      error
}

// New returns a Client. It dials nothing and asks no name server.
func New(config Config) (*Client, error) {
	database, err := DatabaseOf(config.URI)
	if err != nil {
		return nil, errors.New("mongo_uri " + err.Error())
	}
	if strings.ContainsAny(config.CollectionPrefix, "$\x00") {
		return nil, errors.New("collection_prefix cannot hold a $, which MongoDB refuses in names")
	}
	return &Client{
		config:    config,
		database:  database,
		classes:   cache.New[struct{}](maxClasses, layoutTTL, lookupTimeout),
		indexes:   cache.New[[]security.Index](maxClasses, layoutTTL, lookupTimeout),
		pipelines: cache.New[bool](1, layoutTTL, lookupTimeout),
	}, nil
}

// DatabaseOf returns the database that a URI names. Its errors repeat no part of the URI, as the
// driver's would.
func DatabaseOf(uri string) (string, error) {
	// The driver resolves an SRV name as it parses, so that form is checked as a plain one.
	if rest, isSRV := strings.CutPrefix(uri, connstring.SchemeMongoDBSRV+"://"); isSRV {
		rest, _, _ = strings.Cut(rest, "?")
		uri = connstring.SchemeMongoDB + "://" + rest
	}
	parsed, err := connstring.ParseAndValidate(uri)
	if err != nil {
		return "", errors.New("must be like mongodb://user:password@host:27017/database, " +
			"with valid options and with any punctuation in the password percent-encoded")
	}
	if parsed.Database == "" {
		return "", errors.New("must name the app's database after the host, as Parse Server's databaseURI does")
	}
	return parsed.Database, nil
}

// Config returns what the Client was made from.
func (c *Client) Config() Config { return c.config }

// Database returns the name of the app's database.
func (c *Client) Database() string { return c.database }

// Reserve enlarges the pool for work that holds connections for long, such as a change stream, so
// that reads keep all that maxPoolSize gives them. The driver cannot resize a pool, so call it
// before the Client is first used.
func (c *Client) Reserve(connections uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserved += connections
}

// Collection returns the name under which a class is stored.
func (c *Client) Collection(class string) string { return c.config.CollectionPrefix + class }

// Close disconnects once no command is running. A call under way can still send more: each
// connects again, for as long as it takes.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.dropIfDone()
}

func (c *Client) dropIfDone() {
	if c.closed && c.users == 0 && c.link != nil {
		go c.link.disconnect()
		c.link = nil
	}
}

func (l *link) disconnect() {
	<-l.ready
	if l.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	// Its sockets are closed whatever it reports.
	_ = l.db.Client().Disconnect(ctx)
}

// use runs work on a link that stays open meanwhile.
func (c *Client) use(ctx context.Context, work func(*link) error) error {
	l := c.acquire()
	defer c.release()
	select {
	case <-l.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.err != nil {
		return l.err
	}
	return work(l)
}

func (c *Client) acquire() *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users++
	if c.link == nil {
		c.link = &link{ready: make(chan struct{})}
		// The driver's SRV look-up takes no context, so no caller may wait inside it.
		go c.connect(c.link, c.reserved)
	}
	return c.link
}

func (c *Client) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users--
	c.dropIfDone()
}

func (c *Client) connect(l *link, reserved uint64) {
	defer close(l.ready)
	settings := options.Client().SetAppName("parse_mcp").
		SetServerSelectionTimeout(reachTimeout).SetConnectTimeout(reachTimeout).ApplyURI(c.config.URI)
	settings.SetMaxPoolSize(poolSize(settings.MaxPoolSize, reserved))
	paceReplies(settings)
	client, err := mongo.Connect(settings)
	if err == nil {
		l.db = client.Database(c.database)
		l.rowsFrom = cmp.Or(settings.ReadPreference, readpref.Primary())
		return
	}
	l.err = setupFailed(err)
	// The failure stands for a while, so that a busy server does not flood the name server.
	time.AfterFunc(time.Second, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.link == l {
			c.link = nil
		}
	})
}

// poolSize adds the reserved connections to the URI's maxPoolSize, in which 0 means no limit.
func poolSize(forReads *uint64, reserved uint64) uint64 {
	switch {
	case forReads == nil:
		return defaultPoolSize + reserved
	case *forReads == 0:
		return 0
	}
	return *forReads + reserved
}

// each runs a command that reads rows of a class through a cursor, and yields them until yield
// returns false. A row is valid only during its yield. The error is the driver's: see [failure].
func (c *Client) each(ctx context.Context, class string, command bson.D, yield func(bson.Raw) bool) error {
	if err := c.requireClass(ctx, class); err != nil {
		return err
	}
	return inTurn(ctx, yield, func(ctx context.Context, yield func(bson.Raw) bool) error {
		return c.streamRows(ctx, command, yield)
	})
}

// lookUp is each for the schema, users and roles.
func (c *Client) lookUp(ctx context.Context, command bson.D, yield func(bson.Raw) bool) error {
	return c.use(ctx, func(l *link) error { return l.stream(ctx, readpref.Primary(), command, yield) })
}

// stream sends a bare command because the driver's Find and Aggregate keep the deadline from the
// server, and retry. On cancellation the driver closes the socket, which ends the command.
func (l *link) stream(ctx context.Context, from *readpref.ReadPref, command bson.D, yield func(bson.Raw) bool) error {
	cursor, err := l.db.RunCommandCursor(ctx, command, options.RunCmd().SetReadPreference(from))
	if err != nil {
		return err
	}
	defer closeCursor(ctx, cursor)
	batch := load.NewHold(ctx, load.Rows)
	defer batch.Release()
	isBetweenBatches := true
	for cursor.Next(ctx) {
		if isBetweenBatches {
			// A row is a slice of its reply, so the capacity of the first is the size of that.
			size := cap(cursor.Current)
			if err := batch.Cover(size); err != nil {
				return err
			}
			cursor.SetBatchSize(nextBatchRows(size, cursor.RemainingBatchLength()+1))
		}
		isBetweenBatches = cursor.RemainingBatchLength() == 0
		if !yield(cursor.Current) {
			break
		}
		if isBetweenBatches && cursor.ID() != 0 {
			dropBatch(cursor)
		}
		// Next does not look at the context while it has rows in hand.
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return cursor.Err()
}

// closeCursor also ends a later batch that the server is still working on. It outlasts the call,
// which must not wait for a server that has stopped answering.
func closeCursor(ctx context.Context, cursor *mongo.Cursor) {
	if cursor.ID() == 0 {
		_ = cursor.Close(ctx) // The server has ended it, so nothing is sent.
		return
	}
	dropBatch(cursor)
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		// A cursor that cannot be killed times out on the server.
		_ = cursor.Close(ctx)
	}()
}

// dropBatch frees a batch that no call is charged for, while its cursor waits for the server.
func dropBatch(cursor *mongo.Cursor) {
	cursor.Current = nil
	mongo.BatchCursorFromCursor(cursor).Batch().List = nil //nolint:staticcheck // nothing else lets go of it
}

// doc returns a document of one member.
func doc(key string, value any) bson.D { return bson.D{{Key: key, Value: value}} }

// findCommand reads the given columns, or with none, all.
func (c *Client) findCommand(class string, filter bson.D, columns ...string) bson.D {
	command := bson.D{{Key: "find", Value: c.Collection(class)}, {Key: "filter", Value: filter}}
	if len(columns) == 0 {
		return command
	}
	projection := make(bson.D, len(columns))
	for i, column := range columns {
		projection[i] = bson.E{Key: column, Value: 1}
	}
	return append(command, bson.E{Key: "projection", Value: projection})
}
