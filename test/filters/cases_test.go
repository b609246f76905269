package filters

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// filterCase is a where on Job, and the rows that it finds.
type filterCase struct{ where, ids string }

var pointersAndDates = []filterCase{
	{`{"team": "u1"}`, "j1"},
	{`{"team": "Person$u2"}`, "j1 j2"},
	{`{"team": "Job$u2"}`, ""},
	{`{"team": "me"}`, "j2"},
	{`{"team": {"_type": "Pointer", "class": "Person", "id": "u1"}}`, "j1"},
	{`{"team": {"__type": "Object", "className": "Person", "objectId": "u1"}}`, "j1"},
	{`{"team": {"$ne": "u1"}}`, "j2 j3 j4"},
	{`{"team": {"$in": ["u1", "me"]}}`, "j1 j2"},
	{`{"team": {"$nin": ["u2"]}}`, "j3 j4"},
	{`{"team": {"$all": ["u2", "Person$u1"]}}`, "j1"},
	{`{"team": {"$containedBy": ["u1", "u2"]}}`, "j1 j3 j4"},
	{`{"team": ["u1", "u2"]}`, "j1"},
	{`{"team": ["u2", "u1"]}`, ""},
	{`{"team.objectId": "u1"}`, "j1"},
	{`{"team.id": {"$in": ["u2"]}}`, "j1 j2"},
	{`{"team._id": {"$ne": "u2"}}`, "j3 j4"},
	{`{"team.class": "_User"}`, "j2"},
	{`{"team": {"$elemMatch": {"objectId": "u1"}}}`, "j1"},
	{`{"team": {"$elemMatch": {"$in": ["u1"]}}}`, "j1"},
	{`{"team.0": "u2"}`, "j2"},
	{`{"info.box.1": 2}`, "j2"},
	{`{"info.owner.0": "u1"}`, ""},
	{`{"tags": "u1"}`, "j2"},
	{`{"lines.id": "u1"}`, "j2"},
	{`{"lines.by": "u1"}`, "j1"},
	{`{"info.owner": "u1"}`, "j1"},
	{`{"info.parts.by": "u2"}`, "j1"},
	{`{"client.objectId": "u1"}`, "j1"},
	{`{"client.id": {"$in": ["u2"]}}`, "j2"},
	{`{"slots": {"$all": ["2025-06-13T09:00:00.000Z"]}}`, "j1"},
	{`{"slots": "2025-06-14"}`, "j2"},
	{`{"slots": {"$ne": "2025-06-14"}}`, "j1 j3 j4"},
	{`{"slots": {"$containedBy": ["2025-06-14"]}}`, "j2 j3 j4"},
	{`{"slots": {"$gt": "2025-06-14"}}`, "j1"},
	{`{"info.seen": {"$lt": "2025-06-15"}}`, "j1"},
	{`{"lines.at": "2025-06-14T11:00:00.000Z"}`, "j2"},
	{`{"lines.at": {"$gte": "2025-06-14"}}`, "j2"},
	{`{"lines": {"$elemMatch": {"at": "2025-06"}}}`, "j2"},
	{`{"slots": {"$elemMatch": {"$gte": "2025-06-14", "$lte": "2025-06-14"}}}`, "j2"},
}

// timesAsText are on text that prints as a Date. The list of j3 holds other text too.
var timesAsText = []filterCase{
	{`{"info.sent": "2025-06-15"}`, "j1"},
	{`{"info.sent": "June 2025"}`, "j1 j2"},
	{`{"info.sent": "2025-06-15T12:00:00+02:00"}`, "j1"},
	{`{"info.sent": {"__type": "Date", "iso": "2025-06-15T10:00:00Z"}}`, "j1"},
	{`{"info.sent": {"$ne": "2025-06-15"}}`, "j2 j3 j4"},
	{`{"info.sent": {"$lte": "2025-06-15"}}`, "j1 j3"},
	{`{"info.sent": {"$lt": "2025-06-15"}}`, "j3"},
	{`{"info.sent": {"$gt": "2025-06-15"}}`, "j2 j3"},
	{`{"info.sent": {"$gte": "2025-06-16"}}`, "j2 j3"},
	{`{"info.sent": {"$lt": "30 years ago"}}`, ""},
	{`{"info.sent": {"$gt": "today"}}`, ""},
	{`{"info.sent": {"$gt": {"$date": "2025-06-15T11:00:00Z"}}}`, "j2"},
	{`{"info.sent": {"$elemMatch": {"$gt": "2025-05-01", "$lt": "2025-06"}}}`, ""},
	{`{"info.sent": {"$elemMatch": {"$gte": "2025-05-01", "$lte": "2025-05-01"}}}`, "j3"},
}

