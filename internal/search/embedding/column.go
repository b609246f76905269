// Package embedding keeps stored vectors true to their rows' text. It writes a vector and its two
// companions straight to MongoDB, and nothing else, so updatedAt stays and no trigger fires.
package embedding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Config describes one column of vectors.
type Config struct {
	// Reader and Writer reach the same database.
	Reader, Writer *mongodb.Client
	Class          string
	Embed          security.Embed
	Embedder       retrieval.Embedder
	// Overwrite also replaces values that have no companions, which the app wrote itself.
	Overwrite bool
}

// Column is a Config that fits the app's schema.
type Column struct {
	config Config
	class  *security.Class
	names  security.EmbedColumns
	// sources are the stored names of the source fields.
	sources []string
	model   retrieval.Model
	// spare, if set, says of a row that is out of date whether to leave it so.
	spare func(*row) bool
}

var sourceTypes = []security.FieldType{security.TypeString, security.TypeNumber, security.TypeBoolean, security.TypeArray}

// Open checks a Config against the schema. It writes nothing.
func Open(ctx context.Context, config Config) (*Column, error) {
	schema, err := config.Reader.Schema(ctx)
	if err != nil {
		return nil, err
	}
	// The operator may have written User for _User.
	class := cmp.Or(schema.Class(config.Class), schema.Class("_"+config.Class))
	if class == nil {
		return nil, errors.New("the app has no such class: create it, or correct its name")
	}
	c := &Column{config: config, class: class, names: config.Embed.Columns(class), model: config.Embedder.Model()}
	for _, name := range c.names.Sources {
		field, exists := class.Field(name)
		switch {
		case !exists:
			return nil, fmt.Errorf("the class has no field %s to embed.%s", names.Quote(name), names.DidYouMean(name, fieldNames(class)))
		case !slices.Contains(sourceTypes, field.Type):
			return nil, fmt.Errorf("%s has the type %s: embed takes String, Number, Boolean and Array fields", name, field.Type)
		}
		c.sources = append(c.sources, mongolayout.Column(security.Path{Field: field}))
	}
	for _, column := range c.written() {
		wanted, _ := mongolayout.Field(column.Key, column.Value.(string))
		if field, exists := class.Field(column.Key); exists && field.Type != wanted.Type {
			return nil, fmt.Errorf("%s has the type %s, and the vectors need it as %s: choose another name for into", field.Name, field.Type, wanted.Type)
		}
	}
	return c, nil
}

func fieldNames(class *security.Class) []string {
	all := make([]string, len(class.Fields))
	for i, field := range class.Fields {
		all[i] = field.Name
	}
	return all
}

// written lists the columns that are written, with their types as _SCHEMA spells them.
func (c *Column) written() bson.D {
	return bson.D{{Key: c.names.Vector, Value: "array"}, {Key: c.names.Digest, Value: "string"}, {Key: c.names.Meta, Value: "object"}}
}

// Declare adds the vector and its companions to Parse's schema, where they are missing.
func (c *Column) Declare(ctx context.Context) error {
	return c.config.Writer.AddColumns(ctx, c.class.Name, c.written())
}

// Exposure is [security.EmbedColumns.Exposure].
func (c *Column) Exposure() string { return c.names.Exposure(c.class) }

// Cause returns an error as the operator should read it.
func Cause(err error) error {
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Cause != nil {
		return known.Cause
	}
	return err
}
