package pipelines

import (
	"encoding/json"
	"strings"
	"testing"
)

const (
	byID     = `{"$sort": {"objectId": 1}}, `
	ids      = `, {"$sort": {"_id": 1}}, {"$group": {"_id": null, "ids": {"$push": "$_id"}}}, {"$unset": "_id"}`
	redacted = `{"className":"Card","__redacted":true}`
)

func TestPipelinesGiveTheRightAnswer(t *testing.T) {
	cases := []struct{ class, stages, want string }{
		{"Order", `{"$count": "n"}`, `[{"n":3}]`},
		{
			"Order", `{"$group": {"_id": "$status", "sum": {"$sum": "$total"}}}, {"$sort": {"sum": -1}}`,
			`[{"_id":"open","sum":30},{"_id":"done","sum":5}]`,
		},
		{"Order", `{"$sortByCount": "$customer"}`, `[{"_id":"c1","count":2},{"_id":"cb","count":1}]`},
		{"Order", `{"$match": {"placed_at": {"$gte": "2025-08-02"}, "customer": "c1"}}` + ids, `[{"ids":["o2"]}]`},
		{
			"Order",
			`{"$set": {"x": 1}}, {"$match": {"placedAt": {"$gte": "Aug 2, 2025"}, "customer": {"_type": "Pointer", ` +
				`"class": "Customer", "id": "c1"}}}` + ids,
			`[{"ids":["o2"]}]`,
		},
		{
			"Order",
			`{"$match": {"$expr": {"$and": [{"$lt": ["$placedAt", "2025-08-05"]}, ` +
				`{"$in": ["$customer", ["c1"]]}]}}}, {"$sort": {"total": -1}}, {"$limit": 1}` + ids,
			`[{"ids":["o2"]}]`,
		},
		{"Order", `{"$sort": {"total": -1}}, {"$limit": 2}, {"$match": {"status": "done"}}`, `[]`},
		{
			"Order",
			`{"$sort": {"total": 1}}, {"$skip": 1}, {"$limit": 1}, ` +
				`{"$project": {"total": 1, "who": "$customer.objectId"}}`,
			`[{"objectId":"o1","total":10,"who":"c1"}]`,
		},
		{
			"Order", `{"$match": {"items": {"$size": 5}, "_id": "o1"}}, {"$project": {"_id": 0, "spot": 1, "card": 1}}`,
			`[{"card":` + redacted + `,"spot":{"_type":"GeoPoint","latitude":1,"longitude":2}}]`,
		},
		{"Order", `{"$unset": "note"}, {"$match": {"meta.due": {"$gt": "2025-08-19"}}}` + ids, `[{"ids":["o1"]}]`},
		{
			"Order", `{"$match": {"customer": {"$inQuery": {"className": "Customer", "where": {}}}}}` + ids,
			`[{"ids":["o1","o2"]}]`,
		},
		{
			"Order", `{"$match": {"$or": [{"$expr": {"$gt": [{"$toInt": "$note"}, 7]}}, {"total": 10}]}}` + ids,
			`[{"ids":["o1","o2","o3"]}]`,
		},
		{
			"Order",
			`{"$group": {"_id": {"$dateTrunc": {"date": "$placedAt", "unit": "week"}}, "n": {"$count": {}}}}, ` +
				`{"$match": {"_id": {"$gt": "2025-08-01"}}}`,
			`[{"_id":"2025-08-03T00:00:00.000Z","n":1}]`,
		},
		{
			"Order",
			`{"$bucket": {"groupBy": "$placedAt", "boundaries": ["2025-08-01", "2025-08-05"], "default": "later"}}, ` +
				`{"$sort": {"count": 1}}`,
			`[{"_id":"later","count":1},{"_id":"2025-08-01T00:00:00.000Z","count":2}]`,
		},
		{"Order", `{"$bucketAuto": {"groupBy": "$total", "buckets": 1}}`, `[{"_id":{"min":5,"max":20},"count":3}]`},
		{
			"Order",
			`{"$setWindowFields": {"sortBy": {"total": 1}, "output": {"run": {"$sum": "$total", ` +
				`"window": {"documents": ["unbounded", "current"]}}}}}, {"$project": {"_id": 0, "run": 1}}`,
			`[{"run":5},{"run":15},{"run":35}]`,
		},
		{
			"Order",
			`{"$group": {"_id": null, "top": {"$top": {"sortBy": {"total": -1}, "output": "$note"}}, ` +
				`"avg": {"$avg": {"$toDecimal": "$total"}}}}, ` +
				`{"$project": {"_id": 0, "top": 1, "avg": {"$round": ["$avg", 1]}}}`,
			`[{"top":"8","avg":11.7}]`,
		},
		{
			"Order",
			`{"$facet": {"n": [{"$count": "n"}], "max": [{"$sort": {"total": -1}}, {"$limit": 1}, ` +
				`{"$project": {"customer": 1}}]}}`,
			`[{"n":[{"n":3}],` +
				`"max":[{"objectId":"o2","customer":{"_type":"Pointer","class":"Customer","id":"c1"}}]}]`,
		},
		{
			"Order",
			`{"$redact": {"$cond": [{"$eq": ["$status", "done"]}, "$$KEEP", "$$PRUNE"]}}, ` +
				`{"$sample": {"size": 5}}` + ids,
			`[{"ids":["o3"]}]`,
		},
		{
			"Order", `{"$match": {"$expr": {"$gt": [{"$ifNull": ["$placedAt", "$createdAt"]}, "2025-08-05"]}}}` + ids,
			`[{"ids":["o3"]}]`,
		},
		{
			"Order", `{"$match": {"$expr": {"$gt": [{"$add": ["$placedAt", 1000]}, "2025-08-05"]}}}` + ids,
			`[{"ids":["o3"]}]`,
		},
		{
			"Order", `{"$match": {"$expr": {"$gt": [{"$subtract": ["$placedAt", 1000]}, "2025-08-05"]}}}` + ids,
			`[{"ids":["o3"]}]`,
		},
		{
			"Order",
			`{"$match": {"$expr": {"$gt": [{"$cond": ["$note", "$placedAt", "$createdAt"]}, "2025-08-05"]}}}` + ids,
			`[{"ids":["o3"]}]`,
		},
		{"Order", `{"$match": {"$expr": {"$gt": ["$total", "7"]}}}` + ids, `[{"ids":["o1","o2"]}]`},
		{"Note", byID + `{"$project": {"pin": 1}}`, `[{"objectId":"mine","pin":"1234"},{"objectId":"theirs"}]`},
		{"Note", `{"$match": {"pin": {"$regex": "."}}}` + ids, `[{"ids":["mine"]}]`},

		// Joins, each under the tenant scope of both classes.
		{
			"Order",
			byID + `{"$lookup": {"from": "Customer", "localField": "customer", "foreignField": "_id", ` +
				`"as": "customer"}}, {"$unwind": "$customer"}, {"$project": {"name": "$customer.name"}}`,
			`[{"objectId":"o1","name":"First"},{"objectId":"o2","name":"First"}]`,
		},
		{
			"Customer",
			byID + `{"$lookup": {"from": "Order", "localField": "objectId", "foreignField": "customer", ` +
				`"as": "orders"}}, {"$project": {"sum": {"$sum": "$orders.total"}}}`,
			`[{"objectId":"c1","sum":30},{"objectId":"c2","sum":0}]`,
		},
		{
			"Customer",
			byID + `{"$lookup": {"from": "Order", "let": {"id": "$_id"}, ` +
				`"pipeline": [{"$match": {"$expr": {"$eq": ["$customer", "$$id"]}}}, {"$sort": {"total": -1}}, ` +
				`{"$limit": 1}], "as": "o"}}, {"$project": {"best": "$o.objectId"}}`,
			`[{"objectId":"c1","best":["o2"]},{"objectId":"c2","best":[]}]`,
		},
		{
			"Order",
			byID + `{"$lookup": {"from": "Customer", "localField": "items", "foreignField": "objectId", ` +
				`"as": "c"}}, {"$project": {"_id": 0, "names": "$c.name"}}`,
			`[{"names":["Second"]},{"names":[]},{"names":[]}]`,
		},
		{
			"Customer",
			byID + `{"$lookup": {"from": "Order", "localField": "_id", "foreignField": "items", ` +
				`"pipeline": [{"$limit": 1}], "as": "o"}}, {"$project": {"in": "$o._id"}}`,
			`[{"objectId":"c1","in":[]},{"objectId":"c2","in":["o1"]}]`,
		},
		{
			"Note",
			`{"$match": {"_id": "theirs"}}, {"$set": {"guess": "` + secret + `"}}, ` +
				`{"$lookup": {"from": "Note", "localField": "guess", "foreignField": "pin", "as": "hit"}}, ` +
				`{"$project": {"hit": 1}}`,
			`[{"objectId":"theirs","hit":[]}]`,
		},
		{
			"Customer",
			`{"$match": {"code": "x"}}, {"$graphLookup": {"from": "Customer", "startWith": "$boss", ` +
				`"connectFromField": "boss", "connectToField": "code", "as": "up", "depthField": "d"}}, ` +
				`{"$project": {"up.name": 1, "up.d": 1}}`,
			`[{"objectId":"c1","up":[{"name":"Second","d":0}]}]`,
		},
		{
			"Customer",
			`{"$lookup": {"from": "Order", "localField": "_id", "foreignField": "customer", "as": "o"}}, ` +
				`{"$match": {"o.0": {"$exists": true}, "o.1.status": "open"}}` + ids,
			`[{"ids":["c1"]}]`,
		},
		{
			"Order",
			byID + `{"$lookup": {"from": "Customer", "let": {"all": "$items"}, ` +
				`"pipeline": [{"$match": {"$expr": {"$in": ["$_id", "$$all"]}}}], "as": "c"}}, ` +
				`{"$project": {"_id": 0, "names": "$c.name"}}`,
			`[{"names":["Second"]},{"names":[]},{"names":[]}]`,
		},
		{"Order", `{"$unionWith": "Customer"}` + ids, `[{"ids":["c1","c2","o1","o2","o3"]}]`},
		{
			"Order",
			`{"$match": {"total": 5}}, {"$project": {"_id": 0, "p": "$customer"}}, ` +
				`{"$unionWith": {"coll": "Customer", "pipeline": [{"$match": {"code": "x"}}, ` +
				`{"$project": {"_id": 0, "p": "$friend"}}]}}`,
			`[{"p":{"_type":"Pointer","class":"Customer","id":"cb"}},` +
				`{"p":{"_type":"Pointer","class":"Note","id":"mine"}}]`,
		},
	}
	s := theShop(t)
	for _, c := range cases {
		result := s.aggregate(t, c.class, c.stages)
		var got struct{ Results json.RawMessage }
		err := json.Unmarshal([]byte(result.Text), &got)
		if err != nil || canonical(got.Results) != canonical([]byte(c.want)) {
			t.Errorf("%s\n got %s\nwant %s", c.stages, result.Text, c.want)
		}
	}
}

