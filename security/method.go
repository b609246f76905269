package security

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// Method is a Cloud Code function that the operator has declared, on a class or among a Policy's
// Functions. No other function can be called.
type Method struct {
	// Name is what callers know it by. Required.
	Name string `json:"name"`

	// Calls is its name in Parse.Cloud.define. Default: its own name.
	Calls string `json:"calls,omitempty"`

	// Function means the same as calls, in a class's method.
	Function string `json:"function,omitempty"`

	// Permission is the tier that it takes. Required, and taken on trust.
	Permission string `json:"permission"`

	// Title is what a person is shown in place of the name.
	Title string `json:"title,omitempty"`

	// Description tells the model, and the person who approves, what it does.
	Description string `json:"description,omitempty"`

	// Instance makes a class's method take object_id, a row that the caller can read. The function gets
	// objectId and className.
	Instance bool `json:"instance,omitempty"`

	// SupportsDryRun promises that the function changes nothing when its dry_run is true. Such
	// calls need no approval.
	SupportsDryRun bool `json:"supports_dry_run,omitempty"`

	// Params are the only arguments that it takes. A class's method that has none takes any.
	Params []Param `json:"params,omitempty"`

	// Binds are arguments that the caller neither sees nor sets.
	//
	// A whole string in one may be {parse_mcp.user_id}, {param.<name>}, or {param.<name>.<field>} of a
	// row that the caller can read.
	Binds map[string]json.RawMessage `json:"binds,omitempty"`

	// Headers are sent with this call, and with no other request.
	//
	// A value may hold {parse_mcp.session_token}, or be {parse_mcp.user_id}.
	Headers map[string]string `json:"headers,omitempty"`

	// Secrets are texts in Binds and Headers that are withheld from every part of a result, rows included.
	Secrets []string `json:"-"`

	// Returns says where the result holds rows, to which their class's policy then applies.
	Returns []Returned `json:"returns,omitempty"`

	// ResultFields are the only dotted paths that the result keeps. A path leads through lists.
	ResultFields []string `json:"result_fields,omitempty"`

	// ErrorKey is the key by which a result says that the function has failed, and why.
	ErrorKey string `json:"error_key,omitempty"`

	// class is set on the Methods that an Access returns.
	class string
}

// Kind returns "instance" or "class".
func (m Method) Kind() string {
	if m.Instance {
		return "instance"
	}
	return "class"
}

// Param is an argument of a [Method] or a [NamedQuery].
type Param struct {
	// Name is what callers know it by.
	Name string `json:"name"`

	// Type is string, number, integer, boolean, date, object, array, pointer:<class> or id:<class>.
	// The last two name a row that the caller can read, which is sent as a pointer or as its bare id.
	Type string `json:"type"`

	// Description tells the model what to give.
	Description string `json:"description,omitempty"`

	// Required refuses a call that leaves it out.
	Required bool `json:"required,omitempty"`

	// Default is read as a caller's value would be, at each call, so a date may be relative.
	Default any `json:"default,omitempty"`

	// Values are the only ones that a string, a number or an array's members may have.
	//
	// It is a pointer so that Params can be compared.
	Values *[]string `json:"values,omitempty"`

	// SendAs is the key under which the function gets it. Default: its name.
	SendAs string `json:"send_as,omitempty"`
}

// methodOperations gives the class-level permission that each tier of method takes.
var methodOperations = map[string]Operation{"readonly": Find, "write": Update, "admin": Delete}

var paramTypes = map[string]FieldType{
	"string": TypeString, "number": TypeNumber, "integer": TypeNumber, "boolean": TypeBoolean,
	"date": TypeDate, "object": TypeObject, "array": TypeArray,
}

// unavailableType stands in for a pointer to a class that is concealed from the principal.
const unavailableType = "unavailable"

// field returns the column that would hold the argument, with no Type if Param's is unknown.
func (p Param) field() Field {
	if class := p.Class(); class != "" {
		return Field{Name: p.Name, Type: TypePointer, TargetClass: class}
	}
	return Field{Name: p.Name, Type: paramTypes[p.Type]}
}

func (m Method) validate() error {
	switch {
	case !names.IsField(m.Name):
		return errors.New("a name starts with a letter and holds letters, digits and underscores")
	case !names.IsCloudFunction(m.CloudName()):
		return fmt.Errorf("function %s: a name holds letters, digits and any of _ . : -",
			names.Quote(m.CloudName()))
	case methodOperations[m.Permission] == "":
		return errors.New("permission is required, and is readonly, write or admin")
	}
	for i, param := range m.Params {
		switch {
		case !names.IsField(param.Name) || checkWrittenKey(param.Name) != nil || isDryRunKey(param.Name):
			return fmt.Errorf("param %s: that name is reserved, or is not a word that starts with a letter",
				names.Quote(param.Name))
		case slices.ContainsFunc(m.Params[:i], func(earlier Param) bool { return earlier.Name == param.Name }):
			return fmt.Errorf("param %s is declared twice", param.Name)
		case param.field().Type == "":
			known := strings.Join(slices.Sorted(maps.Keys(paramTypes)), ", ")
			return fmt.Errorf("param %s: the type %s is not one of %s, id:<class> or pointer:<class>",
				param.Name, names.Quote(param.Type), known)
		}
	}
	return nil
}

func (c ClassPolicy) validateMethods() error {
	for i, method := range c.Methods {
		if slices.ContainsFunc(c.Methods[:i], func(earlier Method) bool { return earlier.Name == method.Name }) {
			return fmt.Errorf("method %s is declared twice", method.Name)
		}
		if err := method.validate(); err != nil {
			return fmt.Errorf("method %s: %w", method.Name, err)
		}
	}
	return nil
}

// ValidateMethodNames reports an entry of a method filter, name or Class.name, that matches no
// declared method. A misspelt exception would leave its method open.
func (p *Policy) ValidateMethodNames(entries []string) error {
	var declared []string
	for class, policy := range p.Classes {
		for _, method := range policy.Methods {
			declared = append(declared, method.Name, class+"."+method.Name)
		}
	}
	slices.Sort(declared)
	declared = slices.Compact(declared)
	for _, entry := range entries {
		if !slices.Contains(declared, entry) {
			return fmt.Errorf("no class declares a method %s.%s", names.Quote(entry), names.DidYouMean(entry, declared))
		}
	}
	return nil
}

// Methods returns the methods declared on a class, whether or not the principal may call them.
func (a *Access) Methods(class string) ([]Method, error) {
	found, err := a.findClass(class)
	if err != nil {
		// View words the same refusal, with suggestions.
		_, err = a.View(class, Find)
		return nil, err
	}
	var methods []Method
	for _, method := range a.policyOf(found.Name).Methods {
		method.class = found.Name
		method.Function = method.CloudName()
		// Nobody could give such an argument, and its type would name the class.
		method.Params = slices.Clone(method.Params)
		for i, param := range method.Params {
			if target := param.field().TargetClass; target != "" && a.Conceals(target) {
				method.Params[i].Type = unavailableType
			}
		}
		methods = append(methods, method)
	}
	return methods, nil
}

// MethodView returns the View under which one of [Access.Methods] is called, or a refusal.
func (a *Access) MethodView(m Method) (*View, error) {
	spellings := []string{m.Name}
	for _, class := range a.spellings(m.class) {
		spellings = append(spellings, class+"."+m.Name)
	}
	if !a.principal.Methods.Allows(spellings...) {
		return nil, Errorf(ToolFiltered, "%s.%s is not among the methods that you may use.", m.class, m.Name)
	}
	return a.View(m.class, methodOperations[m.Permission])
}
