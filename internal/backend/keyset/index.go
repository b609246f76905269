package keyset

import (
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/security"
)

// readersColumn is where MongoDB holds who may read a row.
const readersColumn = "_rperm"

// IsServedBy reports whether one of the indexes holds the rows that match a filter in this order.
// It may have columns before those of the order, if the filter lists the values of each.
func (o Order) IsServedBy(indexes []security.Index, where security.Filter) bool {
	pinned := pinnedColumns(where)
	for _, index := range indexes {
		for i, column := range index.Keys {
			if o.leads(index.Keys[i:]) {
				return true
			}
			if !slices.Contains(pinned, column.Field) {
				break
			}
		}
	}
	return false
}

// leads reports whether the columns start with the order's keys, read forwards or backwards.
func (o Order) leads(columns []security.IndexKey) bool {
	if len(columns) < len(o.Keys) {
		return false
	}
	forwards, backwards := true, true
	for i, key := range o.Keys {
		column := columns[i]
		isOrdered := column.Kind == "1" || column.Kind == "-1"
		if !isOrdered || column.Field != key.Path.String() {
			return false
		}
		agrees := key.Descending == (column.Kind == "-1")
		forwards = forwards && agrees
		backwards = backwards && !agrees
	}
	return forwards || backwards
}

// pinnedColumns returns those that a filter compares with a list of values.
func pinnedColumns(filter security.Filter) []string {
	var members []security.Filter
	switch node := filter.(type) {
	case security.All:
		members = node
	case security.Any:
		members = node
	case security.ACL:
		return []string{readersColumn}
	case security.Condition:
		if node.Op == security.Equal || node.Op == security.In || node.Op == security.ContainsAll {
			return []string{node.Path.String()}
		}
	}
	var columns []string
	for _, member := range members {
		columns = append(columns, pinnedColumns(member)...)
	}
	return columns
}
