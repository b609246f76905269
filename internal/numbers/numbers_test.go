package numbers

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tidwall/gjson"
)

func TestWhichLiteralsADoubleHolds(t *testing.T) {
	for literal, want := range map[string]bool{
		"0": true, "-0.0": true, "0.1": true, "19.990": true, "1e300": true, "0.30000000000000004": true,
		"0.10000000000000001": true, "9007199254740992": true, "1234567890123456800": true,
		"1234567890123456768": true, "5e-324": true,
		"9007199254740993": false, "1234567890123456789": false, "1.234567890123456789e18": false,
		"0.12345678901234567890123": false, "1e999": false, "1e-999": false,
		"": false, "abc": false, "NaN": false, "inf": false, "0x10p0": false,
	} {
		if _, holds := Double(literal); holds != want {
			t.Errorf("%q: got %t, want %t", literal, holds, want)
		}
	}
}

func TestEveryDoubleComesBackFromARowAndFromAResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	doubles := []float64{math.Inf(1), math.Inf(-1), math.NaN(), 0, 1e21, 1e-7}
	for range 2000 {
		doubles = append(doubles, math.Float64frombits(random.Uint64()))
	}
	for _, double := range doubles {
		want := Format(double)
		if got, ok := InRow(gjson.ParseBytes(AppendToRow(nil, double))); !ok || Format(got) != want {
			t.Errorf("%s came back from a row as %v, %t", want, got, ok)
		}
		if got, ok := Printed(gjson.Parse(want)); !ok || Format(got) != want {
			t.Errorf("%s came back from a result as %v, %t", want, got, ok)
		}
		if _, holds := Double(want); holds != (Name(double) == "") {
			t.Errorf("%s: holds is %t", want, holds)
		}
	}
}
