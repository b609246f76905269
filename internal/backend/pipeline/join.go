package pipeline

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// joinKey names the field or variable that carries a join's key. Callers cannot use the name.
const joinKey = "mcpJoinKey"

var joinableSystemClasses = []string{"_User", "_Role", "_Installation", "_Session"}

// joined returns the source of a second class, under its own View.
func (c *compiler) joined(stage string, class gjson.Result) (*source, error) {
	if class.Type != gjson.String {
		return nil, blocked("%s must name a class of this app.", stage)
	}
	if len(c.sources) > maxSources {
		return nil, blocked("The pipeline has more than %d joins.", maxSources)
	}
	name := class.Str
	if strings.HasPrefix(name, "_") && !slices.Contains(joinableSystemClasses, name) {
		return nil, fault.Denied(fault.HiddenClass, "%s cannot reach Parse's internal classes.", stage)
	}
	view, err := c.access.View(name, security.Find)
	if err != nil {
		return nil, err
	}
	return c.newSource(view), nil
}

func (f *flow) lookup(spec gjson.Result) error {
	given, err := options("$lookup", spec, "from", "as", "localField", "foreignField", "let", "pipeline")
	if err != nil {
		return err
	}
	src, err := f.joined("$lookup", given["from"])
	if err != nil {
		return err
	}
	stages, err := readStages(given["pipeline"], 0)
	if err != nil {
		return err
	}
	j := &join{source: src, as: given["as"].Str, stages: stages}
	if err := checkOutputKey(j.as); err != nil {
		return err
	}
	j.variables, j.inner, err = f.bind(f.scope, given["let"])
	if err != nil {
		return err
	}
	if given["localField"].Exists() || given["foreignField"].Exists() {
		if err := j.onFields(f.doc, given["localField"].Str, given["foreignField"].Str); err != nil {
			return err
		}
	} else {
		j.onEquality()
	}
	return j.emitInto(f)
}

// join is a $lookup in the making.
type join struct {
	*source
	as        string
	stages    []stage
	variables bson.D
	inner     scope

	// With foreignField, MongoDB matches stored rows with localField, or else with computedKey.
	localField, foreignField string
	computedKey              any
	// projectedMatch joins after the projection, where stored rows must not be matched.
	projectedMatch bson.D
}

// onFields compiles localField and foreignField.
func (j *join) onFields(doc *shape, localField, foreignField string) error {
	localPath, local, err := doc.use(localField)
	if err != nil {
		return err
	}
	foreignPath, foreign, err := j.row.resolve(foreignField)
	if err != nil {
		return err
	}
	if err := j.checkKeys(local, foreign); err != nil {
		return err
	}
	if !j.matchesStored(foreignPath, foreign) {
		foreign.need()
		j.variables = with(j.variables, joinKey, ids("$"+localPath, ""))
		shared := op("$setIntersection", "$$"+joinKey, ids("$"+foreignPath, ""))
		j.projectedMatch = op("$expr", op("$gt", op("$size", shared), 0))
		return nil
	}
	j.foreignField = storedName(foreign.column)
	j.compared = append(j.compared, foreign.column)
	switch {
	case foreign.is(security.TypePointer):
		j.computedKey = eachOf(ids("$"+localPath, foreign.column.TargetClass), storedForm("$$this", foreign))
	case foreign.column.Name == objectID && !local.is(security.TypePointer, security.TypeString):
		j.computedKey = ids("$"+localPath, j.view.Class())
	default:
		j.localField = localPath
		return nil
	}
	// MongoDB reads an empty list as null, which would match every row that has no pointer.
	j.computedKey = let("keys", j.computedKey, op("$cond", op("$eq", "$$keys", bson.A{}), false, "$$keys"))
	return nil
}

func (j *join) checkKeys(local, foreign *shape) error {
	for _, key := range []*shape{local, foreign} {
		if j.pointsToConcealed(key) {
			return fault.Denied(fault.HiddenClass,
				"%s points to a class that is not available, so it cannot be joined on.", key.column.Name)
		}
	}
	followsPointer := local.is(security.TypePointer) && foreign != nil && foreign.column.Name == objectID
	if followsPointer && local.column.TargetClass != j.view.Class() {
		return fault.Errorf(fault.PointerShapeMismatch,
			"%s points to %s, not to %s.", local.column.Name, local.column.TargetClass, j.view.Class())
	}
	return nil
}

