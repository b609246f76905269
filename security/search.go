package security

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/tuning"
)

// Searchable opens a class to semantic search. The zero Searchable suits a class with one [Embed].
type Searchable struct {
	// Vector is the column to search. Default: that of the only embed.
	Vector string `json:"vector,omitempty"`

	// FilterFields are the only fields that a search can filter on.
	FilterFields []string `json:"filter_fields,omitempty"`

	// Index chooses Atlas Vector Search or an index in memory. Default: auto, which is Atlas where
	// MongoDB has search.
	Index string `json:"index,omitempty"`

	// IndexName names the Atlas index. Default: whichever covers the vector.
	IndexName string `json:"index_name,omitempty"`

	// Similarity is how vectors are compared. Use dotProduct only for unit vectors. Default: cosine.
	Similarity string `json:"similarity,omitempty"`

	// Hybrid also ranks by keywords, in the fields of text_search or else the embed's sources.
	Hybrid bool `json:"hybrid,omitempty"`

	// RankConstant is added to each rank in a hybrid score. A lower one favours the leaders of each
	// branch. Default: 1.
	RankConstant int `json:"rank_constant,omitempty"`

	// Rerank names the reranker that orders what is found.
	Rerank string `json:"rerank,omitempty"`

	// MaxRows bounds the embedded index. Setting it also gives unusually large rows all its room.
	// Default: 1,000,000.
	MaxRows int `json:"max_rows,omitempty"`
}

// SearchedEmbed returns the Embed whose vectors are searched, or false if the class is not searchable.
func (c ClassPolicy) SearchedEmbed() (Embed, bool) {
	if c.Searchable == nil {
		return Embed{}, false
	}
	if c.Searchable.Vector == "" && len(c.Embeds) == 1 {
		return c.Embeds[0], true
	}
	for _, embed := range c.Embeds {
		if names.Camel(embed.Into) == names.Camel(c.Searchable.Vector) {
			return embed, true
		}
	}
	return Embed{}, false
}

// ValidateSearch reports why a class that is meant to be searchable cannot be.
func (p *Policy) ValidateSearch(class string) error {
	c := p.Classes[class]
	_, found := c.SearchedEmbed()
	switch {
	case c.Searchable == nil, found:
		return nil
	case len(c.Embeds) == 0:
		return errors.New(
			"searchable needs an embed, which names the source fields, the vector's column and the embedder")
	}
	return errors.New("searchable must name the vector to search, which is the into of one of the class's embeds")
}

func (s *Searchable) validate() error {
	if s == nil {
		return nil
	}
	options := tuning.Options{
		Index:        s.Index,
		IndexName:    s.IndexName,
		MaxRows:      s.MaxRows,
		Similarity:   s.Similarity,
		Hybrid:       s.Hybrid,
		RankConstant: s.RankConstant,
	}
	if err := options.Validate(); err != nil {
		return err
	}
	return checkFieldNames("filter_fields", s.FilterFields)
}

// CheckSearchable refuses a View whose class cannot be searched by meaning.
func (v *View) CheckSearchable() error {
	embed, ok := v.policy.SearchedEmbed()
	if !ok {
		others := v.access.suggestClasses(func(c ClassPolicy) bool { return c.Searchable != nil })
		return Errorf(InvalidArgument, "Class %s is not set up for semantic search.%s", v.Class(), others)
	}
	return v.checkRanking(embed.Fields)
}

// checkRanking refuses to rank a View's rows by the text of fields that the operator named.
func (v *View) checkRanking(fields []string) error {
	if err := v.CheckAsClient(); err != nil {
		return err
	}
	for _, class := range v.access.policy.Classes {
		if class.TenantScope != "" && v.policy.TenantScope == "" {
			return Denied(MissingTenantScope, "Class %s cannot be searched: other classes are scoped by tenant, "+
				"and the operator gave it no tenant_scope.", v.Class())
		}
	}
	for _, name := range fields {
		if _, err := v.Comparable(name); err != nil {
			denial := Denied(FieldDenied,
				"Class %s cannot be searched: its rows are ranked by a field that is not available to you.", v.Class())
			if _, exists := v.anyColumn(name); !exists {
				denial.Cause = fmt.Errorf("class %s is searched by %s, which is not a column", v.Class(), name)
			}
			return denial
		}
	}
	return nil
}

