package security

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

// BlankUnclassed blanks what has lost its class in a row, since no View can be found for it. In a column that
// an afterFind has set, Parse Server gives a pointer as a bare {"objectId": …}, and an included row without
// its className. Pointers are blanked if any class of the app is concealed, and rows also if the read has an
// include. isAltered reports whether a class has such a trigger.
func (a *Access) BlankUnclassed(row Row, class string, hasInclude bool, isAltered func(class string) bool) Row {
	const idKey = `"` + objectIDField + `"`
	if strings.Count(string(row), idKey) < 2 {
		return row
	}
	finder := unclassedFinder{isAltered: isAltered, blanksPointers: a.concealsAppClass()}
	if !finder.blanksPointers && !hasInclude {
		return row
	}
	finder.walk(compactjson.Span{Text: string(row)}, class, 0)
	if finder.found == nil {
		return row
	}
	var blanked strings.Builder
	end := 0
	for _, value := range finder.found {
		blanked.WriteString(string(row[end:value.Start]))
		blanked.WriteString(`{"__redacted":true}`)
		end = value.Start + len(value.Text)
	}
	blanked.WriteString(string(row[end:]))
	return Row(blanked.String())
}

type unclassedFinder struct {
	isAltered      func(class string) bool
	blanksPointers bool
	// found is in the order of the row's text.
	found []compactjson.Span
}

// walk looks inside a value that belongs to a row of the class.
func (f *unclassedFinder) walk(value compactjson.Span, class string, depth int) {
	if depth == maxValueDepth {
		return
	}
	for _, child := range value.Members() {
		if !child.IsObject() && !child.IsArray() {
			continue
		}
		switch parsed := gjson.Parse(child.Text); {
		case f.isUnclassed(parsed) && f.isAltered(class):
			f.found = append(f.found, child)
		case isIncludedRow(parsed):
			f.walk(child, memberText(parsed, "className"), depth+1)
		default:
			f.walk(child, class, depth+1)
		}
	}
}

func (f *unclassedFinder) isUnclassed(value gjson.Result) bool {
	if memberText(value, objectIDField) == "" || member(value, "className").Exists() {
		return false
	}
	if hasOnlyKeys(value, objectIDField) {
		return f.blanksPointers
	}
	return member(value, "createdAt").Exists()
}
