package pipeline

import (
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// This file turns a stored Object or Array into what a caller may see.

const (
	// unrolledLevels is how many levels each get an expression of their own, since MongoDB cannot
	// recurse. Deeper ones share a loop, which takes MongoDB long to parse and to run.
	unrolledLevels = 6
	// maxStoredLevels is more than MongoDB lets a document have.
	maxStoredLevels = 200
	// minLevelBytes is the least that BSON spends on one level.
	minLevelBytes = 7
)

// blanker writes the expressions that remove internal keys, redact pointers to concealed classes, cut
// embedded rows down to pointers, and give each date and pointer one form.
type blanker struct {
	// concealed is computed only for a plan that uses an Object or an Array.
	concealed func() []string
	// deeper returns what stands for an array or an object below the unrolled levels.
	deeper func() bson.D
}

func (c *compiler) newBlanker(request Request) blanker {
	b := blanker{concealed: sync.OnceValue(c.access.Concealed)}
	switch {
	case request.inLoop:
		b.deeper = b.inLoop
	case request.AnyDepth:
		// MongoDB would fold a constant marker, and fail before it reads a row.
		b.deeper = func() bson.D { return c.failIf(true, op("$type", node), func(string) error { return errTooDeep }) }
	default:
		b.deeper = func() bson.D { return document("__redacted", literal(true)) }
	}
	return b
}

// node is the variable that holds the value being blanked.
const node = "$$v"

// blank returns a value as the caller may see it. Arrays and objects share one recursion, as lists of
// {k, v}, so that the expression grows with the levels and not with their power.
func (b blanker) blank(value any, levels int) bson.D {
	if levels == 0 {
		return let("v", value, b.replaced(b.deeper()))
	}
	blanked := eachOf(nodeMembers(), document("k", "$$this.k", "v", b.blank("$$this.v", levels-1)))
	return let("v", value, b.replaced(let("members", blanked, rebuilt("$$members"))))
}

// replaced returns what stands for the node if it is a scalar, a pointer or a date, and else container.
func (b blanker) replaced(container any) bson.D {
	namesRow := op("$or", hasType(node+".__type", "string"), hasType(node+"."+objectID, "string"))
	namesConcealedRow := op("$and", op("$in", node+".className", literal(b.concealed())), namesRow)
	isPointerOrRow := op("$in", node+".__type", literal(bson.A{"Pointer", "Object"}))
	// Parse Server leaves a date in its JSON form inside an object that it adds to a list.
	isDate := op("$and", op("$eq", node+".__type", "Date"), hasType(node+".iso", "string", "date"))
	date := op("$convert", document("input", node+".iso", "to", "date", "onError", node+".iso"))
	return choose(bson.A{
		branch(op("$not", hasType(node, "array", "object")), node),
		branch(namesConcealedRow, redacted(node+".className")),
		branch(isPointerOrRow, storedPointer(node+".className", node+"."+objectID)),
		branch(isDate, date),
	}, container)
}

// nodeMembers returns the public members of the node, which is an array or an object, as {k, v}.
func nodeMembers() bson.D {
	return op("$cond", hasType(node, "array"),
		eachOf(node, document("k", "", "v", "$$this")),
		keepIf(op("$objectToArray", node), isPublicKey("$$this.k")))
}

// rebuilt returns an array or an object, as the node is, with these members.
func rebuilt(members string) bson.D {
	return op("$cond", hasType(node, "array"), eachOf(members, "$$this.v"), op("$arrayToObject", members))
}

func isPublicKey(key string) bson.D {
	const prefix = names.AuthDataPrefix
	return op("$not", op("$or",
		op("$in", key, literal(append(names.Internal(), "ACL"))),
		op("$eq", op("$substrCP", key, 0, len(prefix)), prefix)))
}

// inLoop blanks the node at any depth. It lists the members of each level, from the node downwards,
// and then rebuilds each level from the one below it.
func (b blanker) inLoop() bson.D {
	top := fold(levelsOfNode(), bson.A{}, letAll(document("level", "$$this", "below", "$$value"), b.rebuiltLevel()))
	return let("top", op("$first", top), "$$top.v")
}

// levelsOfNode returns the levels of the node, deepest first. A level lists the members of all the
// values in the one above it, each as {k, v, members}.
func levelsOfNode() bson.D {
	members := let("v", "$$this.v", op("$cond", hasType(node, "array", "object"), nodeMembers(), bson.A{}))
	level := eachOf("$$value.next", document("k", "$$this.k", "v", "$$this.v", "members", members))
	levelSize := op("$size", "$$level")
	below := op("$sum", eachOf("$$level", op("$size", "$$this.members")))
	pairs := op("$multiply", levelSize, op("$add", levelSize, below))
	descended := let("level", level, withinPairs(pairs, maxPairs*copiesPerPair, document(
		"levels", op("$concatArrays", bson.A{"$$level"}, "$$value.levels"),
		"next", fold("$$level.members", bson.A{}, op("$concatArrays", "$$value", "$$this")))))
	start := document("levels", bson.A{}, "next", bson.A{document("k", "", "v", node)})
	mostLevels := op("$ceil", op("$divide", op("$bsonSize", document("v", node)), minLevelBytes))
	steps := op("$range", 0, op("$min", mostLevels, maxStoredLevels))
	walk := fold(steps, start, op("$cond", isEmpty("$$value.next"), "$$value", descended))
	return let("walk", walk, "$$walk.levels")
}

// rebuiltLevel returns the entries of $$level, blanked, as {k, v}. Each takes its members in turn
// from $$below, which is blanked already.
func (b blanker) rebuiltLevel() bson.D {
	const count = "$$count"
	members := op("$cond", count, op("$slice", "$$below", "$$value.taken", count), bson.A{})
	blanked := document("k", "$$this.k", "v", b.replaced(let("members", members, rebuilt("$$members"))))
	step := letAll(document("v", "$$this.v", "count", op("$size", "$$this.members")), document(
		"taken", op("$add", "$$value.taken", count),
		"done", op("$concatArrays", "$$value.done", bson.A{blanked})))
	return let("pass", fold("$$level", document("taken", 0, "done", bson.A{}), step), "$$pass.done")
}
