package pipeline

import (
	"cmp"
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
	from, err := doc.follow(localField, false)
	if err != nil {
		return err
	}
	to, err := j.row.follow(foreignField, false)
	if err != nil {
		return err
	}
	local, foreign := from.value, to.value
	local.need()
	if err := j.checkKeys(local, foreign); err != nil {
		return err
	}
	if !j.matchesStored(to.String(), foreign) {
		foreign.need()
		j.onProjected(from, to)
		return nil
	}
	j.foreignField = storedName(foreign.column)
	j.compared = append(j.compared, foreign.column)
	switch {
	case foreign.is(security.TypePointer) && local.classOfID() != "":
		keys := keepIf(j.valuesAt(from), op("$gt", "$$this", nil))
		j.computedKey = eachOf(keys, storedForm("$$this", foreign))
	case foreign.is(security.TypePointer):
		j.computedKey = eachOf(ids(j.valuesAt(from), foreign.column.TargetClass), storedForm("$$this", foreign))
	case foreign.column.Name == objectID && !local.is(security.TypePointer, security.TypeString):
		j.computedKey = ids(j.valuesAt(from), j.view.Class())
	case local.isUntyped():
		// Nulls stay, since MongoDB joins them with missing values.
		j.computedKey = eachOf(j.valuesAt(from), idOf("$$this", ""))
		return nil
	default:
		j.localField = from.String()
		return nil
	}
	// MongoDB reads an empty list as null, which would match every row that has no pointer.
	j.computedKey = let("keys", j.computedKey, op("$cond", op("$eq", "$$keys", bson.A{}), false, "$$keys"))
	return nil
}

// onProjected joins the rows that share a value, of which a pointer's id is one.
func (j *join) onProjected(from, to route) {
	const local, foreign = "$$" + joinKey, "$$foreign"
	class := cmp.Or(from.value.classOfID(), to.value.classOfID())
	if class != "" {
		j.variables = with(j.variables, joinKey, ids(j.valuesAt(from), class))
		j.projectedMatch = op("$expr", overlap(local, ids(j.valuesAt(to), class)))
		return
	}
	// Two pointers are the same only if their classes are, while text names a row of any class.
	j.variables = with(j.variables, joinKey, j.valuesAt(from))
	shared := op("$or", overlap(ids(local, ""), foreign), overlap(ids(foreign, ""), local),
		overlap(keepIf(local, isPointer("$$this")), foreign))
	j.projectedMatch = op("$expr", let("foreign", j.valuesAt(to), shared))
}

func overlap(a, b any) bson.D { return op("$gt", op("$size", op("$setIntersection", a, b)), 0) }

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

// ids returns a list in which pointers are bare ids. Nulls are left out, and so are pointers to any
// other class than the given one.
func ids(list any, class string) bson.D {
	return keepIf(eachOf(list, idOf("$$this", class)), op("$gt", "$$this", nil))
}

// idOf returns a variable's value, or its id if it is a pointer. With a class, it also reads
// "Class$id", and gives null for a pointer to another class.
func idOf(variable, class string) bson.D {
	id := variable + "." + objectID
	if class == "" {
		return op("$cond", isPointer(variable), id, variable)
	}
	return choose(bson.A{
		branch(isPointer(variable), op("$cond", op("$eq", variable+".className", class), id, nil)),
		branch(namesRowOf(variable, class), withoutClass(variable, class)),
	}, variable)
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
		key, ok := correlationKey(j.variables[i].Value, j.inner.variables[j.variables[i].Key], column)
		if !ok {
			continue
		}
		j.compared = append(j.compared, column.column)
		j.variables = with(j.variables, joinKey, key)
		j.correlation = bson.A{op("$match", op("$expr", op("$eq", j.stored(column.column), "$$"+joinKey)))}
		return
	}
}

// correlationKey returns the stored value that a column must have to equal a variable, or false if
// several could, as for a day or for "me".
func correlationKey(value any, known, column *shape) (any, bool) {
	mixesDateAndText := column.is(security.TypeDate) && known.gives(security.TypeString) ||
		column.is(security.TypeString) && known.is(security.TypeDate)
	isConstant := known != nil && known.constant.Exists()
	switch {
	case isConstant || mixesDateAndText || column.is(security.TypeDate) && known.isUntyped():
		return nil, false
	case known.classOfID() == "" && column.is(security.TypePointer, security.TypeString):
		value = let("key", value, idOf("$$key", column.classOfID()))
	}
	return let("key", value, storedForm("$$key", column)), true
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
	f.joins++
	sub, err := j.subPipeline()
	f.joins--
	if err != nil {
		return err
	}
	f.inner = sub.extent
	projectsAfter := j.followsOnePointer(f)
	if projectsAfter {
		j.prefix = foundRow
		sub.stages = slices.Delete(sub.stages, j.barrierAt, j.barrierAt+hidingStages)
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
	if projectsAfter {
		f.projectFound(j.as, j.projection)
	}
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
