// Package embedding keeps stored vectors true to their rows' text. It writes a vector and its two
// companions straight to MongoDB, and nothing else, so updatedAt stays and no trigger fires.
package embedding

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/retrieval"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Column is a column of vectors that fits the app's schema.
type Column struct {
	reader, writer *mongodb.Client
	embedder       retrieval.Embedder
	model          retrieval.Model
	pace           *pace

	class *security.Class
	names security.EmbedColumns
	// sources are the stored names of the source fields.
	sources []string

	// overwrite is [FillOptions.Overwrite].
	overwrite bool
	// throttled is told of each long wait for the provider.
	throttled func()
}

var sourceTypes = []security.FieldType{
	security.TypeString, security.TypeNumber, security.TypeBoolean, security.TypeArray,
}

// Open checks an embed option of a class against the schema. It writes nothing.
func (j *Jobs) Open(ctx context.Context, className string, embed security.Embed) (*Column, error) {
	class, err := j.findClass(ctx, className)
	if err != nil {
		return nil, err
	}
	embedder := j.config.Embedders[embed.Embedder]
	c := &Column{
		reader:   j.config.Reader,
		writer:   j.config.Writer,
		embedder: embedder,
		model:    embedder.Model(),
		pace:     newPace(),
		class:    class,
		names:    embed.Columns(class),
	}
	c.sources, err = storedSources(class, c.names.Sources)
	if err != nil {
		return nil, err
	}
	if err := c.checkWrittenTypes(); err != nil {
		return nil, err
	}
	return c, nil
}

// findClass returns the class that the policy's block of that name is about.
func (j *Jobs) findClass(ctx context.Context, written string) (*security.Class, error) {
	schema, err := j.config.Reader.Schema(ctx)
	if err != nil {
		return nil, err
	}
	name := names.ResolveClass(written, func(class string) bool { return schema.Class(class) != nil })
	// Two blocks mean two classes, so one's vectors must not be written to the rows of the other.
	if _, hasOwnBlock := j.config.Policy.Classes[name]; hasOwnBlock && name != written {
		return nil, fmt.Errorf("the app has no class %s apart from %s: create it, or merge the two blocks",
			written, name)
	}
	class := schema.Class(name)
	if class == nil {
		return nil, errors.New("the app has no such class: create it, or correct its name")
	}
	return class, nil
}

// storedSources returns the names under which MongoDB holds the fields, which must all give text.
func storedSources(class *security.Class, fields []string) ([]string, error) {
	var stored []string
	for _, name := range fields {
		field, exists := class.Field(name)
		if !exists {
			suggestion := names.DidYouMean(name, fieldNames(class))
			return nil, fmt.Errorf("the class has no field %s to embed.%s", names.Quote(name), suggestion)
		}
		if !slices.Contains(sourceTypes, field.Type) {
			return nil, fmt.Errorf("%s has the type %s: embed takes String, Number, Boolean and Array fields",
				name, field.Type)
		}
		stored = append(stored, mongolayout.Column(security.Path{Field: field}))
	}
	return stored, nil
}

func fieldNames(class *security.Class) []string {
	all := make([]string, len(class.Fields))
	for i, field := range class.Fields {
		all[i] = field.Name
	}
	return all
}

func (c *Column) checkWrittenTypes() error {
	for _, column := range c.written() {
		wanted, _ := mongolayout.Field(column.Key, column.Value.(string))
		field, exists := c.class.Field(column.Key)
		if exists && field.Type != wanted.Type {
			return fmt.Errorf("%s has the type %s, and the vectors need it as %s: choose another name for into",
				field.Name, field.Type, wanted.Type)
		}
	}
	return nil
}

// written lists the columns that are written, with their types as _SCHEMA spells them.
func (c *Column) written() bson.D {
	return bson.D{
		{Key: c.names.Vector, Value: "array"},
		{Key: c.names.Digest, Value: "string"},
		{Key: c.names.Meta, Value: "object"},
	}
}

// declare adds the vector and its companions to Parse's schema, where they are missing.
func (c *Column) declare(ctx context.Context) error {
	return c.writer.AddColumns(ctx, c.class.Name, c.written())
}

// Exposure is [security.EmbedColumns.Exposure].
func (c *Column) Exposure() string { return c.names.Exposure(c.class) }
