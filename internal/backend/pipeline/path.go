package pipeline

import (
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongolayout"
	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// maxFieldsListed bounds the fields that an error offers in place of a wrong one.
const maxFieldsListed = 20

// route is a caller's path as the document spells it.
type route struct {
	segments []string
	// value is what the path holds. The caller marks that as needed, if it is used.
	value *shape
	// known is how many segments the shapes vouch for. The others are read from holder, whose parts
	// are unknown.
	known  int
	holder *shape
}

func (r route) String() string { return strings.Join(r.segments, ".") }

// resolve returns a caller's path as the document spells it, and what it holds.
func (s *shape) resolve(path string) (string, *shape, error) {
	r, err := s.follow(path, false)
	return r.String(), r.value, err
}

// follow finds the route of a path. For a filter, it also reads a number as a position in a list.
func (s *shape) follow(path string, positions bool) (route, error) {
	segments := strings.Split(path, ".")
	if len(segments) > maxDepth {
		return route{}, errLongPath(path)
	}
	if i := slices.IndexFunc(segments, names.IsInternal); i >= 0 {
		return route{}, errInternalField(segments[i])
	}
	if slices.ContainsFunc(segments, func(segment string) bool { return segment == "" || segment[0] == '$' }) {
		return route{}, invalid("%s is not a field path.", names.Quote(path))
	}
	value := s
	for i, segment := range segments {
		parent := strings.Join(segments[:i], ".")
		isPositionHere := positions && i > 0 && names.IsPosition(segment) && value.member(segment) == nil
		switch {
		case isPositionHere && !value.isUntyped():
			// A list has the shape of its members.
		case value.isDocument():
			name, err := value.spell(segment)
			if err != nil {
				return route{}, withSizeAdvice(err, parent, segment)
			}
			segments[i] = name
			value = value.members[name]
		case value.is(security.TypePointer):
			if i == len(segments)-1 && isIDName(segment) {
				return route{segments: segments[:i], value: value, known: i}, nil
			}
			err := invalid("%s is a pointer, which holds only an id here. Reach its fields with $lookup.", parent)
			return route{}, withSizeAdvice(err, parent, segment)
		case value.is(scalarTypes...):
			err := invalid("%s is a %s and has no parts.", parent, value.column.Type)
			return route{}, withSizeAdvice(err, parent, segment)
		default:
			value.need()
			return route{segments: segments, known: i, holder: value}, nil
		}
	}
	return route{segments: segments, value: value, known: len(segments)}, nil
}

// withSizeAdvice adds to the refusal of a path what someone who wrote "list.length" should write.
func withSizeAdvice(err error, parent, segment string) error {
	if segment != lengthKey || parent == "" {
		return err
	}
	advised := *fault.AsError(err)
	advised.Message += " Count the members of a list with $size, and the characters of text with $strLenCP."
	return &advised
}

func isIDName(name string) bool { return name == objectID || name == "id" || name == groupKey }

// use is resolve for a value that is read.
func (s *shape) use(path string) (string, *shape, error) {
	spelled, value, err := s.resolve(path)
	value.need()
	return spelled, value, err
}

// reach is use for a path that a stage takes as it stands. The pipeline fails if it leads into a pointer.
func (f *flow) reach(path string) (route, error) {
	r, err := f.doc.follow(path, false)
	if err != nil {
		return route{}, err
	}
	r.value.need()
	f.guard(r)
	return r, nil
}

var scalarTypes = []security.FieldType{
	security.TypeString, security.TypeNumber, security.TypeBoolean, security.TypeDate,
}

func errLongPath(path string) error {
	return blocked("The path %s has more than %d parts.", names.Quote(path), maxDepth)
}

func errInternalField(name string) error {
	return blocked("Field %s is internal and cannot be used.", names.Quote(name))
}

// spell returns the member that a name means.
func (s *shape) spell(name string) (string, error) {
	switch {
	case s.has(name):
		return name, nil
	case name == groupKey && s.has(objectID):
		return objectID, nil
	case s.has(names.Camel(name)):
		return names.Camel(name), nil
	case s.open:
		return name, nil
	case s.view != nil && name != groupKey:
		if err := explainAbsence(s.view, name); err != nil {
			return "", err
		}
	}
	known := slices.Sorted(maps.Keys(s.members))
	listed := known[:min(len(known), maxFieldsListed)]
	return "", invalid("There is no field %s at this stage of the pipeline.%s The fields here are: %s.",
		names.Quote(name), names.DidYouMean(name, known), strings.Join(listed, ", "))
}

// explainAbsence returns nil for a column of the View, which an earlier stage must have dropped.
func explainAbsence(view *security.View, name string) error {
	if apiName := mongolayout.APIName(name); apiName != name {
		denial := fault.Denied(fault.StorageFormFieldRef,
			"%s is a name in storage. Use API field names, such as createdAt.", names.Quote(name))
		denial.Details.DeniedField = name
		if _, err := view.Column(apiName); err == nil {
			denial.Message = name + " is a name in storage. Write " + apiName + "."
			denial.Details.SuggestedRewrite = "$" + apiName
		}
		return denial
	}
	if strings.HasPrefix(name, "_") {
		return errInternalField(name)
	}
	field, err := view.Column(name)
	if field.Type == security.TypeRelation {
		return invalid("%s is a Relation, which a row does not hold. "+
			"Filter by it in a leading $match, or by $relatedTo.", field.Name)
	}
	return err
}

// checkOutputKey refuses a name for a new field that could pass for a credential or an operator.
func checkOutputKey(path string) error {
	if strings.Count(path, ".") >= maxDepth {
		return errLongPath(path)
	}
	for segment := range strings.SplitSeq(path, ".") {
		if names.IsInternal(segment) || segment == "ACL" || segment == joinKey {
			denial := fault.Denied(fault.DeniedFieldKey,
				"%s is the name of an internal field. Choose another for the output.", names.Quote(segment))
			denial.Details.DeniedField = segment
			return denial
		}
		if segment == "" || segment[0] == '$' || strings.ContainsRune(segment, 0) {
			return invalid("%s cannot name an output field.", names.Quote(path))
		}
	}
	return nil
}
