package inspect

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/admit"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const nameFix = "Correct the name, or remove it."

// checkNames finds what the configuration names and the app lacks. Loading cannot, since it dials nothing.
func (c *checker) checkNames(context.Context) {
	before := c.findings()
	for _, class := range slices.Sorted(maps.Keys(c.policy.Classes)) {
		c.checkClassPolicy(class, c.policy.Classes[class])
	}
	for _, class := range slices.Sorted(maps.Keys(c.policy.ProtectedFields)) {
		c.checkProtectedFields(class, c.policy.ProtectedFields[class])
	}
	for _, rule := range c.endpoint.Rules {
		c.checkAgentNames(rule)
	}
	for _, function := range c.callables() {
		c.checkFunctionNames(function)
	}
	if c.findings() == before {
		c.ok("Every class and field that the configuration names exists.")
	}
}

func (c *checker) checkProtectedFields(class string, protected map[string][]string) {
	view := c.class("protected_fields", class)
	if view == nil {
		return
	}
	for _, who := range slices.Sorted(maps.Keys(protected)) {
		c.fields("protected_fields "+class+" "+who, view, protected[who]...)
		if field, perRow := strings.CutPrefix(who, "userField:"); perRow {
			c.fields("protected_fields "+class, view, field)
		}
	}
}

func (c *checker) checkClassPolicy(class string, policy security.ClassPolicy) {
	if policy.Hidden == security.HideAlways && c.yetToCome(class) {
		return
	}
	in := "class " + class
	view := c.class(in, class)
	if view == nil {
		return
	}
	if _, twice := c.policy.Classes[view.Class()]; twice && view.Class() != class {
		c.fault("Merge the two blocks.", "%s and class %s are the same class, so it is hidden.", in, view.Class())
	}
	c.fields(in+": fields", view, policy.Fields...)
	c.fields(in+": field", view, slices.Sorted(maps.Keys(policy.FieldDocs))...)
	c.fields(in+": large_fields", view, policy.LargeFields...)
	c.fields(in+": file_fields", view, policy.FileFields...)
	c.fields(in+": link", view, policy.LinkFields()...)
	c.fields(in+": join_fields", view, policy.JoinFields...)
	c.fields(in+": writable_fields", view, policy.WritableFields...)
	for _, embed := range policy.Embeds {
		c.fields(in+": embed", view, embed.Fields...)
	}
	if policy.Searchable != nil {
		c.fields(in+": filter_fields", view, policy.Searchable.FilterFields...)
	}
	if policy.TextSearch != nil {
		c.fields(in+": text_search", view, policy.TextSearch.Fields...)
	}
	if policy.TenantScope != "" {
		c.checkTenantScope(in, view, policy.TenantScope)
	}
	if policy.CanonicalFilter != nil {
		c.filter(in+": canonical_filter", view, policy.CanonicalFilter)
	}
}

func (c *checker) checkTenantScope(in string, view *security.View, column string) {
	c.fields(in+": tenant_scope", view, column)
	if !hasField(view, column) {
		return
	}
	field, _ := view.Column(column)
	if field.Type != security.TypeString && field.Type != security.TypePointer {
		c.fault("Name a String or Pointer column.",
			"%s: tenant_scope: %s cannot hold a tenant, so the class is closed.", in, column)
	}
}

// yetToCome reports whether a class is one that Parse Server creates on first use. Closing it ahead
// of that is no mistake. Only the name with its underscore counts: a missing Product is more likely
// a misspelling of a class of the app's, which would then be left open.
func (c *checker) yetToCome(class string) bool {
	return names.IsSystemClass(class) && c.schema.Class(class) == nil
}

func (c *checker) checkAgentNames(rule *admit.Rule) {
	in := "agent " + rule.Name
	for _, class := range rule.Classes.Only {
		c.class(in+": classes", class)
	}
	for _, class := range rule.Classes.Except {
		if !c.yetToCome(class) {
			c.class(in+": except_classes", class)
		}
	}
	for _, class := range slices.Sorted(maps.Keys(rule.Filters)) {
		if class == "*" {
			c.filterOnEveryClass(in+": filter *", rule)
			continue
		}
		if view := c.class(in+": filter", class); view != nil {
			c.filter(in+": filter "+class, view, rule.Filters[class])
		}
	}
}

