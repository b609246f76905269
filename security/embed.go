package security

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	digestSuffix = "Digest"
	metaSuffix   = "Meta"
)

// Embed says where the vectors in one column come from. No View shows that column or its two
// companions, so no caller can read, filter on or write them.
type Embed struct {
	// Fields are the source columns: String, Number, Boolean or Array.
	//
	// Those that are not empty are joined, in order, by a blank line.
	Fields []string `json:"fields"`

	// Into is the Array column that holds the vector. Required.
	//
	// Its companions have the same name followed by Digest and Meta.
	Into string `json:"into"`

	// Embedder names the embedder of both rows and queries. Required.
	Embedder string `json:"embedder"`

	// KeepFresh embeds new and edited rows in the background.
	KeepFresh bool `json:"keep_fresh,omitempty"`
}

// EmbedColumns are the columns of an [Embed], as its class spells them.
type EmbedColumns struct {
	Sources []string
	Vector  string
	// Digest identifies the text that the vector was made from.
	Digest string
	// Meta is an Object that names the model: provider, model, dimensions and embedded_at.
	Meta string
}

// Columns resolves the names. One that the class lacks stays as it was written.
func (e Embed) Columns(class *Class) EmbedColumns {
	spell := func(name string) string {
		field, _ := class.resolve(name)
		return cmp.Or(field.Name, name)
	}
	vector := spell(e.Into)
	columns := EmbedColumns{Vector: vector, Digest: vector + digestSuffix, Meta: vector + metaSuffix}
	for _, name := range e.Fields {
		columns.Sources = append(columns.Sources, spell(name))
	}
	return columns
}

// Exposure is empty unless Parse Server would show its own clients the vector or digest of a text
// that it keeps from them. Then it tells the operator how to mend that.
func (e EmbedColumns) Exposure(class *Class) string {
	protected := class.Permissions.protectedFields
	for _, who := range slices.Sorted(maps.Keys(protected)) {
		fields := protected[who]
		if slices.Contains(fields, e.Vector) && slices.Contains(fields, e.Digest) {
			continue
		}
		for _, source := range e.Sources {
			if slices.Contains(fields, source) {
				return fmt.Sprintf("Parse Server protects %s from %s, but not %s and %s, which give its text away: "+
					"add them to the class's protectedFields",
					source, who, e.Vector, e.Digest)
			}
		}
	}
	return ""
}

// vectorColumns lists the columns that hold vectors and their companions. Both spellings count,
// since the columns may not exist yet.
func vectorColumns(embeds []Embed) []string {
	var columns []string
	for _, e := range embeds {
		for _, vector := range slices.Compact([]string{e.Into, names.Camel(e.Into)}) {
			columns = append(columns, vector, vector+digestSuffix, vector+metaSuffix)
		}
	}
	return columns
}

// isInternal reports whether no caller may ever use the column, whether or not it exists.
func (v *View) isInternal(name string) bool {
	return isInternalColumn(v.Class(), name) || slices.Contains(v.vectors, name)
}

func (c ClassPolicy) validateEmbeds() error {
	inUse := []string{objectIDField, createdAtField, updatedAtField, aclField, "className", c.TenantScope}
	for _, e := range c.Embeds {
		inUse = append(inUse, e.Fields...)
	}
	for _, e := range c.Embeds {
		switch {
		case len(e.Fields) == 0:
			return errors.New("embed needs at least one field to take the text from")
		case e.Into == "":
			return errors.New("embed needs into, the column for the vector, such as: into embedding")
		case e.Embedder == "":
			return errors.New("embed needs embedder, the name of one of the handler's embedders")
		}
		if err := checkFieldNames("embed", e.Fields); err != nil {
			return err
		}
		if err := checkFieldNames("into", []string{e.Into}); err != nil {
			return err
		}
		written := vectorColumns([]Embed{e})
		for _, name := range inUse {
			if slices.Contains(written, name) || slices.Contains(written, names.Camel(name)) {
				return fmt.Errorf("embed into %s would overwrite %s: give the vector a column of its own", e.Into, name)
			}
		}
		inUse = append(inUse, written...)
	}
	return nil
}
