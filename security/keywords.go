package security

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
)

// TextSearch opens a class to keyword search.
type TextSearch struct {
	// Fields are the String or Array columns whose words are searched. Required.
	Fields []string `json:"fields"`

	// Language chooses the stemmer: arabic, danish, dutch, english, finnish, french, german, hungarian,
	// irish, italian, norwegian, portuguese, romanian, russian, spanish, swedish, tamil, turkish or
	// none. Default: english.
	Language string `json:"language,omitempty"`

	// Index chooses Atlas Search or an index in memory. Default: auto, which is Atlas where an index
	// there has the fields.
	Index string `json:"index,omitempty"`

	// IndexName names the Atlas index. Default: whichever has the fields.
	IndexName string `json:"index_name,omitempty"`

	// MaxRows bounds the embedded index. Setting it also gives unusually large rows all its room.
	// Default: 1,000,000.
	MaxRows int `json:"max_rows,omitempty"`
}

func (t *TextSearch) validate() error {
	if t == nil {
		return nil
	}
	if len(t.Fields) == 0 {
		return errors.New("text_search needs at least one field")
	}
	options := tuning.Options{Index: t.Index, IndexName: t.IndexName, MaxRows: t.MaxRows}
	return errors.Join(options.Validate(), checkFieldNames("text_search", t.Fields))
}

// KeywordFields returns all the columns of a TextSearch, which are the same for every caller, and
// those of them whose words the View may search: the ones that it shows on every row.
func (v *View) KeywordFields(search *TextSearch) (indexed, usable []string, err error) {
	if search == nil {
		others := v.access.suggestClasses(func(c ClassPolicy) bool { return c.TextSearch != nil })
		return nil, nil, Errorf(InvalidArgument, "Class %s is not set up for keyword search.%s", v.Class(), others)
	}
	if err := v.checkRanking(nil); err != nil {
		return nil, nil, err
	}
	for _, name := range search.Fields {
		field, _ := v.anyColumn(name)
		if field.Type != TypeString && field.Type != TypeArray {
			cause := fmt.Errorf("text_search names %s, which is not a String or Array column", name)
			return nil, nil, v.unenforceable(cause)
		}
		if slices.Contains(indexed, field.Name) {
			continue
		}
		indexed = append(indexed, field.Name)
		if _, err := v.Comparable(field.Name); err == nil {
			usable = append(usable, field.Name)
		}
	}
	if usable == nil {
		return nil, nil, Denied(FieldDenied,
			"Class %s cannot be searched: its rows are ranked by fields that are not available to you.", v.Class())
	}
	return indexed, usable, nil
}

// KeywordField resolves a caller's name for one of the usable [View.KeywordFields].
func (v *View) KeywordField(name string, usable []string) (string, error) {
	field, err := v.Comparable(name)
	if err != nil || slices.Contains(usable, field.Name) {
		return field.Name, err
	}
	refusal := Errorf(InvalidArgument, "Field %s is not set up for keyword search. These are: %s.", names.Quote(name),
		strings.Join(usable, ", "))
	refusal.Details = &Details{AllowedFields: usable[:min(len(usable), maxFieldsInDetails)]}
	return "", refusal
}
