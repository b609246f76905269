package security

import "slices"

// Columns returns every column that a selected row can have: objectId, those that were asked for or else
// all that are visible, and the timestamps. It returns nil if that takes a schema, and there is none.
func (s *Selection) Columns() []string {
	columns := []string{objectIDField}
	selected := s.root.keys
	if selected == nil && s.view.access.schema == nil {
		return nil
	}
	if selected == nil {
		for _, field := range s.view.Columns() {
			selected = append(selected, field.Name)
		}
	}
	for _, name := range selected {
		if !isDefaultField(name) && s.root.keeps(name) && !slices.Contains(columns, name) {
			columns = append(columns, name)
		}
	}
	return append(columns, "createdAt", "updatedAt")
}
