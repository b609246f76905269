package security

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Access is one principal's reach into one snapshot of an app, for the length of one call.
// It is not safe for concurrent use.
type Access struct {
	policy    *Policy
	schema    *Schema
	principal Principal
	subjects  []string
	// now anchors relative times, so that every filter of a call agrees on it. Its location is the
	// zone of a caller's days.
	now           time.Time
	skipCanonical bool
	wholeBytes    bool
	// present is zero unless [View.AsOf] has moved now away from it.
	present time.Time
	views   map[viewKey]viewOrError
	// findProtected is nil unless it is set by [Access.Protecting].
	findProtected func(*View) []string
}

type viewKey struct {
	class string
	op    Operation
}

type viewOrError struct {
	view *View
	err  error
}

var errUnknownClass = errors.New("unknown class")

// For returns the principal's Access. With a nil schema, Parse Server alone enforces its own
// rules, and filters take Parse's typed forms only.
func (p *Policy) For(schema *Schema, principal Principal) *Access {
	now := time.Now().UTC()
	return &Access{policy: p, schema: schema, principal: principal, subjects: principal.subjects(), now: now}
}

// WithoutCanonicalFilters returns an Access whose Views leave the canonical filters out.
func (a *Access) WithoutCanonicalFilters() *Access {
	without := *a
	without.skipCanonical = true
	without.views = nil
	return &without
}

// View returns what the principal may reach of a class through an operation, or a refusal.
// "User" stands for "_User", and likewise for Parse's other classes, unless the app has a class
// of that name.
func (a *Access) View(class string, op Operation) (*View, error) {
	key := viewKey{class, op}
	made, ok := a.views[key]
	if !ok {
		made.view, made.err = a.presentView(class, op)
		if a.views == nil {
			a.views = map[viewKey]viewOrError{}
		}
		a.views[key] = made
	}
	if errors.Is(made.err, errUnknownClass) {
		return nil, Errorf(InvalidArgument, "There is no class %s.%s", class, names.DidYouMean(class, a.classNames()))
	}
	return made.view, made.err
}

// Readable returns a View through which the class can be read, for describing it.
func (a *Access) Readable(class string) (*View, error) {
	view, refusal := a.View(class, Find)
	if refusal == nil {
		return view, nil
	}
	for _, op := range []Operation{Get, Count} {
		if view, err := a.View(class, op); err == nil {
			return view, nil
		}
	}
	return nil, refusal
}

// Listed returns a View of each class that lists show, the app's own first and then by name.
// With no schema, those are the classes that the policy names.
func (a *Access) Listed() []*View {
	if a.findProtected != nil {
		// A list is not worth a request for each class.
		return a.Protecting(nil).Listed()
	}
	candidates := slices.Sorted(maps.Keys(a.policy.Classes))
	if a.schema != nil {
		candidates = a.schema.names
	}
	onlyMarked := false
	for _, class := range a.policy.Classes {
		onlyMarked = onlyMarked || class.Visible
	}
	var own, system []*View
	for _, name := range candidates {
		if onlyMarked && !a.policyOf(name).Visible {
			continue
		}
		view, err := a.Readable(name)
		if err != nil {
			continue
		}
		if strings.HasPrefix(view.Class(), "_") {
			system = append(system, view)
		} else {
			own = append(own, view)
		}
	}
	return append(own, system...)
}

func (a *Access) classNames() []string {
	var listed []string
	for _, view := range a.Listed() {
		listed = append(listed, view.Class())
	}
	return listed
}

// findClass resolves a name to a class that is not hidden from the principal.
func (a *Access) findClass(name string) (*Class, error) {
	if !names.IsClass(name) {
		return nil, Errorf(InvalidArgument, "%s is not a class name: use letters, digits and underscores.",
			names.Quote(name))
	}
	name = a.unalias(name)
	switch a.concealment(name) {
	case HiddenClass:
		return nil, Denied(HiddenClass, "Class %s is not available.", name)
	case ClassFilter:
		return nil, Denied(ClassFilter, "Class %s is not among the classes that you may use.", name)
	}
	if a.schema == nil {
		return &Class{Name: name}, nil
	}
	if class := a.schema.Class(name); class != nil {
		return class, nil
	}
	return nil, errUnknownClass
}

// unalias leaves a name as it is where no schema can tell whether the app has such a class.
func (a *Access) unalias(name string) string {
	if a.schema == nil {
		return name
	}
	return names.ResolveClass(name, a.schema.has)
}

// spellings returns the names by which the operator may have meant the class.
func (a *Access) spellings(class string) []string { return names.ClassSpellings(class, a.schema.has) }

func (a *Access) policyOf(class string) ClassPolicy {
	var found []ClassPolicy
	for _, spelling := range a.spellings(class) {
		if policy, ok := a.policy.Classes[spelling]; ok {
			found = append(found, policy)
		}
	}
	switch len(found) {
	case 0:
		return ClassPolicy{}
	case 1:
		return found[0]
	}
	// Following either of two policies would ignore the other's restrictions.
	return ClassPolicy{Hidden: HideAlways}
}

// concealment returns the rule that puts a class out of sight, or "".
func (a *Access) concealment(class string) DenialKind {
	if a.hides(class) {
		return HiddenClass
	}
	if !a.principal.Classes.Allows(a.spellings(class)...) {
		return ClassFilter
	}
	return ""
}

// hides reports whether the policy hides the class from the principal.
func (a *Access) hides(class string) bool {
	if isInternalClass(class) {
		return true
	}
	switch a.policyOf(class).Hidden {
	case HideAlways:
		return true
	case HideExceptMaster:
		return !a.principal.Master
	case "":
		return isHiddenByDefault(class)
	}
	return false
}

// Conceals reports whether the class is hidden or filtered, so that pointers to it are blanked.
func (a *Access) Conceals(class string) bool { return a.concealment(a.unalias(class)) != "" }

// concealsAppClass reports whether the operator has put any class out of the principal's sight.
func (a *Access) concealsAppClass() bool {
	for class, policy := range a.policy.Classes {
		if policy.Hidden != "" && a.Conceals(class) {
			return true
		}
	}
	return len(a.principal.Classes.Only) > 0 || len(a.principal.Classes.Except) > 0
}

// concealsReference reports whether text is the stored form of a pointer to a concealed class.
// Only classes known to exist count: under a class filter, "US$5" must stay a price.
func (a *Access) concealsReference(text string) (class string, concealed bool) {
	class, id, found := strings.Cut(text, "$")
	if !found || !names.IsClass(class) || !names.IsObjectID(id) {
		return "", false
	}
	return class, a.knows(class) && a.concealment(class) != ""
}

// knows reports whether Parse, the schema or the operator names the class.
func (a *Access) knows(class string) bool {
	if _, inPolicy := a.policy.Classes[class]; inPolicy {
		return true
	}
	return names.IsSystemClass(class) || a.schema.has(class) || slices.Contains(a.principal.Classes.Except, class)
}

// columnNames resolves the operator's field names. With no schema, both spellings count.
func (a *Access) columnNames(class *Class, written []string) []string {
	columns := make([]string, 0, len(written))
	for _, name := range written {
		if field, ok := class.resolve(name); ok {
			columns = append(columns, field.Name)
		} else if a.schema == nil {
			columns = append(columns, name, names.Camel(name))
		}
	}
	return columns
}
