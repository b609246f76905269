package pipelines

import (
	"fmt"
	"strings"
	"testing"
)

// reshaped keeps the $match after it from being a leading one.
const reshaped = `{"$set": {"one": 1}}, `

const (
	morning   = `"2025-06-14T10:00:00.000Z"`
	pointerU1 = `{"_type": "Pointer", "class": "Person", "id": "u1"}`
)

// Each filter must give the same rows in a leading $match and in a later one.
var jobFilters = []struct{ filter, want string }{
	{`"team": "u1"`, "j1"},
	{`"team": "u2"`, "j1 j2 j3"},
	{`"team": "Person$u2"`, "j1 j2"},
	{`"team": ` + pointerU1, "j1"},
	{`"team": {"$in": ["u1", "x"]}`, "j1"},
	{`"team": {"$nin": ["Person$u2"]}`, "j3 j4"},
	{`"team": {"$ne": "u1"}`, "j2 j3 j4"},
	{`"team": {"$not": {"$eq": "u1"}}`, "j2 j3 j4"},
	{`"team": {"$all": ["u1", "u2"]}`, "j1"},
	{`"team": ["u1", "u2"]`, "j1"},
	{`"team": ["u2", "u1"]`, ""},
	{`"team.0": "u2"`, "j2"},
	{`"team.id": "u2"`, "j1 j2 j3"},
	{`"team": {"$elemMatch": {"$eq": "u1"}}`, "j1"},
	{`"team": {"$elemMatch": {"$ne": "u2"}}`, "j1 j3"},
	{`"info.owner": "u1"`, "j1 j3 j4"},
	{`"info.owner": "Person$u1"`, "j1"},
	{`"info.owner.id": "u2"`, "j2"},
	{`"info.by": "me"`, "j1"},
	{`"lines.by": "u2"`, "j1"},
	{`"vaults": "v` + secret + `"`, ""},

	{`"slots": ` + morning, "j1"},
	{`"slots": {"$all": [` + morning + `]}`, "j1"},
	{`"slots": {"$ne": ` + morning + `}`, "j2 j3 j4"},
	{`"slots": "2025-06-14"`, "j1"},
	{`"slots": {"$in": ["2025-06-13", "x"]}`, "j2"},
	{`"slots": []`, "j3"},
	{`"lines.at": "2025-06-14"`, "j1"},
	{`"lines.at": {"$ne": "2025-06-14"}`, "j2 j3 j4"},
	{`"info.seen": {"$lte": "2025-06-14"}`, "j1"},
	{`"info.until": "2025-06-15"`, "j2"},
	{`"due": "2025-06-14"`, "j1"},
	{`"due": "2025-06"`, "j1 j2"},
	{`"due": {"$lte": "2025-06-14"}`, "j1"},
	{`"due": {"$gt": "2025-06-14"}`, "j2"},
	{`"due": {"$nin": ["2025-06-14"]}`, "j2 j3 j4"},
	{`"createdAt": {"$gte": "yesterday"}`, "j1 j2 j3 j4"},

	{`"slots": {"$elemMatch": {"$gte": "2025-06-14", "$lte": "2025-06-14"}}`, "j1"},
	{`"slots": {"$elemMatch": {"$in": ["2025-06-13", "2025-06-19"]}}`, "j2"},
	{`"lines": {"$elemMatch": {"sku": "a", "at": "2025-06-13"}}`, "j2"},
	{`"lines": {"$elemMatch": {"sku": "a", "by": "u2"}}`, "j1"},
	{`"lines": {"$all": [{"$elemMatch": {"sku": "a", "qty": 5}}, {"$elemMatch": {"sku": "b"}}]}`, "j2"},

	{`"_id": "ObjectId(\"j1\")"`, "j1"},
	{`"_id": {"$in": [{"$oid": "j2"}]}`, "j2"},
	{`"due": {"$lt": "ISODate(\"2025-06-15T00:00:00Z\")"}`, "j1"},
	{`"due": {"$date": {"$numberLong": "1749945600000"}}`, "j2"},
	{`"cost": {"$gt": {"$numberLong": "2"}}`, "j3 j4"},
	{`"cost": {"$numberDecimal": "2.0"}`, "j2"},
	{`"state": {"$regex": "/^late/i"}`, "j1"},
	{`"state": {"$regex": "^l.te", "$options": "isu"}`, "j1"},
	{`"state": {"$regex": "/pen/"}`, ""},
	{`"state": {"$regex": "/pen/g"}`, "j2"},
	{`"state": "/^LATE/i"`, "j1"},
	{`"state": {"$not": "/^LATE/i"}`, "j2 j3 j4"},
	{`"state": {"$in": ["open", {"$regex": "^L"}]}`, "j1 j2"},
	{`"team.length": 2`, "j1 j3"},
	{`"team.length": {"$lt": 2}`, "j2"},
	{`"slots.length": 0`, "j3"},
	{`"lines.length": 7`, "j1"},
	{`"info.ref-no": "x 1", "info.編號": 3`, "j1"},
}

