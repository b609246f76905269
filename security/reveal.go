package security

import "slices"

// This file says what the View hides in a form that a database can apply by itself.

// Reveal gives the rows on which a protected column is visible all the same.
type Reveal struct {
	UserID string
	// OwnRow is the row whose objectId is UserID.
	OwnRow bool
	// Owners are columns that reveal the rows on which they name UserID.
	Owners []Field
}

// RevealedOn returns where a column of the View shows, or false if it shows on every row.
func (v *View) RevealedOn(column string) (Reveal, bool) {
	p := &v.protection
	rows := Reveal{UserID: p.userID, OwnRow: p.ownRow}
	for _, r := range p.reveals {
		if owner, exists := v.class.Field(r.field); exists && !slices.Contains(r.keeps, column) {
			rows.Owners = append(rows.Owners, owner)
		}
	}
	return rows, p.covers(column)
}

// Concealed returns every known class name for which [Access.Conceals] is true.
func (a *Access) Concealed() []string { return a.pointerClasses().Concealed }

// Unconcealed returns the classes of the schema whose pointers the principal sees.
func (a *Access) Unconcealed() []string {
	if a.schema == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(a.schema.names), a.Conceals)
}
