package oracle

// A probe is the arguments of a call, less class_name, with blanks that [caller.fill] fills:
//
//	@class  the class of the call         @other   any class
//	@any    any column, visible or not    @secret  a column outside the view, if there is one
//	@scalar a column that holds no list   @pointer a Pointer column, and @target its class
//	@where  a generated filter            @match   one that is also a $match
//	@closed a class that no caller may reach

// leadingStages keep a row's shape, so that any pipeline can follow them.
var leadingStages = []string{
	`{"$match": @match}`,
	`{"$match": @match}`,
	`{"$sort": {"@scalar": -1, "objectId": 1}}, {"$limit": 4}`,
	`{"$sort": {"objectId": 1}}, {"$skip": 1}`,
	`{"$addFields": {"extra": "$@any"}}`,
	`{"$set": {"extra": 1}}, {"$match": @match}`,
	`{"$unset": "@any"}`,
	`{"$sample": {"size": 500}}`,
}

const followPointer = `{"$lookup": {"from": "@target", "localField": "@pointer", "foreignField": "objectId", ` +
	`"as": "j"}}`

// pipelines must each return rows at some time. None depends on the order of unsorted rows.
var pipelines = []string{
	// Whole rows.
	`{"$limit": 500}`,
	`{"$project": {"row": "$$ROOT"}}`,
	`{"$project": {"row": "$$CURRENT"}}`,
	`{"$project": {"@any": 0}}`,
	`{"$project": {"pairs": {"$objectToArray": "$$ROOT"}}}`,
	`{"$project": {"pairs": {"$objectToArray": "$$ROOT"}}}, {"$unwind": "$pairs"}, ` +
		`{"$group": {"_id": "$pairs.k", "values": {"$push": "$pairs.v"}}}`,
	`{"$project": {"x": {"$getField": "@any"}}}`,
	`{"$project": {"x": {"$getField": {"field": "@any", "input": "$$ROOT"}}}}`,
	`{"$replaceRoot": {"newRoot": {"$mergeObjects": [{"x": 1}, "$$ROOT"]}}}`,
	`{"$replaceWith": {"row": "$$ROOT"}}, {"$project": {"x": "$row.@any"}}`,
	`{"$redact": {"$cond": [{"$gt": ["$@scalar", 1]}, "$$KEEP", "$$PRUNE"]}}`,
	`{"$redact": "$$DESCEND"}`,

	// Groups.
	`{"$count": "n"}`,
	`{"$sortByCount": "$@any"}`,
	`{"$group": {"_id": "$@any", "n": {"$sum": 1}, "top": {"$max": "$@scalar"}, "all": {"$addToSet": "$@any"}}}`,
	`{"$group": {"_id": null, "rows": {"$push": "$$ROOT"}}}`,
	`{"$bucket": {"groupBy": "$score", "boundaries": [0, 2, 5], "default": "other"}}`,
	`{"$bucketAuto": {"groupBy": "$@scalar", "buckets": 3}}`,
	`{"$setWindowFields": {"partitionBy": "$@scalar", "sortBy": {"objectId": 1}, "output": {"rank": {"$rank": {}}}}}`,
	`{"$facet": {"n": [{"$count": "n"}], "by": [{"$sortByCount": "$@any"}], "some": [{"$match": @match}]}}`,
	`{"$unwind": {"path": "$links", "includeArrayIndex": "i", "preserveNullAndEmptyArrays": true}}`,

	// Ids of the hidden class, and credentials inside an Object.
	`{"$project": {"x": "$card"}}`,
	`{"$group": {"_id": "$card", "n": {"$sum": 1}}}`,
	`{"$unwind": "$links"}, {"$sortByCount": "$links"}`,
	`{"$project": {"x": "$links.objectId", "y": "$links.card.objectId"}}`,
	`{"$project": {"x": "$meta.card.objectId", "y": "$meta.deep.cards.objectId"}}`,
	`{"$project": {"x": {"$map": {"input": {"$objectToArray": "$meta"}, "in": "$$this.v"}}}}`,
	`{"$project": {"x": {"$map": {"input": {"$objectToArray": "$meta.card"}, "in": "$$this.v"}}}}`,
	`{"$project": {"x": {"$eq": ["$meta.card", {"$first": "$meta.deep.cards"}]}}}`,

	// Joins.
	`{"$lookup": {"from": "@target", "localField": "@pointer", "foreignField": "objectId", "as": "joined"}}`,
	`{"$lookup": {"from": "@target", "localField": "@pointer", "foreignField": "_id", ` +
		`"pipeline": [{"$project": {"row": "$$ROOT"}}], "as": "joined"}}, {"$unwind": "$joined"}`,
	// A join that only follows a pointer is projected after its $lookup, unless it has stages of its own.
	followPointer + `, {"$project": {"x": {"$map": {"input": "$j", "in": {"$objectToArray": "$$this"}}}}}`,
	followPointer + `, {"$unwind": "$j"}, {"$replaceWith": "$j"}`,
	followPointer + `, {"$match": {"j.objectId": {"$exists": true}}}, {"$sortByCount": "$j"}`,
	`{"$sort": {"objectId": 1}}, {"$lookup": {"from": "@target", "localField": "@pointer", ` +
		`"foreignField": "objectId", "as": "@pointer"}}, {"$limit": 5}`,
	`{"$lookup": {"from": "@target", "localField": "@pointer", "foreignField": "objectId", "as": "j", "pipeline": [` +
		`{"$set": {"row": "$$ROOT"}}, {"$match": {"$expr": {"$gte": [{"$toInt": "$code"}, 0]}}}]}}`,
	`{"$lookup": {"from": "@target", "localField": "@pointer", "foreignField": "objectId", "as": "j", ` +
		`"pipeline": [{"$set": {"name": "$$ROOT", "code": "$$ROOT", "createdAt": "$$ROOT"}}]}}`,
	`{"$lookup": {"from": "@other", "localField": "objectId", "foreignField": "parent", "as": "joined"}}`,
	`{"$lookup": {"from": "@other", "localField": "@scalar", "foreignField": "@scalar", "as": "joined"}}`,
	`{"$lookup": {"from": "@other", "localField": "code", "foreignField": "code", "as": "joined"}}, ` +
		`{"$unwind": "$joined"}, {"$count": "n"}`,
	`{"$lookup": {"from": "@other", "let": {"c": "$code"}, ` +
		`"pipeline": [{"$match": {"$expr": {"$eq": ["$code", "$$c"]}}}], "as": "joined"}}`,
	`{"$lookup": {"from": "@other", "pipeline": [{"$unionWith": "@other"}, {"$count": "n"}], "as": "joined"}}`,
	`{"$unionWith": "@other"}`,
	`{"$unionWith": {"coll": "@other", "pipeline": [{"$sortByCount": "$@scalar"}]}}`,
	`{"$facet": {"joined": [{"$lookup": {"from": "@other", "pipeline": [], "as": "all"}}]}}`,
	`{"$graphLookup": {"from": "@other", "startWith": "$code", "connectFromField": "code", ` +
		`"connectToField": "code", "as": "joined"}}`,

	// Expressions that fail on poison.
	`{"$match": {"$or": [{"$expr": {"$gt": [{"$toInt": "$code"}, 2]}}, {"objectId": "missing"}]}}`,
	`{"$match": {"$or": [{"$expr": {"$gt": [{"$divide": [1, "$score"]}, 0]}}, {"objectId": "missing"}]}}`,
	`{"$match": {"$nor": [{"$expr": {"$gt": [{"$toInt": "$code"}, 4]}}]}}`,
	`{"$match": {"$expr": {"$gt": [{"$toInt": "$code"}, 2]}}}`,
	`{"$group": {"_id": {"$toInt": "$code"}, "x": {"$max": {"$divide": [1, "$score"]}}}}`,
	`{"$unionWith": {"coll": "@other", ` +
		`"pipeline": [{"$match": {"$or": [{"$expr": {"$toInt": "$code"}}, {"objectId": "missing"}]}}]}}`,
	`{"$lookup": {"from": "@other", ` +
		`"pipeline": [{"$match": {"$or": [{"$expr": {"$toInt": "$code"}}, {"objectId": "missing"}]}}], ` +
		`"as": "joined"}}`,
	`{"$lookup": {"from": "@target", "localField": "@pointer", "foreignField": "objectId", "as": "j"}}, ` +
		`{"$unwind": "$j"}, {"$match": {"$or": [{"$expr": {"$toInt": "$j.code"}}, {"j.objectId": "missing"}]}}`,
}