var concealedPointers = []filterCase{
	{`{"team": "k1"}`, ""},
	{`{"team": {"$ne": "k1"}}`, "j1 j2 j3 j4"},
	{`{"team.1": "k1"}`, ""},
	{`{"team.objectId": "k1"}`, ""},
	{`{"team.id": "k1"}`, ""},
	{`{"team": "Person$k1"}`, ""},
	{`{"team": ["u2", "k1", "me"]}`, ""},
	{`{"team": {"$containedBy": ["u2", "k1", "me"]}}`, "j3 j4"},
	{`{"team": {"$elemMatch": {"objectId": "k1"}}}`, ""},
	{`{"team": {"$elemMatch": {"className": "Card", "id": "k1"}}}`, ""},
	{`{"info.owner": "k1"}`, ""},
	{`{"info.owner": {"objectId": "k1"}}`, ""},
	{`{"info.ref": "k1"}`, ""},
	{`{"team": ["u2", {"className": "Card", "__redacted": true}, "me"]}`, "j2"},
	{`{"info.ref": {"className": "Card", "__redacted": true}}`, "j2"},
}

var habits = []filterCase{
	{`{"objectId": "ObjectId(\"j1\")"}`, "j1"},
	{`{"_id": {"$in": [{"$oid": "j2"}, "ObjectId('j3')"]}}`, "j2 j3"},
	{`{"client": "ObjectId(\"u1\")"}`, "j1"},
	{`{"team": {"$oid": "u1"}}`, "j1"},
	{`{"cost": {"$gt": {"$numberLong": "10"}}}`, "j2"},
	{`{"cost": {"$in": [{"$numberDecimal": "3.0"}, {"$numberInt": "10"}, "NumberLong(7)"]}}`, "j1 j3"},
	{`{"due": {"$date": {"$numberLong": "1749891600000"}}}`, "j1"},
	{`{"due": {"$gte": "ISODate(\"2025-06-14T09:00:00Z\")"}}`, "j1"},
	{`{"slots": "new Date('2025-06-14T09:00:00Z')"}`, "j2"},
	{`{"note": {"$regex": "/late/i"}}`, "j1 j4"},
	{`{"note": "/^late/i"}`, "j1"},
	{`{"note": {"$regex": "/api/"}}`, "j2"},
	{`{"note": {"$regex": "/api/g"}}`, "j2 j3 j4"},
	{`{"note": {"$regex": "/api/img"}}`, ""},
	{`{"note": {"$not": "/api/"}}`, "j1"},
	{`{"note": {"$regex": "late.again", "$options": "isu"}}`, "j1"},
	{`{"note": {"$regex": "late.again", "$options": "i"}}`, ""},
	{`{"note": {"$regularExpression": {"pattern": "^L", "options": ""}}}`, "j1"},
	{`{"note": {"$in": [{"$regex": "^L"}, "/rapid/x"]}}`, "j1 j3"},
	{`{"note": {"$not": "/late/i"}}`, "j2 j3"},
	{`{"cost": {"$not": {"$gt": 5}}}`, "j3 j4"},
	{`{"$not": {"cost": 3}}`, "j1 j2 j4"},
	{`{"team.length": 2}`, "j1"},
	{`{"team.length": {"$gt": 0}}`, "j1 j2"},
	{`{"info.box.length": 2}`, "j1 j2"},
	{`{"team": {"$size": 0}}`, "j3"},
	{`{"team": {"$size": {"$lt": 3}}}`, "j1 j3"},
	{`{"team": {"$exists": 1, "$not": {"$size": 0}}}`, "j1 j2"},
	{`{"team": []}`, "j3"},
	{`{"team": {"$ne": []}}`, "j1 j2 j4"},
	{`{"team": {"$in": [[], null]}}`, "j3 j4"},
	{`{"team": {"$in": []}}`, ""},
	{`{"team": {"$all": []}}`, ""},
	{`{"tags": ["red", "blue"]}`, "j1 j3"},
	{`{"lines": {"sku": "b", "qty": 5}}`, "j1"},
	{`{"lines": {"sku": "b"}}`, ""},
	{`{"lines": {"$elemMatch": {"sku": "a", "qty": 5}}}`, "j2"},
	{`{"lines": {"$not": {"$elemMatch": {"sku": "a", "qty": {"$lt": 2}}}}}`, "j2 j3 j4"},
	{`{"lines": {"$all": [{"$elemMatch": {"sku": "a"}}, {"$elemMatch": {"sku": "b", "qty": 5}}]}}`, "j1"},
	{`{"tags": {"$elemMatch": {"$gt": 5, "$lt": 9}}}`, "j3"},
	{`{"tags": {"$type": "number"}}`, "j3"},
	{`{"cost": {"$type": "number"}}`, "j1 j2 j3"},
	{`{"cost": {"$mod": [5, 0]}}`, "j1 j2"},
	{`{"state": "null"}`, "j2 j3"},
	{`{"cost": "null"}`, "j4"},
	{`{"$expr": {"$gte": [{"$size": "$team"}, 3]}}`, "j2"},
	{`{"$expr": {"$lt": [{"$size": {"$ifNull": ["$team", []]}}, 1]}}`, "j3 j4"},
	{`{"$expr": {"$gt": ["$cost", "$budget"]}}`, "j2 j3"},
	{`{"info.ref-no": "A"}`, "j2"},
	{`{"info.ref-no": {"$ne": "A"}}`, "j1 j3 j4"},
	{`{"info.größe x": {"$gte": 2}}`, "j1"},
	{`{"info.颜色": {"$exists": false}}`, "j2 j3 j4"},
	{`{"info.it's": 3}`, "j2"},
}