// suggestClasses returns a sentence that lists the classes that can be searched in some way, or "".
func (a *Access) suggestClasses(isSearched func(ClassPolicy) bool) string {
	var searchable []string
	for _, view := range a.Listed() {
		if isSearched(view.policy) {
			searchable = append(searchable, view.Class())
		}
	}
	if len(searchable) == 0 {
		return ""
	}
	return " These are: " + strings.Join(searchable, ", ") + "."
}

// TenantScope returns the class's tenant column, if it has one, and the tenants that the View is
// limited to, if it is.
func (v *View) TenantScope() (column Field, tenants []string) {
	column, _ = v.class.resolve(v.policy.TenantScope)
	return column, v.tenants
}

// FilterFields returns the columns that any search of the class can filter on, visible or not.
func (v *View) FilterFields() []string {
	if v.policy.Searchable == nil {
		return nil
	}
	return v.access.columnNames(v.class, v.policy.Searchable.FilterFields)
}

// SearchWhere is [View.Where] for a search, which takes only the class's filter fields.
func (v *View) SearchWhere(where json.RawMessage) (Filter, error) {
	root := gjson.ParseBytes(where)
	if key, found := underscoreKey(root, 0); found {
		return nil, Errorf(InvalidArgument, "Key %s cannot be used: a search filter takes no key that starts with _.",
			names.Quote(key))
	}
	if err := v.checkFilterFields(fieldsNamed(root, 0)); err != nil {
		return nil, err
	}
	filter, err := v.Where(where)
	// $expr and $not name columns where the check on the text does not look.
	if err := v.checkFilterFields(columnsOf(filter)); err != nil {
		return nil, err
	}
	for _, leaf := range leaves(filter) {
		switch leaf.(type) {
		case SubQuery, RelatedTo, Text:
			return nil, Errorf(InvalidArgument,
				"A search filter takes no sub-query and no $text. Compare fields with values.")
		}
	}
	return filter, err
}

// checkFilterFields refuses a filter that names any field but the class's filter fields.
func (v *View) checkFilterFields(named []string) error {
	allowed := v.Named(v.FilterFields())
	var refused []string
	for _, name := range named {
		field, _ := v.anyColumn(name)
		if slices.Contains(allowed, field.Name) || slices.Contains(refused, names.Quote(name)) {
			continue
		}
		refused = append(refused, names.Quote(name))
		if len(refused) == maxFieldsInDetails {
			break
		}
	}
	if len(refused) == 0 {
		return nil
	}
	err := Errorf(InvalidArgument, "A search of %s cannot filter on %s. Its filter fields: %s.",
		v.Class(), strings.Join(refused, ", "), cmp.Or(strings.Join(allowed, ", "), "none"))
	err.Details = &Details{AllowedFields: allowed[:min(len(allowed), maxFieldsInDetails)]}
	return err
}

// underscoreKey and fieldsNamed stop at a depth that [View.Where] refuses.
func underscoreKey(value gjson.Result, depth int) (string, bool) {
	if value.Type != gjson.JSON || depth > maxJSONDepth {
		return "", false
	}
	for key, child := range value.ForEach {
		if strings.HasPrefix(key.Str, "_") && !slices.Contains(valueTags, key.Str) {
			return key.Str, true
		}
		if key, found := underscoreKey(child, depth+1); found {
			return key, true
		}
	}
	return "", false
}

func fieldsNamed(filter gjson.Result, depth int) (fields []string) {
	if !filter.IsObject() || depth > maxFilterDepth {
		return nil
	}
	for key, value := range filter.ForEach {
		if !strings.HasPrefix(key.Str, "$") {
			column, _, _ := strings.Cut(key.Str, ".")
			fields = append(fields, column)
		} else if value.IsArray() {
			for _, branch := range value.ForEach {
				fields = append(fields, fieldsNamed(branch, depth+1)...)
			}
		}
	}
	return fields
}
