package index

import (
	"math"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
)

var plane = Space{Column: "v", Meta: "vMeta", Provider: "p", Model: "m", Dimensions: 2, Similarity: tuning.Cosine}

func marshal(tb testing.TB, row bson.M) bson.Raw {
	tb.Helper()
	raw, err := bson.Marshal(row)
	if err != nil {
		tb.Fatal(err)
	}
	return raw
}

func TestReadTakesOnlyVectorsOfTheSpace(t *testing.T) {
	vector := make([]float32, 2)
	for _, row := range []bson.M{
		{"v": bson.A{1.0, -2.0}}, {"v": bson.A{int32(1), int64(-2)}, "vMeta": bson.M{"provider": "p", "model": "m"}},
	} {
		if !plane.Read(marshal(t, row), vector) || !slices.Equal(vector, []float32{1, -2}) {
			t.Errorf("%v is read as %v", row, vector)
		}
	}
	for _, row := range []bson.M{
		{}, {"v": nil}, {"v": bson.M{"0": 1, "1": 2}}, {"v": bson.A{}}, {"v": bson.A{1}}, {"v": bson.A{1, 2, 3}},
		{"v": bson.A{1, "2"}},
		{"v": bson.A{0, 0}}, {"v": bson.A{1, math.NaN()}}, {"v": bson.A{1, 1e300}},
		{"v": bson.A{1, 2}, "vMeta": bson.M{"model": "other"}},
		{"v": bson.A{1, 2}, "vMeta": bson.M{"provider": "other"}},
	} {
		if plane.Read(marshal(t, row), vector) {
			t.Errorf("%v is taken for a vector", row)
		}
	}
}

func FuzzReadNumbersAgreesWithTheDriver(f *testing.F) {
	for _, array := range []bson.A{{1.5, int32(2)}, {int64(3), 4.0}, {1.0}, {"a", 1.0}} {
		f.Add(marshal(f, bson.M{"v": array}).Lookup("v").Value)
	}
	f.Fuzz(func(t *testing.T, array []byte) {
		got := make([]float32, 2)
		var want []float64
		if !readNumbers(array, got) {
			return
		}
		err := bson.RawValue{Type: bson.TypeArray, Value: array}.Unmarshal(&want)
		if err == nil && len(want) == 2 {
			for i, x := range want {
				if math.Abs(float64(got[i]-float32(x))) > 1e-6*math.Abs(x) {
					t.Errorf("got %v, want %v", got, want)
				}
			}
		}
	})
}