// ids returns a value, or each of a list, as a list in which pointers are bare ids. Nulls are
// left out, and so are pointers to any other class than the given one.
func ids(value any, class string) bson.D {
	var id any = "$$this." + objectID
	if class != "" {
		id = op("$cond", op("$eq", "$$this.className", class), id, nil)
	}
	keys := eachOf(asList(value), op("$cond", op("$eq", "$$this.__type", "Pointer"), id, "$$this"))
	return op("$filter", document("input", keys, "cond", op("$gt", "$$this", nil)))
}

// storedForm returns a key as the column stores it.
func storedForm(key any, column *shape) any {
	if !column.is(security.TypePointer) {
		return key
	}
	return op("$cond", hasType(key, "string"), op("$concat", column.column.TargetClass+"$", key), key)
}

// onEquality lets an index serve a sub-pipeline that starts with {$expr: {$eq: ["$field", "$$variable"]}},
// by making the same comparison on stored rows first. A comparison cannot fail.
func (j *join) onEquality() {
	if len(j.stages) == 0 || j.stages[0].name != "$match" {
		return
	}
	condition := j.stages[0].spec.Map()["$expr"]
	for _, part := range append(condition.Map()["$and"].Array(), condition) {
		sides := part.Map()["$eq"].Array()
		if len(sides) != 2 {
			continue
		}
		field, variable := sides[0], sides[1]
		if strings.HasPrefix(field.Str, "$$") {
			field, variable = variable, field
		}
		path, column, err := j.row.resolve(strings.TrimPrefix(field.Str, "$"))
		if err != nil || !isReference(field) {
			continue
		}
		i := slices.IndexFunc(j.variables, func(v bson.E) bool { return "$$"+v.Key == variable.Str })
		if i < 0 || !j.matchesStored(path, column) {
			continue
		}
		j.compared = append(j.compared, column.column)
		key := let("key", j.variables[i].Value, storedForm("$$key", column))
		j.variables = with(j.variables, joinKey, key)
		j.correlation = bson.A{op("$match", op("$expr", op("$eq", j.stored(column.column), "$$"+joinKey)))}
		return
	}
}

// subPipeline compiles the stages that run over the joined class.
func (j *join) subPipeline() (*flow, error) {
	if j.projectedMatch == nil {
		return j.over(j.source, j.stages, j.inner.variables)
	}
	// None of the caller's stages moves ahead, since a limit must not overtake the join's own condition.
	sub, err := j.over(j.source, nil, j.inner.variables)
	if err != nil {
		return nil, err
	}
	sub.emit("$match", j.projectedMatch)
	if err := sub.add(j.stages); err != nil {
		return nil, err
	}
	return sub, nil
}

func (j *join) emitInto(f *flow) error {
	sub, err := j.subPipeline()
	if err != nil {
		return err
	}
	if j.computedKey != nil {
		// The result can overwrite the key, which lets MongoDB fuse the join with a following $unwind.
		j.localField = j.as
		if len(j.variables) > 0 || strings.Contains(j.as, ".") {
			j.localField = joinKey
		}
		f.emit("$set", document(j.localField, j.computedKey))
	}
	if j.foreignField != "" && j.isInline() {
		sub.stages = j.matchInline(sub.stages)
	}
	collection := f.db.Collection(j.class())
	compiled := document("from", collection, "let", j.variables, "pipeline", sub.stages, "as", j.as)
	if j.foreignField != "" {
		compiled = append(compiled, document("localField", j.localField, "foreignField", j.foreignField)...)
	}
	f.emit("$lookup", compiled)
	if j.localField == joinKey {
		f.emit("$unset", joinKey)
	}
	f.doc = f.doc.set(j.as, sub.doc)
	return nil
}

// matchInline does the work of localField and foreignField, which would apply to the collection
// that the given rows stand in for. As there, null and an empty list match a missing value.
func (j *join) matchInline(stages bson.A) bson.A {
	keys := asList(op("$ifNull", "$"+j.localField, nil))
	keys = let("keys", keys, op("$cond", op("$eq", "$$keys", bson.A{}), bson.A{nil}, "$$keys"))
	j.variables = with(j.variables, joinKey, keys)
	match := op("$match", op("$expr", op("$in", op("$ifNull", "$"+j.foreignField, nil), "$$"+joinKey)))
	j.foreignField = ""
	return slices.Insert(stages, len(j.inlineStages()), any(match))
}