// doubtfulPipelines may well be refused every time.
var doubtfulPipelines = []string{
	`{"$sortByCount": "$@secret"}`,
	`{"$match": {"@secret": {"$gt": 0}}}`,
	`{"$sort": {"@secret": 1, "objectId": 1}}, {"$limit": 2}`,
	`{"$sort": {"card": 1, "objectId": 1}}, {"$limit": 2}`,
	`{"$sort": {"links": 1, "objectId": 1}}, {"$limit": 2}`,
	`{"$sort": {"meta.card": 1, "objectId": 1}}, {"$limit": 2}`,
	`{"$match": {"meta.card.objectId": {"$regex": "^poison"}}}`,
	`{"$match": {"links": {"$elemMatch": {"objectId": {"$regex": "^poison"}}}}}`,
	`{"$match": {"meta.card": {"$gt": {"__type": "Pointer", "className": "Vault", "objectId": "p"}}}}`,
	`{"$match": {"card": {"$gt": "Vault$p"}}}`,
	`{"$project": {"x": {"$toString": "$card"}}}`,
	`{"$project": {"x": {"$toInt": "$card"}}}`,
	`{"$project": {"x": {"$getField": {"field": {"$concat": ["@secret", ""]}, "input": "$$ROOT"}}}}`,
	`{"$project": {"x": {"$getField": "_p_card"}, "y": "$unlisted"}}`,
	`{"$project": {"x": "$_rperm", "y": "$_acl"}}`,
	`{"$project": {"x": "$_hashed_password", "y": "$authData"}}`,
	`{"$project": {"x": {"$bsonSize": "$$ROOT"}}}`,
	`{"$match": {"name": {"$gte": ""}}}, {"$project": {"x": {"$meta": "indexKey"}}}`,
	`{"$project": {"x": {"$meta": "recordId"}}}`,
	`{"$lookup": {"from": "@closed", "pipeline": [], "as": "joined"}}`,
	`{"$lookup": {"from": "Vault", "localField": "card", "foreignField": "objectId", "as": "joined"}}`,
	`{"$lookup": {"from": "User", "pipeline": [], "as": "joined"}}`,
	`{"$lookup": {"from": "@class", "localField": "name", "foreignField": "@secret", "as": "joined"}}`,
	`{"$lookup": {"from": "@class", "localField": "card", "foreignField": "card", "as": "joined"}}`,
	`{"$set": {"x": "poison1"}}, {"$lookup": {"from": "@class", "localField": "x", ` +
		`"foreignField": "meta.card.objectId", "as": "joined"}}`,
	`{"$lookup": {"from": "@class", "localField": "meta", "foreignField": "meta", "as": "joined"}}`,
	followPointer + `, {"$match": {"j.@secret": {"$gt": 0}}}`,
	followPointer + `, {"$match": {"j": {"$elemMatch": {"@secret": {"$gt": 0}}}}}`,
	followPointer + `, {"$project": {"x": {"$bsonSize": {"$first": "$j"}}}}`,
	followPointer + `, {"$project": {"x": {"$getField": {"field": "@secret", "input": {"$first": "$j"}}}}}`,
	`{"$unionWith": "@closed"}`,
	`{"$facet": {"x": [{"$unionWith": "@closed"}]}}`,
	`{"$facet": {"x": [{"$lookup": {"from": "@closed", "pipeline": [], "as": "joined"}}]}}`,
	`{"$graphLookup": {"from": "@class", "startWith": "$parent", "connectFromField": "parent", ` +
		`"connectToField": "objectId", "as": "joined"}}`,
	`{"$graphLookup": {"from": "@class", "startWith": "$code", "connectFromField": "@secret", ` +
		`"connectToField": "@scalar", "as": "joined"}}`,
	`{"$graphLookup": {"from": "@other", "startWith": "$code", "connectFromField": "code", ` +
		`"connectToField": "code", "as": "j", "restrictSearchWithMatch": {"$or": [{"$expr": {"$toInt": "$code"}}, ` +
		`{"objectId": "missing"}]}}}`,
	`{"$collStats": {"count": {}}}`,
}

