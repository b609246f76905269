package inspect

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const nameFix = "Correct the name, or remove it."

// checkNames finds what the configuration names and the app lacks. Loading cannot, since it dials nothing.
func (c *checker) checkNames(context.Context) {
	before := c.findings()
	for _, class := range slices.Sorted(maps.Keys(c.Policy.Classes)) {
		c.checkClassPolicy(class, c.Policy.Classes[class])
	}
	for _, class := range slices.Sorted(maps.Keys(c.Policy.ProtectedFields)) {
		view := c.class("protected_fields", class)
		for _, who := range slices.Sorted(maps.Keys(c.Policy.ProtectedFields[class])) {
			c.fields("protected_fields "+class+" "+who, view, c.Policy.ProtectedFields[class][who]...)
			if field, perRow := strings.CutPrefix(who, "userField:"); perRow {
				c.fields("protected_fields "+class, view, field)
			}
		}
	}
	for i := range c.Agents {
		c.checkAgentNames(&c.Agents[i])
	}
	if c.findings() == before {
		c.ok("Every class and field that the configuration names exists.")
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
	if _, twice := c.Policy.Classes[view.Class()]; twice && view.Class() != class {
		c.fault("Merge the two blocks.", "%s and class %s are the same class, so it is hidden.", in, view.Class())
	}
	c.fields(in+": fields", view, policy.Fields...)
	c.fields(in+": field", view, slices.Sorted(maps.Keys(policy.FieldDocs))...)
	c.fields(in+": large_fields", view, policy.LargeFields...)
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
	for _, method := range policy.Methods {
		for _, param := range method.Params {
			if target, isPointer := strings.CutPrefix(param.Type, "pointer:"); isPointer {
				c.class(in+": method "+method.Name, target)
			}
		}
	}
	if policy.TenantScope != "" && c.fields(in+": tenant_scope", view, policy.TenantScope) {
		if field, _ := view.Column(policy.TenantScope); field.Type != security.TypeString && field.Type != security.TypePointer {
			c.fault("Name a String or Pointer column.", "%s: tenant_scope: %s cannot hold a tenant, so the class is closed.", in, policy.TenantScope)
		}
	}
	if policy.CanonicalFilter != nil {
		c.filter(in+": canonical_filter", view, policy.CanonicalFilter)
	}
}

// yetToCome reports whether a class is one that Parse Server creates on first use. Closing it ahead
// of that is no mistake.
func (c *checker) yetToCome(class string) bool {
	return c.schema.Class(class) == nil && (class == "_Installation" || slices.Contains(hiddenByDefault, class))
}

func (c *checker) checkAgentNames(a *Agent) {
	in := "agent " + a.Name
	for _, class := range a.Classes.Only {
		c.class(in+": classes", class)
	}
	for _, class := range a.Classes.Except {
		if !c.yetToCome(class) {
			c.class(in+": except_classes", class)
		}
	}
	for _, class := range slices.Sorted(maps.Keys(a.Filters)) {
		if class == "*" {
			c.filterOnEveryClass(in+": filter *", a)
		} else if view := c.class(in+": filter", class); view != nil {
			c.filter(in+": filter "+class, view, a.Filters[class])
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

// fields reports those that a class lacks, and returns false if there are any.
func (c *checker) fields(option string, view *security.View, written ...string) bool {
	before := c.faults
	for _, name := range written {
		if view != nil && !hasField(view, name) {
			known := each(view.Columns(), func(field security.Field) string { return field.Name })
			c.fault(nameFix, "%s: %s has no field %s.%s", option, view.Class(), name, names.DidYouMean(name, known))
		}
	}
	return c.faults == before
}

func hasFields(view *security.View, written []string) bool {
	return !slices.ContainsFunc(written, func(name string) bool { return !hasField(view, name) })
}

func hasField(view *security.View, name string) bool {
	_, literal := view.Schema().Field(name)
	_, camel := view.Schema().Field(names.Camel(name))
	return literal || camel
}

// filter reports a where that would close a class.
func (c *checker) filter(option string, view *security.View, where json.RawMessage) {
	if !c.fields(option, view, filteredFields(gjson.ParseBytes(where))...) {
		return
	}
	unhidden := security.Policy{Classes: map[string]security.ClassPolicy{view.Class(): {Hidden: security.HideNever}}}
	principal := security.Principal{Master: true, Filters: map[string]json.RawMessage{view.Class(): where}}
	if _, err := unhidden.For(c.schema, principal).View(view.Class(), security.Find); err != nil {
		c.fault("Correct the filter, or take the class out of the agent's classes.", "%s closes %s.", option, cause(err))
	}
}

// filterOnEveryClass also finds a field that no class has, which would otherwise narrow nothing in silence.
func (c *checker) filterOnEveryClass(option string, a *Agent) {
	all, before := c.whole.Listed(), c.faults
	for _, name := range filteredFields(gjson.ParseBytes(a.Filters["*"])) {
		if !slices.ContainsFunc(all, func(view *security.View) bool { return hasField(view, name) }) {
			known := map[string]bool{}
			for _, view := range all {
				for _, field := range view.Columns() {
					known[field.Name] = true
				}
			}
			c.fault(nameFix, "%s: no class has a field %s.%s", option, name, names.DidYouMean(name, slices.Collect(maps.Keys(known))))
		}
	}
	if c.faults > before {
		return
	}
	own := c.Policy.For(c.schema, security.Principal{Master: true, Classes: a.Classes, Tenancy: everyTenant}).WithoutCanonicalFilters()
	filtered := c.Policy.For(c.schema, security.Principal{Master: true, Classes: a.Classes, Tenancy: everyTenant,
		Filters: map[string]json.RawMessage{"*": a.Filters["*"]}}).WithoutCanonicalFilters()
	for _, view := range own.Listed() {
		if _, err := filtered.View(view.Class(), security.Find); err != nil {
			c.warn("If that is meant, take the class out of the agent's classes.", "%s closes %s.", option, cause(err))
		}
	}
}

func filteredFields(where gjson.Result) (fields []string) {
	for key, value := range where.ForEach {
		if column, _, _ := strings.Cut(key.Str, "."); !strings.HasPrefix(column, "$") {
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
