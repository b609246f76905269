package names

import "slices"

// systemClasses are those of Parse's own classes that can be reached at all.
var systemClasses = []string{
	"_User", "_Role", "_Installation", "_Session", "_Product", "_Audience", "_JobStatus", "_JobSchedule",
}

// IsSystemClass reports whether class is one of Parse's own that can be reached.
func IsSystemClass(class string) bool { return slices.Contains(systemClasses, class) }

// SystemClasses returns every class for which [IsSystemClass] is true.
func SystemClasses() []string { return slices.Clone(systemClasses) }

// ResolveClass returns the class that a name stands for. "User" stands for "_User", and likewise
// for Parse's other classes, unless the app has a class of that very name.
func ResolveClass(name string, appHas func(class string) bool) string {
	if IsSystemClass("_"+name) && !appHas(name) {
		return "_" + name
	}
	return name
}

// ClassSpellings returns the names that [ResolveClass] resolves to the class, its own first.
func ClassSpellings(class string, appHas func(class string) bool) []string {
	if IsSystemClass(class) && !appHas(class[1:]) {
		return []string{class, class[1:]}
	}
	return []string{class}
}