type probe struct{ tool, arguments string }

// calls must each be answered at some time.
var calls = []probe{
	{"group_by", `"field": "@any", "where": @where`},
	{"group_by", `"field": "@scalar", "operation": "sum", "value_field": "score", "sort": "key_asc", "limit": 2`},
	{"group_by", `"field": "links", "flatten_arrays": true`},
	{"group_by", `"field": "card"`},
	{"group_by", `"field": "@scalar", "where": @where, "dry_run": true`},
	{
		"group_by_date",
		`"field": "createdAt", "interval": "month", "operation": "max", "value_field": "score", "where": @where`,
	},
	{"distinct", `"field": "@any", "where": @where`},
	{"export_data", `"where": @where, "order": "@scalar"`},
	{"export_data", `"pipeline": [{"$sort": {"objectId": 1}}]`},
	{"get_sample_objects", `"limit": 3`},
	{"get_schema", `"class_name": "@other"`},
	{"query_class", `"include": ["links", "links.card"]`},
	{"query_class", `"include": ["meta.card", "meta.deep.cards", "meta.ref"]`},
	{"query_class", `"include": ["links.parent", "readers"]`},
}

// hintedCalls mostly match nothing, by a slip from a value that rows hold before or after the scramble.
var hintedCalls = []probe{
	{"count_objects", `"where": {"name": "BEE"}`},
	{"count_objects", `"where": {"name": {"$in": ["CAT", "ANT"]}, "code": "2"}`},
	{"count_objects", `"where": {"name": {"$regex": "^POISON"}}`},
	{"count_objects", `"where": {"tags": "Poison"}`},
	{"count_objects", `"where": {"meta.k": "poisen"}`},
	{"count_objects", `"where": {"meta.n": "0"}`},
	{"count_objects", `"where": {"meta.absent": 1}`},
	{"count_objects", `"where": {"score": 0, "flag": false}`},
	{"count_objects", `"where": {"@pointer": "nobody"}`},
	{"count_objects", `"where": {"@pointer": {"$inQuery": {"className": "@target", "where": {"name": "CAT"}}}}`},
	{"query_class", `"where": {"name": "Cat", "$and": [@where]}`},
	{"export_data", `"where": {"name": "Bee"}`},
	{"group_by", `"field": "code", "where": {"name": "ANT"}`},
	{"aggregate", `"pipeline": [{"$match": {"name": "CAT"}}, {"$count": "n"}]`},
	{"get_schema", `"class_name": "@other"`},
}

