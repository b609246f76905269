package mongodb

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	schemaCollection = mongolayout.SchemaCollection
	indexReaders     = 8
	// openPermissions is what Parse Server assumes of a class that stores none. The empty
	// protected set counts: it is intersected with those of the server's option.
	openPermissions = `{"get":{"*":true},"find":{"*":true},"count":{"*":true},"create":{"*":true},` +
		`"update":{"*":true},"delete":{"*":true},"protectedFields":{"*":[]}}`
)

// requireClass keeps a wrong database or prefix from passing for an app with no rows.
func (c *Client) requireClass(ctx context.Context, class string) error {
	if class == schemaCollection {
		return nil
	}
	_, err := c.classes.Get(ctx, class, func(ctx context.Context) (struct{}, error) {
		exists, err := c.exists(ctx, schemaCollection, class)
		if err == nil && !exists {
			err = c.wrongDatabase("class " + class)
		}
		return struct{}{}, err
	})
	return failure(ctx, err)
}

func (c *Client) wrongDatabase(missing string) error {
	before := fmt.Sprintf("mongodb: database %s, with the collection prefix %q, lacks %s: check that ",
		c.database, c.config.CollectionPrefix, missing)
	return wrongURI(before, " and collection_prefix match Parse Server's databaseURI and collectionPrefix")
}

// Schema reads every class as Parse Server's schema API gives it, but with the indexes that
// really exist.
func (c *Client) Schema(ctx context.Context) (*security.Schema, error) {
	var entries []gjson.Result
	err := c.lookUp(ctx, c.findCommand(schemaCollection, bson.D{}), func(entry bson.Raw) bool {
		entries = append(entries, gjson.ParseBytes(appendObject(nil, entry)))
		return len(entries) <= maxClasses
	})
	switch {
	case err != nil:
		return nil, failure(ctx, err)
	case len(entries) == 0:
		return nil, c.wrongDatabase("a Parse schema")
	case len(entries) > maxClasses:
		return nil, misconfigured(fmt.Errorf("mongodb: the schema has more than %d classes", maxClasses))
	}
	classes := make([]security.Class, len(entries))
	readers, readCtx := errgroup.WithContext(ctx)
	readers.SetLimit(indexReaders)
	for i, entry := range entries {
		readers.Go(func() (err error) {
			classes[i], err = c.classOf(readCtx, entry)
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, failure(ctx, err)
	}
	return security.NewSchema(classes), nil
}

func (c *Client) classOf(ctx context.Context, entry gjson.Result) (security.Class, error) {
	class := security.Class{Name: entry.Get("_id").Str, Fields: fieldsOf(entry)}
	permissions := openPermissions
	if stored := entry.Get("_metadata.class_permissions"); stored.Type != gjson.Null {
		permissions = stored.Raw
	}
	err := json.Unmarshal([]byte(permissions), &class.Permissions)
	if err != nil {
		return class, misconfigured(fmt.Errorf("mongodb: the schema of class %s cannot be read: %w", class.Name, err))
	}
	// An index made through Parse Server changes the key, and so shows at once.
	key := class.Name + " " + entry.Get("_metadata.indexes").Raw
	class.Indexes, err = c.indexes.Get(ctx, key, func(ctx context.Context) ([]security.Index, error) {
		return c.indexesOf(ctx, class.Name)
	})
	return class, err
}

func fieldsOf(entry gjson.Result) []security.Field {
	fields := mongolayout.BuiltInFields(entry.Get("_id").Str)
	options := entry.Get("_metadata.fields_options").Map()
	for name, kind := range entry.ForEach {
		field, ok := mongolayout.Field(name.Str, kind.Str)
		if !ok || strings.HasPrefix(name.Str, "_") {
			continue
		}
		field.Required = options[name.Str].Get("required").Bool()
		if value := options[name.Str].Get("defaultValue"); value.Exists() {
			field.Default = json.RawMessage(value.Raw)
		}
		i := slices.IndexFunc(fields, func(f security.Field) bool { return f.Name == field.Name })
		switch {
		case i < 0:
			fields = append(fields, field)
		case i >= mongolayout.CommonFields:
			fields[i] = field
		}
	}
	return fields
}

// Indexes returns those that a class had up to a minute ago, whether or not Parse Server knows of them.
func (c *Client) Indexes(ctx context.Context, class string) ([]security.Index, error) {
	return c.indexes.Get(ctx, class, func(ctx context.Context) ([]security.Index, error) {
		return c.indexesOf(ctx, class)
	})
}

func (c *Client) indexesOf(ctx context.Context, class string) ([]security.Index, error) {
	var indexes []security.Index
	err := c.lookUp(ctx, doc("listIndexes", c.Collection(class)), func(spec bson.Raw) bool {
		indexes = append(indexes, indexOf(gjson.ParseBytes(appendObject(nil, spec))))
		return true
	})
	// A class has no collection until its first row or index.
	if refused, ok := errors.AsType[mongo.CommandError](err); ok && refused.Code == codeNamespaceNotFound {
		return nil, nil
	}
	return indexes, failure(ctx, err)
}

func indexOf(spec gjson.Result) security.Index {
	index := security.Index{Name: spec.Get("name").Str}
	add := func(column gjson.Result, kind string) {
		index.Keys = append(index.Keys, security.IndexKey{Field: mongolayout.APIName(column.Str), Kind: kind})
	}
	for column, kind := range spec.Get("key").ForEach {
		// These two stand for the columns of a text index, which are listed as its weights.
		if column.Str != "_fts" && column.Str != "_ftsx" {
			add(column, cmp.Or(kind.Str, kind.Raw))
		}
	}
	for column := range spec.Get("weights").ForEach {
		add(column, "text")
	}
	return index
}
