package mongodb

import (
	"math"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestAValueIsNoLongerThanItsMeasure(t *testing.T) {
	for _, value := range []any{
		"", "plain é", "\x01\n\"\\", "\xffa\xff", int32(0), int64(math.MinInt64), -1.2345678901234567e-6, 1e20,
		math.NaN(), math.Inf(-1), true, nil, time.Unix(0, 0), []byte("bytes"), bson.NewObjectID(),
		bson.NewDecimal128(1, 2), bson.A{}, bson.A{0, "\x02", bson.M{"\x03": bson.A{nil}}},
	} {
		kind, data, err := bson.MarshalValue(bson.A{value})
		if err != nil {
			t.Fatal(err)
		}
		stored := bson.RawValue{Type: kind, Value: data}
		written := appendValue(nil, stored)
		if got := valueLength(stored); got < len(written) || got > len(written)+typeBytes {
			t.Errorf("%s is measured at %d bytes", written, got)
		}
	}
}
