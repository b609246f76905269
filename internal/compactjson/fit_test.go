package compactjson

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestFitCutsWhatIsLarge(t *testing.T) {
	long := strings.Repeat("é", 500)
	value := `{"id":"a","text":"` + long + `","rows":[` + strings.Repeat(`"0123456789",`, 99) + `"last"],"done":true}`
	got, cuts := Fit(gjson.Parse(value), 140)
	want := `{"id":"a","text":"` + long[:44] + `…","rows":["0123456789","0123456789","0123456789"],"done":true}`
	wantCuts := []Cut{{Path: "text", Kept: 22, Of: 500}, {Path: "rows", Kept: 3, Of: 100}}
	if got != want || !reflect.DeepEqual(cuts, wantCuts) {
		t.Errorf("got %s with %+v", got, cuts)
	}
}

func randomValue(random *rand.Rand, depth int) any {
	size := []int{0, 3, 40}[random.IntN(3)]
	switch kind := random.IntN(4); {
	case kind == 0 && depth > 0:
		list := []any{}
		for range size {
			list = append(list, randomValue(random, depth-1))
		}
		return list
	case kind == 1 && depth > 0:
		object := map[string]any{}
		for i := range size {
			object[strconv.Itoa(i)] = randomValue(random, depth-1)
		}
		return object
	case kind == 2:
		return random.Float64()
	}
	return strings.Repeat([]string{"a", "\x01", `"`, "😀", "\u2028"}[random.IntN(5)], size*random.IntN(20))
}

func TestWhatIsFittedIsValidSmallAndAccountedFor(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		value, err := Marshal(randomValue(random, 2))
		if err != nil {
			t.Fatal(err)
		}
		room := leastRoom + random.IntN(3000)
		got, cuts := Fit(gjson.ParseBytes(value), room)
		isWhole := got == string(value)
		if !json.Valid([]byte(got)) || len(got) > room || isWhole != (len(cuts) == 0) {
			t.Fatalf("%.300s in %d bytes is %s, with %+v", value, room, got, cuts)
		}
	}
}