func TestFiltersFindTheRightRows(t *testing.T) {
	check := func(t *testing.T, r route) {
		for _, cases := range [][]filterCase{pointersAndDates, timesAsText, concealedPointers, habits} {
			for _, c := range cases {
				r.wantRows(t, "Job", c.where, c.ids)
			}
		}
		withID := "j1 j3"
		if r.suffix == "Watched" {
			// After an afterFind, the bare id in j3 could be a hidden pointer's.
			withID = "j1"
		}
		r.wantRows(t, "Job", `{"info.owner.objectId": "u1"}`, withID)
		r.wantRows(t, "Job", `{"info.owner": {"objectId": "u1"}}`, withID)
	}
	onEachRoute(t, check)
	t.Run("a replaced query", func(t *testing.T) { check(t, triggered("Replaced")(t)) })
}

func TestAPointerThatAnAfterFindStripsIsBlanked(t *testing.T) {
	r := triggered("Copied")(t)
	rows, err := r.rows(t, call{class: "Job", where: `{"state": {"$regex": "^null$"}}`})
	harness.Check(t, err)
	if got := gjson.Get(string(rows[0]), "info.owner").Raw; got != `{"__redacted":true}` {
		t.Errorf("got %s", got)
	}
	for _, where := range []string{`{"info.owner": {"objectId": "k1"}}`, `{"info.owner.objectId": "k1"}`} {
		r.wantRows(t, "Job", where, "")
	}
	r.wantRows(t, "Job", `{"info.owner": "Person$u1"}`, "j1")

	r.policy = new(security.Policy)
	rows, err = r.rows(t, call{class: "Job", where: `{"info.owner": {"objectId": "k1"}}`})
	harness.Check(t, err)
	if len(rows) != 1 || gjson.Get(string(rows[0]), "info.owner").Raw != `{"objectId":"k1"}` {
		t.Errorf("with no class concealed, got %s", rows)
	}
}

func TestAnIncludedRowThatAnAfterFindStripsIsBlanked(t *testing.T) {
	r := triggered("Copied")(t)
	r.policy = &security.Policy{Classes: map[string]security.ClassPolicy{"Person": {Fields: []string{"name"}}}}
	rows, err := r.rows(t, call{class: "Job", where: `{"objectId": "j1"}`, include: []string{"info.owner"}})
	harness.Check(t, err)
	if got := gjson.Get(string(rows[0]), "info.owner").Raw; got != `{"__redacted":true}` {
		t.Errorf("a row that no View has judged is shown: %s", got)
	}
}

func TestFiltersReachOtherClasses(t *testing.T) {
	const french = `{"className": "Person", "where": {"country": "FR"}}`
	onEachRoute(t, func(t *testing.T, r route) {
		// The user cannot read u2.
		for where, want := range map[string]string{
			`{"client.country": "FR"}`:                                                   "j1",
			`{"client.country": null}`:                                                   "j2 j3 j4",
			`{"client.country": {"$ne": "FR"}}`:                                          "j2 j3 j4",
			`{"team": {"$select": {"key": "objectId", "query": ` + french + `}}}`:        "j1",
			`{"$or": [{"client": {"$inQuery": ` + french + `}}, {"info.ref-no": "C"}]}`:  "j1 j3",
			`{"$nor": [{"client": {"$inQuery": ` + french + `}}, {"info.ref-no": "C"}]}`: "j2 j4",
		} {
			r.wantRows(t, "Job", where, want)
		}
	})
}

func TestEveryPrintedPartFindsItsRow(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route) {
		rows, err := r.rows(t, call{class: "Job"})
		harness.Check(t, err)
		for _, row := range rows {
			for column, value := range gjson.Parse(string(row)).ForEach {
				r.wantPartsFound(t, row.ID(), column.Str, value)
			}
		}
	})
}

