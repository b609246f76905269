package security

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Policy is the operator's rules for one Parse app. They only ever narrow what Parse Server
// allows. A Policy must not change once it is in use.
type Policy struct {
	// Classes holds each class's metadata and policy, for every agent.
	//
	// A class with no entry is exposed as far as Parse Server exposes it, unless it is one of Parse's own.
	Classes map[string]ClassPolicy `json:"classes,omitempty"`

	// Functions makes Cloud Code functions into tools.
	Functions []Method `json:"functions,omitempty"`

	// Queries makes named queries into tools.
	//
	// A Go program adds these and Functions to its tools with tools.Declared.
	Queries []NamedQuery `json:"queries,omitempty"`

	// ProtectedFields mirrors Parse Server's protectedFields option, by class and by whom they are kept
	// from: *, authenticated, role:<name>, userField:<field> or a user id. The email of _User is always
	// protected from *.
	ProtectedFields map[string]map[string][]string `json:"protected_fields,omitempty"`

	// ProtectOwnUser mirrors Parse Server's protectedFieldsOwnerExempt set to false.
	ProtectOwnUser bool `json:"protect_own_user,omitempty"`

	// Reads is the route of each class that names none. Default: auto.
	Reads Route `json:"reads,omitempty"`
}

// Hiding says from whom a class is hidden.
type Hiding string

// The zero Hiding hides _Session, _Product, _Audience, _JobStatus and _JobSchedule only.
const (
	HideAlways       Hiding = "always"
	HideExceptMaster Hiding = "except_master"
	HideNever        Hiding = "never"
)

// ClassPolicy is the metadata and policy of one class. Field names match a column literally
// or, failing that, from snake_case.
type ClassPolicy struct {
	// Description tells the model what a row is.
	Description string `json:"description,omitempty"`

	// Usage tells the model how to query the class.
	Usage string `json:"usage,omitempty"`

	// Link is where a person opens a row, such as https://app.example.com/tickets/{objectId}. Each
	// {field} stands for that column's value.
	Link string `json:"link,omitempty"`

	// FieldDocs tells the model what fields mean.
	FieldDocs map[string]FieldDoc `json:"field_docs,omitempty"`

	// Hidden makes the class unreachable and blanks pointers to it, or exposes one that is hidden by
	// default. Its JSON is always, except_master or never.
	Hidden Hiding `json:"hidden,omitempty"`

	// Visible lists the class. Once any class has it, the others are left out of lists, and can still be
	// read by name.
	Visible bool `json:"visible,omitempty"`

	// Fields is the allowlist: no other field can be read, filtered on or sorted by, except objectId,
	// createdAt and updatedAt. Default: every field.
	Fields []string `json:"fields,omitempty"`

	// LargeFields are flagged in the schema and left out of included rows.
	LargeFields []string `json:"large_fields,omitempty"`

	// FileFields are String columns that hold the URL of a file, for read_file.
	FileFields []string `json:"file_fields,omitempty"`

	// JoinFields is what a row keeps when another row includes it.
	JoinFields []string `json:"join_fields,omitempty"`

	// CanonicalFilter is a where that applies unless a call turns it off, so it is no barrier.
	CanonicalFilter json.RawMessage `json:"canonical_filter,omitempty"`

	// TenantScope names the String or Pointer column that must hold one of the caller's tenants.
	TenantScope string `json:"tenant_scope,omitempty"`

	// Embeds says where the vectors of a column come from. It needs mongo_uri.
	Embeds []Embed `json:"embeds,omitempty"`

	// Searchable opens the class to semantic search. It needs an embed.
	Searchable *Searchable `json:"searchable,omitempty"`

	// TextSearch opens the class to keyword search. It needs mongo_uri.
	TextSearch *TextSearch `json:"text_search,omitempty"`

	// WritableFields are the only fields that raw writes can set. Default: those that the caller
	// can read, and for Parse's own classes, none.
	WritableFields []string `json:"writable_fields,omitempty"`

	// CreateACL is the ACL of a new row. In an ACL, the key "currentUser" stands for the creator.
	// Default: owner for a user, else class_default.
	CreateACL json.RawMessage `json:"create_acl,omitempty"`

	// Methods are the Cloud Code functions that call_method can run.
	Methods []Method `json:"methods,omitempty"`

	// AllowCollscan exempts the class from refuse_collscan, as suits a small one.
	AllowCollscan bool `json:"allow_collscan,omitempty"`

	// Reads is the class's route. Default: the handler's.
	Reads Route `json:"reads,omitempty"`
}

