package harness

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// Atlas is a real mongod whose search process, mongot, is a stand-in. The stand-in refuses what
// mongot's documentation says that it refuses, and searches exactly. Indexes are made through
// mongod, with createSearchIndexes.
type Atlas struct {
	*stack.Mongo
	// Client is connected to the mongod.
	Client *mongo.Client

	mu      sync.Mutex
	indexes map[string][]*searchIndex // by namespace
	down    bool
	lagging bool
	// These two are by namespace too.
	holdsEdits map[string]bool
	refusals   map[string]int
}

// searchIndex has the form in which $listSearchIndexes reports it.
type searchIndex struct {
	ID         string      `bson:"id"`
	Name       string      `bson:"name"`
	Type       string      `bson:"type"`
	Status     string      `bson:"status"`
	Queryable  bool        `bson:"queryable"`
	Definition bson.Raw    `bson:"latestDefinition"`
	Hosts      []indexHost `bson:"statusDetail"`

	// serving differs from Definition while an edit is being built.
	serving bson.Raw
}

type indexHost struct {
	Main   builtIndex  `bson:"mainIndex"`
	Staged *builtIndex `bson:"stagedIndex,omitempty"`
}

type builtIndex struct {
	Queryable  bool     `bson:"queryable"`
	Definition bson.Raw `bson:"definition"`
}

func (index searchIndex) listed() searchIndex {
	host := indexHost{Main: builtIndex{Queryable: index.Queryable, Definition: index.serving}}
	if !slices.Equal(index.serving, index.Definition) {
		host.Staged = &builtIndex{Definition: index.Definition}
	}
	index.Hosts = []indexHost{host}
	return index
}

// A mongotCommand is named by its first key, whose value is the collection.
type mongotCommand struct {
	bson.Raw
	database, collection string
}

func (c mongotCommand) namespace() string { return c.database + "." + c.collection }

var mongotCommands = map[string]func(*Atlas, context.Context, mongotCommand) (bson.M, error){
	"manageSearchIndex": (*Atlas).manageIndexes,
	"vectorSearch":      (*Atlas).vectorSearch,
	"search":            (*Atlas).textSearch,
}

// NewAtlas starts an Atlas that ends with the test. It is a replica set, as Atlas always is.
func NewAtlas(tb testing.TB) *Atlas {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	Check(tb, err)
	ctx, stop := context.WithCancel(context.Background())
	tb.Cleanup(func() { stop(); _ = listener.Close() })
	a := &Atlas{indexes: map[string][]*searchIndex{}, holdsEdits: map[string]bool{}, refusals: map[string]int{}}
	a.Mongo = NewMongo(tb, stack.MongoOptions{ReplicaSet: true, Flags: []string{
		"--setParameter", "mongotHost=" + listener.Addr().String(),
		"--setParameter", "searchIndexManagementHostAndPort=" + listener.Addr().String(),
	}})
	a.Client, err = mongo.Connect(options.Client().ApplyURI(a.URI("admin")))
	Check(tb, err)
	tb.Cleanup(func() { _ = a.Client.Disconnect(ctx) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go a.serve(ctx, conn)
		}
	}()
	return a
}

// CreateIndex creates an index of the kind vectorSearch or search, from a definition in JSON. It
// replaces one of the same name, and is ready at once unless [Atlas.HoldEdits] was called.
func (a *Atlas) CreateIndex(tb testing.TB, database, collection, name, kind, definition string) {
	tb.Helper()
	var parsed bson.D
	Check(tb, bson.UnmarshalExtJSON([]byte(definition), false, &parsed))
	_, err := a.Client.Database(database).Collection(collection).SearchIndexes().CreateOne(tb.Context(),
		mongo.SearchIndexModel{Definition: parsed, Options: options.SearchIndexes().SetName(name).SetType(kind)})
	Check(tb, err)
}

// DropIndexes drops a collection's search indexes.
func (a *Atlas) DropIndexes(database, collection string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.indexes, database+"."+collection)
}

// SetStatus puts a collection's search indexes in a state such as BUILDING, FAILED or READY.
func (a *Atlas) SetStatus(database, collection, status string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, index := range a.indexes[database+"."+collection] {
		index.Status, index.Queryable = status, status == "READY" || status == "STALE"
	}
}

// HoldEdits leaves each edit of a collection's indexes building, while the old definition answers.
func (a *Atlas) HoldEdits(database, collection string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.holdsEdits[database+"."+collection] = true
}

// FinishEdits undoes HoldEdits, and puts the edits in force.
func (a *Atlas) FinishEdits(database, collection string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.holdsEdits, database+"."+collection)
	for _, index := range a.indexes[database+"."+collection] {
		index.Status = "READY"
		index.serving = index.Definition
	}
}

// Refusals counts the commands on a collection that mongot has answered with an error.
func (a *Atlas) Refusals(database, collection string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.refusals[database+"."+collection]
}

// SetDown makes mongot hang up on every command, or answer again.
func (a *Atlas) SetDown(down bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.down = down
}

