package mongodb

import (
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestWhichDefinitionOfASearchIndexServes(t *testing.T) {
	const listing = `{"status": %q, "queryable": true, "latestDefinition": {"is": "new"}, "statusDetail": [%s]}`
	for _, c := range []struct{ status, host, want string }{
		{"BUILDING", `{"mainIndex": {"queryable": true, "definition": {"is": "old"}}}`, "old"},
		{"BUILDING", ``, ""},
		{"FAILED", `{"mainIndex": {"queryable": true}}`, ""},
		{"READY", `{}`, "new"},
		{"READY", `{"mainIndex": {"queryable": true, "definition": [{"type": "vector"}]}}`, "new"},
	} {
		var index SearchIndex
		if err := bson.UnmarshalExtJSON(fmt.Appendf(nil, listing, c.status, c.host), false, &index); err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, definition := range index.Serving() {
			got += definition.Lookup("is").StringValue()
		}
		if got != c.want {
			t.Errorf("%s with %s: got %q, want %q", c.status, c.host, got, c.want)
		}
	}
}
