package index

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/tphakala/simd/f32"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
)

// Space says which stored vectors can be compared with a query, and how.
type Space struct {
	// Column holds the vector, and Meta the model that made it, unless the app wrote it itself.
	Column, Meta    string
	Provider, Model string
	Dimensions      int
	Similarity      string
}

// Columns returns what [Space.Read] needs of a row.
func (s Space) Columns() []string { return []string{s.Column, s.Meta} }

// Filter matches the rows whose vectors have the Space's model and width.
func (s Space) Filter() bson.D {
	return bson.D{
		{Key: s.Meta + ".provider", Value: bson.M{"$in": bson.A{nil, s.Provider}}},
		{Key: s.Meta + ".model", Value: bson.M{"$in": bson.A{nil, s.Model}}},
		{Key: s.Column, Value: bson.M{"$size": s.Dimensions}},
	}
}

// Read fills vector from a row, and reports whether the row has one that is in the Space.
func (s Space) Read(row bson.Raw, vector []float32) bool {
	differs := func(key, want string) bool {
		stored, isSet := row.Lookup(s.Meta, key).StringValueOK()
		return isSet && stored != want
	}
	stored := row.Lookup(s.Column)
	if stored.Type != bson.TypeArray || differs("provider", s.Provider) || differs("model", s.Model) {
		return false
	}
	if !readNumbers(stored.Value, vector) {
		return false
	}
	return s.Holds(vector)
}

// Holds reports whether a vector has the Space's width, finite members and, for cosine, a direction.
func (s Space) Holds(vector []float32) bool {
	squares := f32.SumOfSquares(vector)
	isFinite := squares <= math.MaxFloat32
	isComparable := squares > 0 || s.Similarity != tuning.Cosine
	return len(vector) == s.Dimensions && isFinite && isComparable
}

// readNumbers walks a BSON array of exactly len(into) numbers. The driver's decoder takes several
// times as long, which is most of a load. JavaScript stores whole numbers as integers.
func readNumbers(array []byte, into []float32) bool {
	rest := array[min(len(array), 4):]
	for i := range into {
		keyEnd := bytes.IndexByte(rest, 0)
		if keyEnd < 1 {
			return false
		}
		kind := bson.Type(rest[0])
		value := rest[keyEnd+1:]
		switch {
		case kind == bson.TypeDouble && len(value) >= 8:
			into[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(value)))
			rest = value[8:]
		case kind == bson.TypeInt64 && len(value) >= 8:
			into[i] = float32(bson.RawValue{Type: kind, Value: value}.Int64())
			rest = value[8:]
		case kind == bson.TypeInt32 && len(value) >= 4:
			into[i] = float32(bson.RawValue{Type: kind, Value: value}.Int32())
			rest = value[4:]
		default:
			return false
		}
	}
	return len(rest) == 1
}

// Score is higher for nearer vectors. It lies in 0 to 1, save for the dot product of long vectors.
func (s Space) Score(a, b []float32) float64 {
	switch s.Similarity {
	case tuning.Euclidean:
		return 1 / (1 + float64(f32.EuclideanDistance(a, b)))
	case tuning.DotProduct:
		return (1 + float64(f32.DotProduct(a, b))) / 2
	}
	return (1 + float64(f32.DotProduct(a, b))/(length(a)*length(b))) / 2
}

func length(vector []float32) float64 { return math.Sqrt(float64(f32.SumOfSquares(vector))) }