func TestMatchTakesValuesAsTheyArePrinted(t *testing.T) {
	j := theJobs(t)
	for _, c := range jobFilters {
		j.wantIDs(t, "Job", reshaped+`{"$match": {`+c.filter+`}}`, c.want)
	}
	j.wantIDs(t, "Job", reshaped+`{"$match": {"lines.at": "2025-06-30"}}`, "j3")
}

func TestALeadingMatchTakesValuesAsTheyArePrinted(t *testing.T) {
	j := theJobs(t)
	for _, c := range jobFilters {
		j.wantIDs(t, "Job", `{"$match": {`+c.filter+`}}`, c.want)
	}
}

func TestExpressionsTakeValuesAsTheyArePrinted(t *testing.T) {
	const team, slots = `{"$ifNull": ["$team", []]}`, `{"$ifNull": ["$slots", []]}`
	some := func(list string) string { return `{"$size": {"$ifNull": [` + list + `, []]}}` }
	j := theJobs(t)
	for _, c := range []struct{ test, want string }{
		{`{"$in": ["u1", "$team"]}`, "j1"},
		{`{"$in": ["Person$u2", ` + team + `]}`, "j1 j2"},
		{`{"$in": ["$lead", "$team"]}`, "j1"},
		{`{"$in": ["$info.owner", "$team"]}`, "j1 j2"},
		{`{"$in": ["$info.owner", ["u2", "x"]]}`, "j2"},
		{`{"$in": ["Person$u1", ["$lead"]]}`, "j1 j2"},
		{`{"$in": ["u2", {"$ifNull": ["$team.id", []]}]}`, "j1 j2 j3"},
		{`{"$eq": ["$info.owner", "u1"]}`, "j1 j3 j4"},
		{`{"$ne": ["Person$u1", "$info.owner"]}`, "j2 j3 j4"},
		{`{"$eq": ["$lead", "$info.owner"]}`, "j1"},
		{`{"$eq": ["$info.by", {"$literal": "me"}]}`, "j1"},
		{`{"$eq": ["$team", ["u1", "u2"]]}`, "j1"},
		{`{"$eq": ["$team.0", "Person$u2"]}`, "j2"},
		{`{"$eq": ["$_id", "Job$j2"]}`, "j2"},
		{`{"$eq": ["$_id", {"$oid": "j2"}]}`, "j2"},
		{`{"$eq": ["$slots.length", 2]}`, "j1 j2"},
		{`{"$eq": [{"$ifNull": ["$lead", "none"]}, ` + pointerU1 + `]}`, "j1 j2"},
		{`{"$eq": [{"$indexOfArray": ["$team", "u2"]}, 1]}`, "j1 j3"},
		{`{"$eq": [{"$indexOfArray": [["x", "u2"], "$info.owner"]}, 1]}`, "j2"},

		{`{"$eq": ["$info.seen", ` + morning + `]}`, "j1"},
		{`{"$eq": ["$info.seen", "2025-06-14"]}`, "j1"},
		{`{"$gt": ["$info.seen", "2025-06-14"]}`, "j2 j3"},
		{`{"$lt": ["2025-06-14", "$due"]}`, "j2"},
		{`{"$eq": ["$due", "2025-06-14"]}`, "j1"},
		{`{"$in": ["$due", ["2025-06-15"]]}`, "j2"},
		{`{"$in": ["2025-06-14", "$slots"]}`, "j1"},
		{`{"$and": ["$due", {"$eq": ["$due", "$info.until"]}]}`, "j2"},
		{`{"$gt": ["$due", "ISODate(\"2025-06-14T12:00:00Z\")"]}`, "j2"},
		{`{"$gt": [{"$subtract": ["$due", "2025-06-14"]}, 40000000]}`, "j2"},
		{`{"$eq": [{"$max": ["$due", "2025-06-14T12:00:00Z"]}, "2025-06-14T12:00:00Z"]}`, "j1 j3 j4"},
		{`{"$let": {"vars": {"end": "2025-06"}, "in": {"$eq": ["$due", "$$end"]}}}`, "j1 j2"},
		{`{"$cond": [{"$lte": ["$info.seen", "2025-06-14"]}, "$due", false]}`, "j1"},
		{`{"$switch": {"branches": [{"case": {"$eq": ["$info.owner", "u2"]}, "then": true}], "default": false}}`, "j2"},
		{some(`{"$filter": {"input": "$lines", "cond": {"$eq": ["$$this.at", "2025-06-30"]}}}`), "j3"},
		{some(`{"$filter": {"input": ["u1"], "as": "a", "cond": {"$in": ["$$a", "$team"]}}}`), "j1"},
		{`{"$regexMatch": {"input": "$state", "regex": "/^late/i"}}`, "j1"},

		{some(`{"$setIntersection": ["$team", ["u1", "x"]]}`), "j1"},
		{some(`{"$setIntersection": [["2025-06-13"], "$slots"]}`), "j2"},
		{some(`{"$setIntersection": [["$lead"], "$team"]}`), "j1"},
		{some(`{"$setDifference": ["$team", ["u2"]]}`), "j1 j3"},
		{`{"$setIsSubset": [["u1", "Person$u2"], ` + team + `]}`, "j1"},
		{`{"$setEquals": [` + slots + `, ["2025-06"]]}`, "j1 j2"},
		{`{"$eq": [{"$size": {"$setUnion": [` + team + `, ["u2"]]}}, 1]}`, "j2 j4"},
	} {
		j.wantIDs(t, "Job", `{"$match": {"$expr": `+c.test+`}}`, c.want)
	}
}