// SetLagging makes every row pass every filter, which is the worst that a stale index can do.
func (a *Atlas) SetLagging(lagging bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lagging = lagging
}

// serve speaks OP_MSG: a header of length, id, the id answered and opcode, then flags and a section.
func (a *Atlas) serve(ctx context.Context, conn net.Conn) {
	const opMsg, bodyAt = 2013, 21
	defer conn.Close()
	order := binary.LittleEndian
	for header := make([]byte, bodyAt); ; {
		if _, err := io.ReadFull(conn, header); err != nil {
			return
		}
		rest := make([]byte, order.Uint32(header)-bodyAt)
		_, err := io.ReadFull(conn, rest)
		a.mu.Lock()
		down := a.down
		a.mu.Unlock()
		if err != nil || down {
			return
		}
		// A checksum follows the document.
		body, _ := bson.Marshal(a.answer(ctx, rest[:order.Uint32(rest)]))
		var reply []byte
		size := uint32(bodyAt + len(body)) //nolint:gosec // a document is under 16 MB
		for _, word := range []uint32{size, 0, order.Uint32(header[4:]), opMsg, 0} {
			reply = order.AppendUint32(reply, word)
		}
		if _, err := conn.Write(slices.Concat(reply, []byte{0}, body)); err != nil {
			return
		}
	}
}

func (a *Atlas) answer(ctx context.Context, request bson.Raw) bson.M {
	first := request.Index(0)
	run := mongotCommands[first.Key()]
	if run == nil { // hello, ping and killCursors
		return bson.M{"ok": 1, "ismaster": true, "isWritablePrimary": true, "minWireVersion": 0, "maxWireVersion": 25}
	}
	command := mongotCommand{request, request.Lookup("$db").StringValue(), first.Value().StringValue()}
	reply, err := run(a, ctx, command)
	if err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.refusals[command.namespace()]++
		return bson.M{"ok": 0, "errmsg": err.Error()}
	}
	reply["ok"] = 1
	return reply
}

// cursorOf returns a cursor that ends with one batch, whose key is firstBatch or nextBatch.
func cursorOf[T any](c mongotCommand, key string, batch []T) bson.M {
	return bson.M{"cursor": bson.M{"id": int64(0), "ns": c.namespace(), key: append([]T{}, batch...)}}
}

func (a *Atlas) manageIndexes(_ context.Context, c mongotCommand) (bson.M, error) {
	var asked struct {
		List    *struct{} `bson:"$listSearchIndexes"`
		Indexes []struct {
			Name, Type string
			Definition bson.Raw
		}
	}
	if err := c.Lookup("userCommand").Unmarshal(&asked); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if asked.List != nil {
		var listed []searchIndex
		for _, index := range a.indexes[c.namespace()] {
			listed = append(listed, index.listed())
		}
		return cursorOf(c, "firstBatch", listed), nil
	}
	if len(asked.Indexes) != 1 {
		return nil, errors.New("the stand-in only lists indexes, and creates one at a time")
	}
	index := asked.Indexes[0]
	if len(index.Definition.String()) > maxDefinitionBytes {
		return nil, errors.New("an index definition cannot exceed 3KB on a shared tier")
	}
	a.putIndex(c.namespace(), &searchIndex{
		ID: index.Name, Name: index.Name, Type: index.Type, Status: "READY", Queryable: true,
		Definition: index.Definition, serving: index.Definition,
	})
	return bson.M{"indexesCreated": bson.A{bson.M{"id": index.Name, "name": index.Name}}}, nil
}

// putIndex replaces one of the same name. The caller holds the lock.
func (a *Atlas) putIndex(namespace string, index *searchIndex) {
	indexes := a.indexes[namespace]
	i := slices.IndexFunc(indexes, func(old *searchIndex) bool { return old.Name == index.Name })
	if i < 0 {
		a.indexes[namespace] = append(indexes, index)
		return
	}
	if a.holdsEdits[namespace] {
		index.Status = "BUILDING"
		index.serving = indexes[i].serving
	}
	indexes[i] = index
}

// definition returns that of an index, or nil if it is missing, which mongot takes for no match.
func (a *Atlas) definition(c mongotCommand, name, kind string) (bson.Raw, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, index := range a.indexes[c.namespace()] {
		switch {
		case index.Name != name:
		case index.Type != kind:
			return nil, fmt.Errorf("index %s is of the type %s", name, index.Type)
		case !index.Queryable:
			return nil, fmt.Errorf("cannot query index %s while in state %s", name, index.Status)
		default:
			return index.serving, nil
		}
	}
	return nil, nil
}

// indexedRows returns the rows that pass a filter, as far as the index knows.
func (a *Atlas) indexedRows(ctx context.Context, c mongotCommand, filter bson.D) (rows []bson.Raw, err error) {
	a.mu.Lock()
	if a.lagging || filter == nil {
		filter = bson.D{}
	}
	a.mu.Unlock()
	cursor, err := a.Client.Database(c.database).Collection(c.collection).Find(ctx, filter)
	if err != nil {
		return nil, err
	}
	err = cursor.All(ctx, &rows)
	return rows, err
}