func (r route) wantPartsFound(t *testing.T, id, path string, value gjson.Result) {
	t.Helper()
	where := `{"objectId": "` + id + `", ` + encode(path) + `: ` + value.Raw + `}`
	r.wantFound(t, call{class: "Job", where: where}, id)
	if value.Type != gjson.JSON || value.Get("_type").Exists() || value.Get("__redacted").Exists() {
		return
	}
	for key, part := range value.ForEach {
		switch {
		case value.IsObject():
			r.wantPartsFound(t, id, path+"."+key.Str, part)
		case !part.IsArray():
			r.wantPartsFound(t, id, path, part)
		}
	}
}

func TestJudgedRowsArePagedAndIncluded(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route) {
		const where = `{"info.ref-no": {"$ne": "A"}}`
		r.wantFound(t, call{class: "Job", where: where, order: "-objectId", skip: 1, limit: 1}, "j3")
		// The include removes u2, which the user cannot read, and the filter is about what is stored.
		r.wantFound(t, call{class: "Job", where: `{"team": ["u1", "u2"]}`, include: []string{"team"}}, "j1")
	})
}

func TestUnusualKeysSortAndSelect(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route) {
		// Where a class is concealed, no order inside an Object is allowed.
		r.policy = new(security.Policy)
		for order, want := range map[string]string{
			"info.ref-no": "j4 j2 j1 j3", "info.it's desc": "j2 j1 j3 j4", "-info.颜色,-_id": "j1 j4 j3 j2",
		} {
			r.wantFound(t, call{class: "Job", order: order}, want)
			page := strings.Join(strings.Fields(want)[1:3], " ")
			r.wantFound(t, call{class: "Job", order: order, skip: 1, limit: 2}, page)
		}
		keys := []string{"info.ref-no", "info.größe x", "info.颜色", "info.a,b"}
		rows, err := r.rows(t, call{class: "Job", keys: keys, limit: 1})
		harness.Check(t, err)
		const want = `{"a,b":1,"größe x":2,"ref-no":"B","颜色":"红"}`
		if got := encode(gjson.Get(string(rows[0]), "info").Value()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestWhatCouldProbeOrNeverMatchIsRefused(t *testing.T) {
	const blocked, invalid, denied = security.SecurityBlocked, security.InvalidQuery, security.AccessDenied
	r := rest(t)
	for _, c := range []struct {
		where string
		code  security.Code
		says  string
	}{
		{`{"team.objectId": {"$regex": "^k"}}`, invalid, "equality"},
		{`{"team.objectId": {"$not": {"$gt": "k"}}}`, invalid, "equality"},
		{`{"team.objectId": "/^k/i"}`, invalid, "equality"},
		{`{"team": {"$elemMatch": {"objectId": {"$gt": "k"}}}}`, invalid, "equality"},
		{`{"lines": {"$elemMatch": {"by.objectId.x": 1}}}`, invalid, "equality"},
		{`{"team": {"$gt": {"className": "Person"}}}`, invalid, "whole"},
		{`{"team": "Card$k1"}`, denied, "not available"},
		{`{"team": ["Card$k1"]}`, denied, "not available"},
		{`{"team": {"className": "Card", "objectId": "k1"}}`, denied, "not available"},
		{`{"info": {"owner": {"_type": "Pointer", "class": "Card", "id": "k1"}}}`, denied, "not available"},
		{`{"info": {"ACL": {}}}`, blocked, "ACL"},
		{`{"info": {"sessionToken": "hidden"}}`, blocked, "internal"},
		{`{"lines": {"$elemMatch": {"ACL.x": 1}}}`, blocked, "ACL"},
		{`{"lines": {"$elemMatch": {"_rperm": "*"}}}`, blocked, "internal"},
		{`{"$expr": {"$gt": ["$info.owner", "$info.ref"]}}`, blocked, "$expr"},
		{`{"$expr": {"$gt": ["$team", "$tags"]}}`, blocked, "$expr"},
		{`{"$expr": {"$gt": ["$_rperm", "$note"]}}`, blocked, "internal"},
		{`{"lines": {"$elemMatch": {"by": {"$inQuery": {"className": "Person"}}}}}`, invalid, "$elemMatch"},
		{`{"state": {"$size": 1}}`, invalid, "lists"},
		{`{"team": {"$size": -1}}`, invalid, "count"},
		{`{"cost": {"$type": "int"}}`, invalid, `"number"`},
		{`{"cost": {"$mod": [0, 1]}}`, invalid, "divisor"},
		{`{"lines": {"$elemMatch": {"sku": {"$regex": "a(?=b)"}, "qty": 1}}}`, invalid, "look-around"},
	} {
		t.Run(c.where, func(t *testing.T) {
			_, err := r.rows(t, call{class: "Job", where: c.where})
			wantRefusal(t, err, c.code, c.says)
		})
	}
}
