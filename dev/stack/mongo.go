package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// tooOldForDriver runs only as a standalone server, since the driver cannot set it up.
const tooOldForDriver = "4.2"

// MongoOptions configures StartMongo. The zero value is a standalone server.
type MongoOptions struct {
	// Version is "5.0", "6.0", "7.0" or "8.0". It defaults to $PARSE_MCP_MONGO_VERSION, or else the newest.
	Version string
	// ReplicaSet runs a replica set of one member, for change streams and transactions.
	ReplicaSet bool
	// CacheGB is the size of the storage engine's cache, 0.25 by default.
	CacheGB float64
	// Flags are further arguments for mongod.
	Flags []string
}

// Mongo is a running MongoDB.
type Mongo struct {
	*Process
	// Addr is the host and port.
	Addr string
	// Version is the one that runs, as MongoOptions names it.
	Version string
}

// StartMongo starts an empty MongoDB.
func StartMongo(ctx context.Context, opts MongoOptions) (*Mongo, error) {
	m, err := newMongo(ctx, opts)
	if err != nil {
		return nil, err
	}
	if err := m.launch(ctx, nil); err != nil {
		return nil, err
	}
	return m, nil
}

// newMongo returns one that has yet to be launched.
func newMongo(ctx context.Context, opts MongoOptions) (*Mongo, error) {
	version, program, err := chooseRelease(mongoReleases, opts.Version, MongoVersionVariable, NewestMongo)
	if err != nil {
		return nil, err
	}
	mongod, err := program.Path(ctx)
	if err != nil {
		return nil, err
	}
	port, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	process, err := NewProcess("mongodb")
	if err != nil {
		return nil, err
	}
	m := &Mongo{Process: process, Addr: loopback(port), Version: version}
	m.Ready = m.writable
	m.Command = append([]string{
		mongod, "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(port), "--dbpath", m.Dir, "--quiet",
		"--wiredTigerCacheSizeGB", fmt.Sprint(cmp.Or(opts.CacheGB, 0.25)),
		"--setParameter", "diagnosticDataCollectionEnabled=false",
	}, opts.Flags...)
	if runtime.GOOS != "windows" {
		m.Command = append(m.Command, "--nounixsocket")
	}
	if opts.ReplicaSet {
		m.Command = append(m.Command, "--replSet", setName)
	}
	return m, nil
}

// URI returns the connection string of a database on this server.
func (m *Mongo) URI(database string) string {
	return "mongodb://" + m.Addr + "/" + database + "?directConnection=true"
}

// listens comes before the driver, which would wait out a whole probe on a closed port.
func (m *Mongo) listens(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", m.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// writable reports whether the server takes writes, and initiates a replica set that awaits it.
func (m *Mongo) writable(ctx context.Context) error {
	if err := m.listens(ctx); err != nil {
		return err
	}
	if m.Version == tooOldForDriver {
		return nil
	}
	client, err := mongo.Connect(options.Client().ApplyURI(m.URI("admin")))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	admin := client.Database("admin")
	var hello struct {
		Writable    bool `bson:"isWritablePrimary"`
		Uninitiated bool `bson:"isreplicaset"`
	}
	if err := admin.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil || hello.Writable {
		return err
	}
	if hello.Uninitiated {
		config := bson.M{"_id": setName, "members": bson.A{bson.M{"_id": 0, "host": m.Addr}}}
		err = admin.RunCommand(ctx, bson.M{"replSetInitiate": config}).Err()
	}
	return errors.Join(errors.New("no primary yet"), err)
}
