package security

import (
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

const (
	maxKeys         = 64
	maxIncludes     = 20
	maxIncludeDepth = 5
	maxPathLength   = 128
)

// Selection is a caller's keys and includes, checked against the View of each class on the way.
type Selection struct {
	view *View
	root *branch
	// leftOut lists, for each included pointer that was narrowed, the large fields it lost.
	leftOut map[string][]string
}

// branch says what to keep of a row, or of an object inside one.
type branch struct {
	// view is nil below an Array or an Object, where the class shows only in the data.
	view *View
	// keys lists what to keep. Nil keeps everything that is visible.
	keys []string
	// drops lists what to leave out when keys is nil.
	drops []string
	// included holds the members whose pointers are followed.
	included map[string]*branch
	// isList marks the branch of an Array column.
	isList bool
	// sortColumns are fetched whether or not they are kept.
	sortColumns []string
}

// Select checks keys and includes. As in Parse, the key "a.b" includes a; and an include is
// returned whether or not keys names it. The key "-a" leaves a out.
func (v *View) Select(keys, include []string) (*Selection, error) {
	if len(keys) > maxKeys || len(include) > maxIncludes {
		return nil, Errorf(InvalidArgument, "Give at most %d keys and %d includes.", maxKeys, maxIncludes)
	}
	s := &Selection{view: v, root: &branch{view: v}}
	keys, excluded := cutExclusions(keys)
	for _, key := range keys {
		if err := s.root.addKey(key); err != nil {
			return nil, err
		}
	}
	for _, path := range include {
		if err := s.root.addInclude(path); err != nil {
			return nil, err
		}
	}
	s.narrowIncludes()
	for _, path := range excluded {
		if err := s.root.exclude(path); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// addKey keeps the value at a dotted path, and includes the members on the way to it.
func (b *branch) addKey(path string) error {
	segments, err := splitFieldPath(path)
	if err != nil {
		return err
	}
	for depth, segment := range segments {
		field, err := b.column(segment)
		if err != nil {
			return err
		}
		b.keep(field.Name)
		if depth == len(segments)-1 {
			break
		}
		b, err = b.include(field, path, depth)
		if err != nil {
			return err
		}
	}
	return nil
}

// addInclude includes every member on a dotted path.
func (b *branch) addInclude(path string) error {
	segments, err := splitFieldPath(path)
	if err != nil {
		return err
	}
	for depth, segment := range segments {
		field, err := b.column(segment)
		if err != nil {
			return err
		}
		// A branch without keys keeps everything already.
		if b.keys != nil {
			b.keep(field.Name)
		}
		b, err = b.include(field, path, depth)
		if err != nil {
			return err
		}
	}
	return nil
}

// splitFieldPath checks the form of a key or an include, and returns its names.
func splitFieldPath(path string) ([]string, error) {
	const maxSegments = maxIncludeDepth + 1
	segments := strings.Split(path, ".")
	if slices.ContainsFunc(segments, names.IsInternal) {
		return nil, Errorf(SecurityBlocked, "%s names an internal field, which cannot be used.", names.Quote(path))
	}
	wellFormed := names.IsField(segments[0]) && every(segments, names.IsKey)
	if len(path) > maxPathLength || len(segments) > maxSegments || !wellFormed {
		return nil, Errorf(InvalidArgument,
			"%s is not a field path: join up to %d names with dots, the first starting with a letter and none with _.",
			names.Quote(path), maxSegments)
	}
	return segments, nil
}

// column resolves a name under the branch's View. Inside an Array or an Object, any name will do.
func (b *branch) column(name string) (Field, error) {
	if b.isList && names.IsPosition(name) {
		return Field{}, Errorf(InvalidArgument,
			"A position in a list, such as %s, cannot be selected. Name the list.", name)
	}
	if b.view == nil {
		return Field{Name: name}, nil
	}
	return b.view.Column(name)
}

func (b *branch) keep(name string) {
	if !slices.Contains(b.keys, name) {
		b.keys = append(b.keys, name)
	}
}

// include is follow for the member at some depth of the caller's path. Below the top, a row is
// checked only after its pointers were followed, which must not help it to pass.
func (b *branch) include(field Field, path string, depth int) (*branch, error) {
	if depth > 0 && b.view != nil && gainsByAbsence(b.view.narrowing, field.Name) {
		return nil, Denied(UnenforceableScope,
			"%s cannot be included through another class. Query %s itself.", path, b.view.Class())
	}
	return b.follow(field)
}

// follow returns the branch below a member, and includes that member.
func (b *branch) follow(field Field) (*branch, error) {
	if next, ok := b.included[field.Name]; ok {
		return next, nil
	}
	if strings.Contains(field.Name, ",") {
		// Parse Server would read two includes.
		return nil, Errorf(InvalidArgument, "No path can lead through the key %s, which holds a comma. End it there.",
			names.Quote(field.Name))
	}
	next := &branch{isList: field.Type == TypeArray}
	switch field.Type {
	case TypePointer:
		access := b.view.access
		if access.Conceals(field.TargetClass) {
			return nil, access.refusePointer(field.TargetClass, Path{Field: field})
		}
		view, err := access.View(field.TargetClass, Get)
		if err != nil {
			return nil, err
		}
		next.view = view
	case TypeRelation:
		return nil, Errorf(InvalidArgument, "%s is a Relation and cannot be included. Query its class with $relatedTo.",
			field.Name)
	case TypeArray, TypeObject, TypeFile, TypeGeoPoint, "":
		// These have parts, and only the data shows which.
	default:
		return nil, Errorf(InvalidArgument, "%s is a %s, so it cannot be included and has no parts.", field.Name,
			field.Type)
	}
	if b.included == nil {
		b.included = map[string]*branch{}
	}
	b.included[field.Name] = next
	return next, nil
}

// narrowIncludes cuts rows included in one hop down to what the operator finds worth the tokens,
// unless the caller named their fields.
func (s *Selection) narrowIncludes() {
	for name, b := range s.root.included {
		if b.view == nil || b.keys != nil {
			continue
		}
		policy := b.view.policy
		b.drops = slices.DeleteFunc(b.view.Named(policy.LargeFields), b.follows)
		if len(policy.JoinFields) > 0 {
			b.keys = slices.AppendSeq(b.view.Named(policy.JoinFields), maps.Keys(b.included))
			b.drops = slices.DeleteFunc(b.drops, func(field string) bool { return slices.Contains(b.keys, field) })
		}
		if b.keys != nil || len(b.drops) > 0 {
			if s.leftOut == nil {
				s.leftOut = map[string][]string{}
			}
			s.leftOut[name] = b.drops
		}
	}
}

func (b *branch) follows(name string) bool { return b.included[name] != nil }

func (b *branch) keeps(name string) bool {
	if b == nil {
		return true
	}
	if b.keys == nil {
		return !slices.Contains(b.drops, name)
	}
	return slices.Contains(b.keys, name)
}

func (b *branch) below(name string) *branch {
	if b == nil {
		return nil
	}
	return b.included[name]
}

// LeftOut returns, for each included pointer whose rows were narrowed, the large fields they lost.
func (s *Selection) LeftOut() map[string][]string { return s.leftOut }

// Keys returns the columns that the caller named, or nil if they named none.
func (s *Selection) Keys() []string { return s.root.keys }

// Fetch returns the columns that a reader must get: the caller's, and those that policy is
// checked on. Nil means all.
func (s *Selection) Fetch() []string { return s.root.fetch() }

func (b *branch) fetch() []string {
	if b.keys == nil || b.view == nil {
		return nil
	}
	columns := slices.Concat(b.keys, b.sortColumns, columnsOf(b.view.narrowing))
	for _, r := range b.view.protection.reveals {
		columns = append(columns, r.field)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// Include is a path whose pointers a reader follows.
type Include struct {
	Path []string
	// View is nil below an Array or an Object, where only the data shows the class.
	View *View

	branch *branch
}

// Fetch is [Selection.Fetch] for the included rows.
func (i Include) Fetch() []string { return i.branch.fetch() }

// Includes returns the paths to follow, each after its own prefixes.
func (s *Selection) Includes() []Include { return s.root.includes(nil) }

func (b *branch) includes(prefix []string) []Include {
	var all []Include
	for _, name := range slices.Sorted(maps.Keys(b.included)) {
		path := append(slices.Clip(prefix), name)
		next := b.included[name]
		all = append(all, Include{Path: path, View: next.view, branch: next})
		all = append(all, next.includes(path)...)
	}
	return all
}