func TestLaterStagesTakeValuesAsTheyArePrinted(t *testing.T) {
	const count = `, {"$count": "n"}`
	join := func(from, local, foreign string) string {
		return `{"$lookup": {"from": "` + from + `", "localField": "` + local + `", "foreignField": "` + foreign +
			`", "as": "got"}}`
	}
	const pairs = `, {"$unwind": "$got"}, {"$project": {"_id": 0, "p": {"$concat": ["$_id", "$got._id"]}}}, ` +
		`{"$sort": {"p": 1}}, {"$group": {"_id": null, "p": {"$push": "$p"}}}, {"$unset": "_id"}`
	j := theJobs(t)
	for _, c := range []struct{ class, stages, want string }{
		{"Job", `{"$unwind": "$team"}, {"$match": {"team": "Person$u2"}}` + count, `[{"n":2}]`},
		{"Job", `{"$unwind": "$slots"}, {"$match": {"slots": "2025-06-14"}}` + count, `[{"n":1}]`},
		{
			"Job", `{"$unwind": "$team"}, {"$sortByCount": "$team"}, {"$match": {"_id": "u1"}}`,
			`[{"_id":"u1","count":1}]`,
		},
		{
			"Job",
			`{"$group": {"_id": {"at": "$info.seen", "by": "$lead"}}}, ` +
				`{"$match": {"_id": {"at": ` + morning + `, "by": ` + pointerU1 + `}}}` + count,
			`[{"n":1}]`,
		},
		{
			"Job", `{"$group": {"_id": null, "all": {"$push": "$due"}}}, {"$match": {"all": "2025-06-15"}}` + count,
			`[{"n":1}]`,
		},
		{"Job", `{"$facet": {"a": [{"$match": {"team": "u1"}}` + count + `]}}`, `[{"a":[{"n":1}]}]`},
		{
			"Job",
			`{"$bucket": {"groupBy": "$info.seen", "boundaries": ["2025-06-01", "2025-06-15", "2025-07-01"], ` +
				`"default": "other"}}`,
			`[{"_id":"2025-06-01","count":1},{"_id":"2025-06-15","count":1},{"_id":"other","count":2}]`,
		},
		{
			"Job", `{"$sort": {"slots.length": -1, "cost": -1}}, {"$project": {"_id": 0, "cost": 1}}, {"$limit": 1}`,
			`[{"cost":2}]`,
		},
		{
			"Job", `{"$group": {"_id": "$info.ref-no", "n": {"$sum": "$info.編號"}}}, {"$match": {"n": 3}}`,
			`[{"_id":"x 1","n":3}]`,
		},
		{"Job", join("Person", "team", "_id") + pairs, `[{"p":["j1u1","j1u2","j2u2"]}]`},
		{"Job", join("Person", "team", "_id") + `, {"$match": {"got": "u1"}}` + count, `[{"n":1}]`},
		{"Job", join("Person", "lines.by", "_id") + pairs, `[{"p":["j1u2"]}]`},
		{"Job", join("Person", "info.owner", "alias") + pairs, `[{"p":["j1u2","j2u1","j3u2","j4u2"]}]`},
		{"Person", join("Job", "_id", "team") + pairs, `[{"p":["u1j1","u2j1","u2j2"]}]`},
		{"Person", join("Job", "_id", "lines.by") + pairs, `[{"p":["u2j1"]}]`},
		{"Person", join("Job", "peers", "team") + pairs, `[{"p":["u1j1","u1j2"]}]`},
		{
			"Job",
			`{"$lookup": {"from": "Person", "let": {"o": "$info.owner"}, "as": "got", ` +
				`"pipeline": [{"$match": {"$expr": {"$eq": ["$_id", "$$o"]}}}]}}` + pairs,
			`[{"p":["j1u1","j2u2","j4u1"]}]`,
		},
		{
			"Person",
			`{"$lookup": {"from": "Job", "let": {"id": "$_id"}, "as": "got", ` +
				`"pipeline": [{"$match": {"$expr": {"$eq": ["$info.owner", "$$id"]}}}]}}` + pairs,
			`[{"p":["u1j1","u1j4","u2j2"]}]`,
		},
	} {
		j.want(t, c.class, c.stages, c.want)
	}
}