func (c *checker) classNames() []string { return each(c.whole.Listed(), (*security.View).Class) }

// class returns the whole class, or reports it and returns nil.
func (c *checker) class(option, name string) *security.View {
	view, err := c.whole.View(name, security.Find)
	if err != nil && c.schema.Class(name) == nil {
		c.fault(nameFix, "%s: the app has no class %s.%s", option, name, names.DidYouMean(name, c.classNames()))
	}
	return view
}

// fields reports those that a class lacks.
func (c *checker) fields(option string, view *security.View, written ...string) {
	for _, name := range written {
		if !hasField(view, name) {
			suggestion := names.DidYouMean(name, columnNames(view))
			c.fault(nameFix, "%s: %s has no field %s.%s", option, view.Class(), name, suggestion)
		}
	}
}

func hasFields(view *security.View, written []string) bool {
	for _, name := range written {
		if !hasField(view, name) {
			return false
		}
	}
	return true
}

func hasField(view *security.View, name string) bool {
	_, literal := view.Schema().Field(name)
	_, camel := view.Schema().Field(names.Camel(name))
	return literal || camel
}

// anyUserID fills in a filter that names the user.
const anyUserID = "someone"

// filter reports a where that would close a class.
func (c *checker) filter(option string, view *security.View, where json.RawMessage) {
	fields := filteredFields(gjson.ParseBytes(where))
	c.fields(option, view, fields...)
	if !hasFields(view, fields) {
		return
	}
	class := view.Class()
	principal := security.Principal{Master: true, UserID: anyUserID, Filters: map[string]json.RawMessage{class: where}}
	if _, err := unhiding(class).For(c.schema, principal).View(class, security.Find); err != nil {
		c.fault("Correct the filter, or take the class out of the agent's classes.",
			"%s closes %s.", option, explain(err))
	}
}

// filterOnEveryClass also finds a field that no class has, which would otherwise narrow nothing in silence.
func (c *checker) filterOnEveryClass(option string, rule *admit.Rule) {
	where := rule.Filters["*"]
	before := c.faults
	for _, name := range filteredFields(gjson.ParseBytes(where)) {
		c.fieldOfAnyClass(option, name)
	}
	if c.faults > before {
		return
	}
	principal := security.Principal{Master: true, UserID: anyUserID, Classes: rule.Classes, Tenancy: everyTenant}
	unfiltered := c.policy.For(c.schema, principal).WithoutCanonicalFilters()
	principal.Filters = map[string]json.RawMessage{"*": where}
	filtered := c.policy.For(c.schema, principal).WithoutCanonicalFilters()
	for _, view := range unfiltered.Listed() {
		if _, err := filtered.View(view.Class(), security.Find); err != nil {
			c.warn("If that is meant, take the class out of the agent's classes.",
				"%s closes %s.", option, explain(err))
		}
	}
}

// fieldOfAnyClass reports a field that no class has.
func (c *checker) fieldOfAnyClass(option, name string) {
	var known []string
	for _, view := range c.whole.Listed() {
		if hasField(view, name) {
			return
		}
		known = append(known, columnNames(view)...)
	}
	slices.Sort(known)
	suggestion := names.DidYouMean(name, slices.Compact(known))
	c.fault(nameFix, "%s: no class has a field %s.%s", option, name, suggestion)
}

// filteredFields returns the columns that a where names, sorted, and each once.
func filteredFields(where gjson.Result) []string {
	var fields []string
	for key, value := range where.ForEach {
		if !strings.HasPrefix(key.Str, "$") {
			column, _, _ := strings.Cut(key.Str, ".")
			fields = append(fields, column)
			continue
		}
		for _, branch := range value.Array() {
			fields = append(fields, filteredFields(branch)...)
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}
