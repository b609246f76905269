package embedding

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
)

const (
	formatVersion = 1
	digestBytes   = 16
	// maxTextBytes is far more than any model reads.
	maxTextBytes = 1 << 20
	// widthKey can be no column's name.
	widthKey = "_width"
)

// meta is the companion that says how a vector was made.
type meta struct {
	Version    int       `bson:"version"`
	Provider   string    `bson:"provider"`
	Model      string    `bson:"model"`
	Dimensions int       `bson:"dimensions"`
	Modality   string    `bson:"modality"`
	EmbeddedAt time.Time `bson:"embedded_at"`
	// ShortenedTo is how many bytes were embedded of a text that the model would not take whole.
	ShortenedTo int `bson:"shortened_to,omitempty"`
}

// A state is how a row's vector stands to its text.
type state int

const (
	current state = iota
	// blank has neither text nor a vector of ours.
	blank
	// foreign has a value without companions, which the app wrote and may have no other copy of.
	foreign

	// The rest are out of date.
	missing
	edited
	otherModel
	emptied
)

func (s state) isOutOfDate() bool { return s >= missing }

type row struct {
	id string
	// stored holds the sources and the companions.
	stored       bson.Raw
	text, digest string
	state        state
	// shortened means that text is only the start of what digest stands for.
	shortened bool
	// waited spares a text that was over the rate limit another whole wait each time that it is shortened.
	waited time.Duration
}

// shortenedTo is zero for a whole text.
func (r row) shortenedTo() int {
	if r.shortened {
		return len(r.text)
	}
	return 0
}

// each yields the rows that match, without reading their vectors. A row's stored form is valid
// only during its yield.
func (c *Column) each(ctx context.Context, filter bson.D, yield func(row)) error {
	return c.reader.ScanComputed(ctx, c.class.Name, filter, c.projection(), func(stored bson.Raw) bool {
		// Parse Server cannot address a row whose id is no string.
		if id, ok := stored.Lookup("_id").StringValueOK(); ok {
			yield(c.newRow(id, stored))
		}
		return true
	})
}

// projection asks for the sources, the companions, and the width of the vector.
func (c *Column) projection() bson.D {
	vector := "$" + c.names.Vector
	width := bson.M{"$cond": bson.A{bson.M{"$isArray": vector}, bson.M{"$size": vector}, 0}}
	projection := bson.D{{Key: widthKey, Value: width}}
	columns := append([]string{c.names.Digest, c.names.Meta}, c.sources...)
	slices.Sort(columns)
	for _, column := range slices.Compact(columns) {
		projection = append(projection, bson.E{Key: column, Value: 1})
	}
	return projection
}

func (c *Column) newRow(id string, stored bson.Raw) row {
	r := row{id: id, stored: stored, text: c.textOf(stored)}
	sum := sha256.Sum256([]byte(r.text))
	r.digest = hex.EncodeToString(sum[:digestBytes])
	r.state = c.stateOf(r)
	return r
}

func (c *Column) textOf(stored bson.Raw) string {
	values := make([]bson.RawValue, len(c.sources))
	for i, source := range c.sources {
		values[i] = stored.Lookup(source)
	}
	return joined(values, "\n\n")
}

func joined(values []bson.RawValue, separator string) string {
	var parts []string
	for _, value := range values {
		if part := asText(value); part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, separator)
}

func asText(value bson.RawValue) string {
	switch value.Type {
	case bson.TypeString:
		return value.StringValue()
	case bson.TypeBoolean:
		return strconv.FormatBool(value.Boolean())
	case bson.TypeInt32, bson.TypeInt64:
		return strconv.FormatInt(value.AsInt64(), 10)
	case bson.TypeDouble:
		return strconv.FormatFloat(value.Double(), 'f', -1, 64)
	case bson.TypeArray:
		members, _ := value.Array().Values() // MongoDB stores only valid BSON
		return joined(members, ", ")
	}
	return ""
}

func (c *Column) stateOf(r row) state {
	width, _ := r.stored.Lookup(widthKey).AsInt64OK()
	digest, hasDigest := r.stored.Lookup(c.names.Digest).StringValueOK()
	ours := hasDigest || r.stored.Lookup(c.names.Meta).Type == bson.TypeEmbeddedDocument
	differs := func(key, want string) bool {
		made, isSet := r.stored.Lookup(c.names.Meta, key).StringValueOK()
		return isSet && made != want
	}
	isBlank := strings.TrimSpace(r.text) == ""
	switch {
	case width > 0 && !ours && !c.overwrite:
		return foreign
	case isBlank && (ours || width > 0):
		return emptied
	case isBlank:
		return blank
	case width == 0:
		return missing
	case digest != r.digest:
		return edited
	case width != int64(c.model.Dimensions), differs("provider", c.model.Provider), differs("model", c.model.Name):
		return otherModel
	}
	return current
}

// update stores a vector, or with none clears it, unless the row has changed since it was read.
func (c *Column) update(r row, vector []float32) mongodb.Update {
	conditions := bson.A{bson.M{"_id": r.id}}
	for _, source := range c.sources {
		var was any // Null also matches no value.
		if value := r.stored.Lookup(source); !value.IsZero() && value.Type != bson.TypeUndefined {
			was = value
		}
		conditions = append(conditions, bson.M{source: bson.M{"$eq": was}})
	}
	if r.state == missing {
		conditions = append(conditions, bson.M{c.names.Vector + ".0": bson.M{"$exists": false}})
	}
	change := bson.E{Key: "$unset", Value: c.written()}
	if vector != nil {
		change = bson.E{Key: "$set", Value: bson.D{
			{Key: c.names.Vector, Value: widened(vector)},
			{Key: c.names.Digest, Value: r.digest},
			{Key: c.names.Meta, Value: meta{
				Version:     formatVersion,
				Provider:    c.model.Provider,
				Model:       c.model.Name,
				Dimensions:  c.model.Dimensions,
				Modality:    "text",
				EmbeddedAt:  time.Now(),
				ShortenedTo: r.shortenedTo(),
			}},
		}}
	}
	return mongodb.Update{Filter: bson.D{{Key: "$and", Value: conditions}}, Change: bson.D{change}}
}

// widened goes by way of the shortest decimals, which halves the JSON that Parse Server sends the app.
func widened(vector []float32) []float64 {
	wide := make([]float64, len(vector))
	for i, x := range vector {
		shortest := strconv.FormatFloat(float64(x), 'g', -1, 32)
		wide[i], _ = strconv.ParseFloat(shortest, 64)
	}
	return wide
}