// canonical orders the keys of objects, which follow the schema's order.
func canonical(text []byte) string {
	var value any
	_ = json.Unmarshal(text, &value)
	sorted, _ := json.Marshal(value)
	return string(sorted)
}

func TestResultsSayHowTheyWereShaped(t *testing.T) {
	const many = `{"$limit": 1}, {"$project": {"n": {"$range": [0, 300]}}}, {"$unwind": "$n"}`
	const byCustomer = `"class_name": "Order", "pipeline": [{"$sortByCount": "$customer"}]`
	s := theShop(t)
	for _, c := range []struct{ tool, arguments, want string }{
		{
			"aggregate", `"class_name": "Order", "pipeline": [` + many + `]`,
			`"pipeline_stages":3,"result_count":200,"route":"mongo_direct","auto_limited":true,"auto_limit":200`,
		},
		{
			"aggregate", `"class_name": "Order", "pipeline": [` + many + `, {"$limit": 250}]`,
			`"result_count":250,"route":"mongo_direct","results"`,
		},
		{"aggregate", byCustomer, `"pointer_classes":{"_id":"Customer"}`},
		{
			"aggregate", byCustomer + `, "compact_pointers": false`,
			`{"_id":{"_type":"Pointer","class":"Customer","id":"c1"},"count":2}`,
		},
		{"export_data", byCustomer + `, "row_cap": 1`, `"output":"_id,count\nc1,2\n","truncated":true`},
		{"export_data", byCustomer + `, "columns": ["cuont"]`, `Did you mean: count`},
	} {
		text := s.ann.Call(t, c.tool, "{"+c.arguments+"}").Text
		if !strings.Contains(text, c.want) {
			t.Errorf("%q is missing from %.300s", c.want, text)
		}
	}
}