func TestAPathIntoAPointerIsRefusedWithTheJoin(t *testing.T) {
	const byTeam = `"from": "Person", "localField": "team"`
	const first = `{"$match": {"_id": "j1"}}, ` + reshaped
	j := theJobs(t)
	for _, c := range []struct{ stages, says string }{
		{first + `{"$match": {"team.email": "a@example.com"}}`, byTeam},
		{first + `{"$match": {"team": {"$elemMatch": {"email": "x"}}}}`, byTeam},
		{first + `{"$unwind": "$team"}, {"$sortByCount": "$team.email"}`, byTeam},
		{first + `{"$unwind": "$team"}, {"$match": {"team.email": "x"}}`, byTeam},
		{first + `{"$project": {"team.email": 1}}`, byTeam},
		{first + `{"$sort": {"info.owner.email": 1}}`, `"localField": "info.owner"`},
		{first + `{"$unwind": "$lines.by.email"}`, `"localField": "lines.by"`},
		{first + `{"$set": {"x": {"$map": {"input": "$team", "in": "$$this.email"}}}}`, "Join Person with $lookup"},
		{first + `{"$group": {"_id": null, "n": {"$sum": "$vaults.gold"}}}`, "not available"},
		{`{"$match": {"team.email": "a@example.com"}}`, "holds pointers"},
		{`{"$unionWith": {"coll": "Person", "pipeline": [{"$match": {"peers.email": "x"}}]}}`, "holds pointers"},
		{`{"$project": {"n": "$lines.length"}}`, "use $size"},
	} {
		got, err := aggregateAs(t, j.stored, "Job", c.stages)
		if err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s gave %s %v, and should fail with %s", c.stages, got, err, c.says)
		}
	}
	const search = `{"$graphLookup": {"from": "Person", "startWith": "u1", "connectFromField": "peers", ` +
		`"connectToField": "objectId", "as": "all"}}`
	if got, err := aggregateAs(t, j.stored, "Person", search); err == nil || !strings.Contains(err.Error(), "$lookup") {
		t.Errorf("a search through a list of pointers gave %s %v", got, err)
	}
}

