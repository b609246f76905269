package tools

import (
	"encoding/json"
	"testing"
)

func TestEachTypeOfFacetHasItsStages(t *testing.T) {
	got, err := facetPipeline([]facet{
		{Type: "string", Path: "tags", NumBuckets: 3},
		{Type: "date", Path: "due", Boundaries: []json.RawMessage{[]byte(`"a"`), []byte(`"b"`)}},
	})
	const want = `[{"$facet":{"total":[{"$count":"count"}],` +
		`"f0":[{"$project":{"v":{"$cond":[{"$isArray":"$tags"},{"$setUnion":["$tags"]},"$tags"]}}},{"$unwind":"$v"},` +
		`{"$match":{"v":{"$ne":null}}},{"$group":{"_id":"$v","count":{"$sum":1}}},` +
		`{"$sort":{"count":-1,"_id":1}},{"$limit":3}],` +
		`"f1":[{"$project":{"v":"$due"}},{"$match":{"v":{"$type":"date"}}},` +
		`{"$bucket":{"groupBy":"$v","boundaries":["a","b"],"default":"outside"}}]}}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}
