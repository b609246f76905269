package security

import "slices"

// Link is an edge between two classes. A Pointer runs from its target to the class that holds
// it, and a Relation from its owner to its target.
type Link struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Via is "Class.field".
	Via         string `json:"via"`
	Cardinality string `json:"cardinality"`
}

// Links returns the edges that the principal can see in the listed classes, and in any others given.
func (a *Access) Links(others ...*View) []Link {
	views := a.Listed()
	for _, view := range others {
		if !slices.Contains(views, view) {
			views = append(views, view)
		}
	}
	var links []Link
	for _, view := range views {
		for _, field := range view.class.Fields {
			if field.TargetClass == "" || !view.shows(field.Name) || a.Conceals(field.TargetClass) {
				continue
			}
			links = append(links, linkOf(view.Class(), field))
		}
	}
	return links
}

func linkOf(class string, field Field) Link {
	via := class + "." + field.Name
	if field.Type == TypeRelation {
		return Link{From: class, To: field.TargetClass, Via: via, Cardinality: "N:M"}
	}
	return Link{From: field.TargetClass, To: class, Via: via, Cardinality: "1:N"}
}