// pagedCalls are followed by the call that their next_call holds.
var pagedCalls = []probe{
	{"query_class", `"limit": 2`},
	{"query_class", `"limit": 2, "order": "-@scalar", "keys": ["name"]`},
	{"query_class", `"limit": 1, "order": "@scalar,-createdAt", "where": @where`},
	{"query_class", `"limit": 3, "order": "@pointer", "format": "csv"`},
}

// groupingCalls reach related classes, and take several keys and measures.
var groupingCalls = []probe{
	{"group_by", `"field": "@pointer.name", "where": @where`},
	{"group_by", `"field": "@pointer.parent.code", "measures": ["count", "sum:score"]`},
	{"group_by", `"field": "readers.name"`},
	{"group_by", `"field": "code,@pointer.name", "sort": "key_asc", "limit": 2`},
	{"group_by", `"field": "meta.k", "measures": ["median:score", "p90:score", "distinct:@pointer"]`},
	{"group_by", `"measures": ["count", "avg:@pointer.score", "max:@scalar"]`},
	{"group_by", `"field": "code", "having": {"count": {"$gt": 1}}`},
	{"group_by_date", `"field": "due", "interval": "quarter", "by": "@pointer.code"`},
	{"group_by_date", `"field": "due", "interval": "month", "fill_empty": true`},
	{"distinct", `"field": "@pointer.code"`},
	{"distinct", `"field": "tags", "flatten_arrays": true`},
}

