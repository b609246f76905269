package filters

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// jobs are written with <Class id> for a pointer, <time> for a Date and ME for the user's id.
const jobs = `[
{"objectId": "j1", "state": "open", "note": "Late\nagain", "cost": 10, "budget": 20, "client": <Person u1>,
 "due": <2025-06-14T09:00:00.000Z>, "team": [<Person u1>, <Person u2>], "tags": ["red", "blue"],
 "slots": [<2025-06-13T09:00:00.000Z>, <2025-06-15T09:00:00.000Z>],
 "lines": [{"sku": "a", "qty": 1, "by": <Person u1>}, {"sku": "b", "qty": 5}],
 "info": {"owner": <Person u1>, "seen": <2025-06-14T10:00:00.000Z>, "ref-no": "B", "größe x": 2, "颜色": "红",
   "it's": 2, "a,b": 1, "box": {"length": 2}, "parts": [{"by": <Person u2>}], "sessionToken": "hidden",
   "sent": "2025-06-15T10:00:00.000Z"}},
{"objectId": "j2", "state": "null", "note": "/api/v1", "cost": 25, "budget": 20, "client": <Person u2>,
 "team": [<Person u2>, <Card k1>, <_User ME>], "tags": ["u1"], "slots": [<2025-06-14T09:00:00.000Z>],
 "lines": [{"sku": "a", "qty": 5, "id": "u1"}],
 "info": {"owner": <Card k1>, "ref-no": "A", "it's": 3, "a,b": 3, "box": [1, 2], "ref": "Card$k1",
   "sent": "2025-06-16T00:00:00.000Z",
   "at": {"__type": "GeoPoint", "latitude": 1, "longitude": 2}, "blob": {"__type": "Bytes", "base64": "AAEC"}}},
{"objectId": "j3", "note": "/rapid/x", "cost": 3, "team": [], "tags": [["red", "blue"], 7], "lines": [],
 "info": {"ref-no": "C", "it's": 1, "a,b": 2, "owner": {"objectId": "u1"},
   "sent": ["never", "2025-05-01T10:00:00.000Z"]}},
{"objectId": "j4", "state": "done", "note": "the api is late"}
]`

var jobFields = stack.Fields{
	"state": stack.String, "note": stack.String, "cost": stack.Number, "budget": stack.Number,
	"due": stack.DateField, "client": stack.PointerTo("Person"), "info": stack.ObjectField,
	"team": stack.Array, "tags": stack.Array, "slots": stack.Array, "lines": stack.Array,
	"scan": {Type: "Bytes"}, "area": {Type: "Polygon"},
}

// spelled expands the short forms of pointers and dates.
func spelled(text string) string {
	parts := strings.Split(text, "<")
	for i, part := range parts[1:] {
		short, rest, _ := strings.Cut(part, ">")
		value := stack.Object{"__type": "Date", "iso": short}
		if class, id, isPointer := strings.Cut(short, " "); isPointer {
			value = stack.Pointer(class, id)
		}
		parts[i+1] = encode(value) + rest
	}
	return strings.Join(parts, "")
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (s *server) seedJobs(tb testing.TB, withTriggers bool) {
	tb.Helper()
	s.app.Create(tb, "Card", stack.Object{"objectId": "k1"})
	s.app.Create(tb, "Person",
		stack.Object{"objectId": "u1", "country": "FR"},
		stack.Object{"objectId": "u2", "country": "FR", "ACL": stack.ACL{}},
	)
	var rows []stack.Object
	harness.Check(tb, json.Unmarshal([]byte(strings.ReplaceAll(spelled(jobs), "ME", s.user.ID)), &rows))
	rows[0]["scan"] = stack.Object{"__type": "Bytes", "base64": bytes.Repeat([]byte("long"), 20)}
	rows[1]["scan"] = stack.Object{"__type": "Bytes", "base64": []byte("short")}
	rows[0]["area"] = stack.Object{"__type": "Polygon", "coordinates": [][]float64{{0, 0}, {0, 2}, {3, 2}}}
	classes := []string{"Job"}
	if withTriggers {
		classes = append(classes, "JobWatched", "JobReplaced", "JobCopied")
	}
	for _, class := range classes {
		s.app.CreateClass(tb, stack.Class{
			Name: class, Fields: jobFields,
			Indexes: map[string]any{class + "_tags": stack.Object{"tags": 1}, class + "_team": stack.Object{"team": 1}},
		})
		s.app.Create(tb, class, rows...)
		// Over MongoDB, Parse Server stores this Date as it is spelled.
		added := stack.Object{"sku": "c", "at": json.RawMessage(spelled("<2025-06-14T11:00:00.000Z>"))}
		change := stack.Object{"lines": stack.Object{"__op": "Add", "objects": []any{added}}}
		harness.Check(tb, s.app.Master().Update(tb.Context(), class, "j2", change))
	}
}
