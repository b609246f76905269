package security

import (
	"cmp"
	"fmt"
	"slices"
)

// Route says where a class's rows are read from. Reading MongoDB is faster than asking Parse
// Server, and runs no beforeFind or afterFind trigger.
type Route string

// The routes. The zero Route of a class is the policy's, and that of a policy is [ReadsAuto].
const (
	// ReadsAuto asks Parse Server for rows and counts, and MongoDB for what Parse cannot answer.
	ReadsAuto Route = "auto"
	// ReadsDirect reads rows and counts from MongoDB too.
	ReadsDirect Route = "direct"
	// ReadsREST never reads the class from MongoDB.
	ReadsREST Route = "rest"
)

func (r Route) validate() error {
	if !slices.Contains([]Route{"", ReadsAuto, ReadsDirect, ReadsREST}, r) {
		return fmt.Errorf("reads is %q: use auto, direct or rest", r)
	}
	return nil
}

// Route returns where the operator has the class read from.
func (v *View) Route() Route { return cmp.Or(v.policy.Reads, v.access.policy.Reads, ReadsAuto) }

// CheckDirect refuses a View whose class must not be read from MongoDB.
func (v *View) CheckDirect() error {
	if v.Route() == ReadsREST {
		return Denied(UnenforceableScope, "Class %s can only be read through Parse Server, which this call cannot do.",
			v.Class())
	}
	return nil
}

// Views returns the View of each class that the query is known to read: its own, and those of its
// sub-queries and includes. An [Include] without a View may reach others.
func (q Query) Views() []*View {
	views := appendViews([]*View{q.View}, q.Where)
	if q.Select != nil {
		for _, include := range q.Select.Includes() {
			if include.View != nil {
				views = append(views, include.View)
			}
		}
	}
	return views
}

func appendViews(views []*View, filter Filter) []*View {
	for _, leaf := range leaves(filter) {
		switch node := leaf.(type) {
		case SubQuery:
			views = append(views, node.View)
			views = appendViews(views, node.Where)
		case RelatedTo:
			views = append(views, node.Owner)
		}
	}
	return views
}

// Included returns the View under which an include reads so many rows of a class that stored
// pointers name. Where Parse Server would fail the whole read, it returns the refusal; where the
// rows are only out of reach, neither.
func (a *Access) Included(class string, rows int) (*View, error) {
	if a.schema.Class(class) == nil {
		return nil, nil
	}
	if class == installationClass && rows > 1 && !a.principal.Master {
		return nil, Denied(CLPDenied, "Parse Server includes only one row of %s at a time.", class)
	}
	view, err := a.View(class, Get)
	if isDenial(err, TenantDenied) || isDenial(err, NoUser) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if MatchesNothing(view.permitted) {
		return nil, errNotPermitted(class, Get)
	}
	return view, nil
}

// ProtectedOn returns the fields that Parse Server strips from one stored row. names reports
// whether a field of the row holds a pointer with the id or, for objectId, the id itself.
func (v *View) ProtectedOn(names func(field, id string) bool) []string {
	p := &v.protection
	if len(p.fields) == 0 {
		return nil
	}
	if p.ownRow && names(objectIDField, p.userID) {
		return nil
	}
	return p.on("", func(field string) bool { return field != objectIDField && names(field, p.userID) })
}