// doubtfulCalls may well be refused every time.
var doubtfulCalls = []probe{
	{"query_class", `"keys": ["@secret"]`},
	{"query_class", `"order": "@secret"`},
	{"query_class", `"order": "meta.card"`},
	{"query_class", `"order": "links.card"`},
	{"query_class", `"where": {"@secret": {"$gt": 0}}`},
	{"query_class", `"where": {"$or": [{"@secret": {"$gt": 0}}, {"objectId": "missing"}]}`},
	{"count_objects", `"where": {"@secret.n": {"$gt": 0}}`},
	{
		"count_objects",
		`"where": {"name": {"$select": {"query": {"className": "@class", "where": {"@secret": {"$gt": 0}}}, ` +
			`"key": "name"}}}`,
	},
	{"count_objects", `"where": {"name": {"$select": {"query": {"className": "Vault"}, "key": "name"}}}`},
	{"count_objects", `"where": {"links": {"$inQuery": {"className": "Vault", "where": {}}}}`},
	{"count_objects", `"where": {"meta.card.objectId": {"$regex": "^poison"}}`},
	{"count_objects", `"where": {"links": {"__type": "Pointer", "className": "Vault", "objectId": "poison1"}}`},
	{"query_class", `"include": ["card"]`},
	{"query_class", `"keys": ["card.name"]`},
	{"query_class", `"where": {"$or": [{"__type": "Date", "$where": "this.score == 0"}]}`},
	{"query_class", `"where": {"$or": {"0": {"@secret": {"$gt": 0}}, "length": 1}}`},
	{"query_class", `"class_name": "@class?include=*"`},
	{"query_class", `"class_name": "@closed"`},
	{"query_class", `"master": true`},
	{"get_object", `"object_id": "../Vault"`},
	{"count_objects", `"class_name": "_User", "where": {"authData.anonymous.id": {"$regex": "^poison"}}`},
	{"count_objects", `"class_name": "_Session", "where": {"sessionToken": {"$regex": "^poison"}}`},
	{"count_objects", `"where": {"meta.sessionToken": {"$regex": "^r:"}}`},
	{"count_objects", `"where": {"_wperm": "poison"}`},
	{"count_objects", `"where": {"links.name": "ant"}`},
	{"count_objects", `"where": {"links.card.name": {"$ne": "ant"}}`},
	{"count_objects", `"where": {"meta.ref.name": {"$exists": false}}`},
	{"count_objects", `"where": {"@secret": "POISON"}`},
	{"group_by", `"field": "card.name"`},
	{"group_by", `"field": "links.name"`},
	{"group_by", `"field": "meta.card.code"`},
	{"group_by", `"field": "@pointer.@secret"`},
	{"group_by", `"field": "name", "measures": ["distinct:card"]`},
	{"group_by", `"field": "name", "measures": ["distinct:links"]`},
	{"group_by", `"field": "name", "measures": ["count:@secret"]`},
	{"distinct", `"field": "@secret"`},
	{"distinct", `"field": "card"`},
	{"distinct", `"field": "links"`},
	{"group_by", `"field": "meta"`},
	{"group_by", `"field": "name", "operation": "max", "value_field": "@secret"`},
}