func TestValuesAtAnyDepthAreShownAndBlanked(t *testing.T) {
	path := "$root"
	unwinding := `{"$unwind": "$root"}`
	tree := `[{"n":1,"vault":{"className":"Vault","__redacted":true},"at":` + morning + `,"none":{},"nil":null},[],` +
		`{"n":2,"who":` + pointerU1 + `,"list":[1,[2],{}]}]`
	for range deepLevels / 2 {
		path += ".in"
		unwinding += `, {"$unwind": "` + path + `"}`
		tree = `[{"before":[0],"in":` + tree + `,"after":{"k":true}}]`
	}
	j := theJobs(t)
	j.want(t, "Tree", `{"$project": {"_id": 0, "root": 1}}`, `[{"root":`+tree+`}]`)
	j.want(t, "Tree", unwinding+`, {"$group": {"_id": null, "n": {"$sum": "`+path+`.n"}}}`, `[{"_id":null,"n":3}]`)
	j.wantIDs(t, "Tree", reshaped+`{"$match": {"`+path[1:]+`.who": "u1", "`+path[1:]+`.at": "2025-06-14"}}`, "t1")
	const each = `{"$sort": {"_id": 1}}, {"$unwind": {"path": "$root", "includeArrayIndex": "i"}}, ` +
		`{"$project": {"_id": 0, "i": 1, "kind": {"$type": "$root"}}}`
	var rows []string
	for i := range 150 {
		rows = append(rows, fmt.Sprintf(`{"i":%d,"kind":"int"}`, i))
	}
	j.want(t, "Forest", each, "["+strings.Join(rows, ",")+`,{"i":0,"kind":"object"}]`)
	// The result is shaped once more, so only a value that is taken apart shows what the stages saw.
	const keys = `, {"$unwind": "$pairs"}, {"$match": {"$or": [{"pairs.v": "` + secret + `"}, ` +
		`{"pairs.v.objectId": "v` + secret + `"}]}}`
	pairs := `, {"$match": {"` + path[1:] + `.n": 1}}, {"$set": {"pairs": {"$objectToArray": "` + path + `"}}}`
	j.wantIDs(t, "Tree", unwinding+pairs+keys, "")
}

func TestNumbersAreExact(t *testing.T) {
	j := theJobs(t)
	for _, field := range []string{"amount", "info.amount"} {
		for _, c := range []struct{ operator, operand, want string }{
			{"$eq", "19.99", "decimal double"},
			{"$eq", "1234567890123456789", "big"},
			{"$eq", `{"$numberLong": "1234567890123456790"}`, "next"},
			{"$eq", `"Infinity"`, "endless"},
			{"$gt", "19.99", "big endless next"},
			{"$gte", "19.99", "big decimal double endless next"},
		} {
			filter := `{"$match": {"` + field + `": {"` + c.operator + `": ` + c.operand + `}}}`
			j.wantIDs(t, "Imported", filter, c.want)
			j.wantIDs(t, "Imported", reshaped+filter, c.want)
			test := `{"` + c.operator + `": ["$` + field + `", ` + c.operand + `]}`
			j.wantIDs(t, "Imported", `{"$match": {"$expr": `+test+`}}`, c.want)
		}
	}
	for id, want := range map[string]string{"decimal": "19.99", "big": "1234567890123456789", "endless": `"Infinity"`} {
		stages := `{"$match": {"_id": "` + id + `"}}, {"$group": {"_id": null, "n": {"$sum": "$amount"}}}`
		got, err := aggregateAs(t, j.stored, "Imported", stages)
		if err != nil || got != `[{"_id":null,"n":`+want+`}]` {
			t.Errorf("the sum of %s is %s %v", id, got, err)
		}
	}
}

func TestALaterMatchHoldsPrintedTextToItsTime(t *testing.T) {
	j := theJobs(t)
	const stages = `{"$match": {"objectId": "j1"}}, {"$set": {"sent": {"$ifNull": ["$info.none", ` + morning + `]}}}, `
	for test, want := range map[string]string{
		`"2025-06-14"`: "j1", `"2025-06-15"`: "", `"2025-06-14T12:00:00+02:00"`: "j1",
		`{"$lte": "2025-06-14"}`: "j1", `{"$gt": "2025-06-14"}`: "", `{"$gte": "June 2025"}`: "j1",
		`{"$lt": "30 years ago"}`: "",
	} {
		j.wantIDs(t, "Job", stages+`{"$match": {"sent": `+test+`}}`, want)
	}
}
