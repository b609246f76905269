package filters

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/parse"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestAnIndexOnAListStillServesIt(t *testing.T) {
	r := direct(t)
	master := r.client.As(parse.Credential{Master: true})
	for _, where := range []string{
		`{"tags": "red"}`, `{"tags": {"$in": ["red", "Person$u1"]}}`, `{"tags": {"$all": ["red", "blue"]}}`,
		`{"team": {"_type": "Pointer", "class": "Person", "id": "u1"}}`, `{"tags": {"$gt": "2025-06-14"}}`,
		`{"tags": "2025-06-14T09:00:00.000Z"}`, `{"tags": "2025-06-14"}`,
	} {
		q, err := r.query(t, call{class: "Job", where: where})
		harness.Check(t, err)
		stored, err := directClient(t).Explain(t.Context(), q.View, q.Where)
		harness.Check(t, err)
		throughParse, err := master.Explain(t.Context(), security.Query{View: q.View, Where: q.Where})
		harness.Check(t, err)
		for _, plan := range [][]byte{stored, throughParse} {
			winning := gjson.GetBytes(plan, "queryPlanner.winningPlan").Raw
			if !strings.Contains(winning, "IXSCAN") || strings.Contains(winning, "COLLSCAN") {
				t.Errorf("%s: the plan is %.300s", where, winning)
			}
		}
	}
}

func TestAStringInAListIsFoundInOneRequest(t *testing.T) {
	r := rest(t)
	var requests atomic.Int64
	watched := r.app.Behind(t, func(request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, "/classes/Job") {
			requests.Add(1)
		}
		return true
	})
	r.reader = connect(t, watched).As(parse.Credential{SessionToken: r.user.SessionToken})
	red := call{class: "Job", where: `{"tags": "red"}`, limit: 1}
	// The first read also finds out the database and the triggers.
	r.wantFound(t, red, "j1")
	requests.Store(0)
	r.wantFound(t, red, "j1")
	if n := requests.Load(); n != 1 {
		t.Errorf("it took %d requests", n)
	}
}

func TestOnlyRowsInDoubtCountAgainstTheBound(t *testing.T) {
	for _, r := range []route{rest(t), postgres(t)} {
		r.reader = r.rest().WithMaxScanRows(1)
		for where, want := range map[string]int64{
			`{"team": "u2"}`: 2, `{"team": {"$ne": "u1"}}`: 3, `{"team": {"$not": {"$size": 0}}}`: 3,
			`{"tags": {"$in": ["red", "u1"]}}`: 2, `{"info.ref-no": "A", "cost": 25}`: 1,
		} {
			if count, err := r.count(t, "Job", where); err != nil || count != want {
				t.Errorf("%s: got %d, %v, want %d", where, count, err, want)
			}
		}
		const scans = `{"info.ref-no": "C"}`
		_, err := r.count(t, "Job", scans)
		wantRefusal(t, err, security.InvalidQuery, "Add a plain condition")
		_, err = r.rows(t, call{class: "Job", where: scans})
		wantRefusal(t, err, security.InvalidQuery, "Add a plain condition")
	}
}

func TestTheBoundTellsNothingOfAConcealedID(t *testing.T) {
	for _, r := range []route{rest(t), postgres(t)} {
		r.reader = r.rest().WithMaxScanRows(0)
		for _, id := range []string{"k1", "k2"} {
			_, err := r.count(t, "Job", `{"info.owner": "`+id+`"}`)
			wantRefusal(t, err, security.InvalidQuery, "Add a plain condition")
		}
	}
}

// withClass returns the server with one more class, which it fills past Parse Server.
func (s server) withClass(t *testing.T, class stack.Class, rows ...any) *server {
	t.Helper()
	s.app.CreateClass(t, class)
	_, err := s.collection(t, class.Name).InsertMany(t.Context(), rows)
	harness.Check(t, err)
	s.schema, err = s.client.Schema(t.Context())
	harness.Check(t, err)
	return &s
}

func TestImportedPointersAreFound(t *testing.T) {
	tag, class, id := bson.E{Key: "__type", Value: "Pointer"}, bson.E{Key: "className", Value: "Person"},
		bson.E{Key: "objectId", Value: "u1"}
	imported := bson.NewObjectID()
	s := onMongo(t).withClass(t, stack.Class{Name: "Imported", Fields: stack.Fields{"team": stack.Array}},
		bson.M{"_id": "a", "team": bson.A{bson.D{id, class, tag}}},
		bson.M{"_id": "b", "team": bson.A{bson.D{tag, id, class}}},
		bson.M{"_id": "c", "team": bson.A{bson.D{tag, {Key: "className", Value: "Gone"}, id}}},
		bson.M{"_id": "d", "team": bson.A{bson.D{tag, {Key: "className", Value: "_Hooks"}, id}}},
		bson.M{"_id": imported, "team": bson.A{bson.D{class, tag, id}}},
	)
	for _, r := range []route{direct(t), rest(t)} {
		r.server = s
		for where, want := range map[string]string{`{"team": "Person$u1"}`: "a b ", `{"team": "u1"}`: "a b c "} {
			want += imported.Hex()
			r.wantFound(t, call{class: "Imported", where: where}, want)
			if count, err := r.count(t, "Imported", where); err != nil || int(count) != len(strings.Fields(want)) {
				t.Errorf("%s: counted %d, %v", where, count, err)
			}
		}
	}
	r := route{server: s, reader: s.rest()}
	_, err := r.rows(t, call{class: "Imported", where: `{"team": "u1"}`, include: []string{"team"}})
	wantRefusal(t, err, security.InvalidQuery, "imported rows")
}

func TestACallerWhoMayOnlyCount(t *testing.T) {
	class := stack.Class{
		Name: "Counted", Fields: stack.Fields{"team": stack.Array}, CLP: &stack.CLP{Count: stack.Allow("*")},
	}
	s := onMongo(t).withClass(t, class, bson.M{"_id": "a", "team": bson.A{"red", 1}})
	r := route{server: s, reader: s.rest()}
	if count, err := r.count(t, "Counted", `{"team": "red"}`); err != nil || count != 1 {
		t.Errorf("got %d, %v", count, err)
	}
	_, err := r.count(t, "Counted", `{"team": {"$type": "number"}}`)
	wantRefusal(t, err, security.InvalidQuery, "may not read")
}
