package bounds

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// Values are those of a test for equality, by what it takes to find them.
type Values struct {
	// Plain are those that Parse can spell.
	Plain []security.Value
	// Instants holds a time.Time for each Span of one instant, and Periods the other Spans.
	Instants []security.Value
	Periods  []security.Span
	// Pointers holds a Pointer for each Reference that names its class, and IDs the other References.
	Pointers []security.Value
	IDs      []security.Reference
	// Wholes are lists, objects, and what else is compared part by part.
	Wholes []security.Value

	// reference is one of the References, if there are any.
	reference *security.Reference
}

// Sort sorts values by what it takes to find them.
func Sort(values []security.Value) Values {
	var sorted Values
	for _, value := range values {
		switch v := value.(type) {
		case security.Span:
			sorted.addSpan(v)
		case security.Reference:
			sorted.addReference(v)
		case security.List, security.Object, security.BytesPrefix, security.Regex:
			sorted.Wholes = append(sorted.Wholes, v)
		default:
			sorted.Plain = append(sorted.Plain, v)
		}
	}
	return sorted
}

func (v *Values) addSpan(span security.Span) {
	if span.First.Equal(span.Last) {
		v.Instants = append(v.Instants, span.First)
	} else {
		v.Periods = append(v.Periods, span)
	}
}

func (v *Values) addReference(reference security.Reference) {
	v.reference = &reference
	if reference.Class == "" {
		v.IDs = append(v.IDs, reference)
	} else {
		v.Pointers = append(v.Pointers, security.Pointer{Class: reference.Class, ID: reference.ID})
	}
}

// Classes returns the classes that the values' pointers can name.
func (v Values) Classes() security.PointerClasses {
	if v.reference == nil {
		return security.PointerClasses{}
	}
	return v.reference.Classes()
}

// Spelled returns the values that Parse can spell, with each of IDs as a Pointer to each class that is
// known and visible. If those would be more than limit it leaves them out, and reports false.
func (v Values) Spelled(limit int) ([]security.Value, bool) {
	spelled := slices.Concat(v.Plain, v.Instants, v.Pointers)
	if len(v.IDs) == 0 || len(v.IDs) > limit {
		return spelled, len(v.IDs) == 0
	}
	classes := v.Classes().Visible
	if len(v.IDs)*len(classes) > limit {
		return spelled, false
	}
	for _, reference := range v.IDs {
		for _, class := range classes {
			spelled = append(spelled, security.Pointer{Class: class, ID: reference.ID})
		}
	}
	return spelled, true
}