// FieldDoc tells a model what a field means.
type FieldDoc struct {
	// Description says what the field means.
	Description string `json:"description,omitempty"`

	// Values are those that the field takes, each with its meaning.
	Values []AllowedValue `json:"values,omitempty"`
}

// AllowedValue is one of the values that a field takes.
type AllowedValue struct {
	Value       string `json:"value"`
	Description string `json:"description"`
}

// Validate reports the first mistake that shows without the app's schema.
func (p *Policy) Validate() error {
	for _, class := range slices.Sorted(maps.Keys(p.Classes)) {
		if err := errors.Join(p.Classes[class].Validate(class), p.ValidateSearch(class)); err != nil {
			return fmt.Errorf("class %s: %w", class, err)
		}
	}
	for _, class := range slices.Sorted(maps.Keys(p.ProtectedFields)) {
		if !names.IsClass(class) {
			return fmt.Errorf("protected_fields: %q is not a class name", class)
		}
		for _, fields := range p.ProtectedFields[class] {
			if err := checkFieldNames("protected_fields", fields); err != nil {
				return err
			}
		}
	}
	return p.Reads.validate()
}

// Validate reports the first mistake in the policy of the named class.
func (c ClassPolicy) Validate(class string) error {
	if !names.IsClass(class) {
		return fmt.Errorf("%q is not a class name: use letters, digits and underscores", class)
	}
	if !slices.Contains([]Hiding{"", HideAlways, HideExceptMaster, HideNever}, c.Hidden) {
		return fmt.Errorf("hidden is %q: use always, except_master or never", c.Hidden)
	}
	if isInternalClass(class) && c.Hidden != HideAlways {
		return fmt.Errorf("%s is internal to Parse Server and can never be exposed", class)
	}
	if c.Visible && c.Hidden == HideAlways {
		return errors.New("hidden and visible contradict each other: keep one")
	}
	if c.CanonicalFilter != nil {
		if err := ValidateFilter(c.CanonicalFilter); err != nil {
			return fmt.Errorf("canonical_filter: %w", err)
		}
	}
	return errors.Join(
		c.Reads.validate(),
		c.validateFields(),
		c.validateLink(),
		c.validateEmbeds(),
		c.Searchable.validate(),
		c.TextSearch.validate(),
		c.validateWrites(),
		c.validateMethods(),
	)
}

func (c ClassPolicy) validateFields() error {
	err := errors.Join(
		checkFieldNames("fields", c.Fields),
		checkFieldNames("large_fields", c.LargeFields),
		checkFieldNames("file_fields", c.FileFields),
		checkFieldNames("join_fields", c.JoinFields),
		checkFieldNames("field", slices.Sorted(maps.Keys(c.FieldDocs))),
	)
	if c.TenantScope != "" {
		err = errors.Join(err, checkFieldNames("tenant_scope", []string{c.TenantScope}))
	}
	for _, field := range c.JoinFields {
		if !c.passesAllowlist(field) {
			return fmt.Errorf("join_fields names %q, which is not in fields: add it there or drop it", field)
		}
	}
	return err
}

// passesAllowlist reports whether Fields lets a field through, however either spells it.
func (c ClassPolicy) passesAllowlist(field string) bool {
	name := names.Camel(field)
	if len(c.Fields) == 0 || isDefaultField(name) {
		return true
	}
	return slices.ContainsFunc(c.Fields, func(entry string) bool { return names.Camel(entry) == name })
}

func checkFieldNames(option string, fields []string) error {
	for _, field := range fields {
		if names.IsInternal(field) {
			return fmt.Errorf("%s names %q, which holds credentials and is never exposed", option, field)
		}
		if !names.IsField(field) {
			return fmt.Errorf("%s: %q is not a field name: start with a letter, and separate names with spaces", option,
				field)
		}
	}
	return nil
}
