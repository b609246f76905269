package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

const defaultToolTimeout = 30 * time.Second

// Tool is one declaration, from which its listing, its argument checks and its docs follow.
type Tool struct {
	Name string
	// Title is what hosts show a person. Default: the Name as words, such as "Query class".
	Title string
	// Description is sent to the model with every list of tools, so each word costs tokens.
	Description string
	Category    string
	Tier        Tier
	Effect      Effect
	// OpenWorld marks a tool that may reach beyond the app's own data, as by sending mail. One whose
	// Effect is [Unknown] is listed as if it did.
	OpenWorld bool
	// OnlyInvokes marks a tool that does nothing but [Call.Invoke]. It is listed as one that reads
	// to a caller who can run no method that changes data.
	OnlyInvokes bool
	// Tabular lets show_chart run a tool that reads. Its result lists objects under "results", with
	// "truncated": true if there are more.
	Tabular bool
	// DrawsChart marks the built-in show_chart, as against a plugin's tool of that name.
	DrawsChart bool
	// Timeout bounds the context that Run gets. Default: 30 seconds.
	Timeout time.Duration
	// Switches must all be open for the tool to be listed or run.
	Switches []Switch
	Needs    Needs
	Args     []Arg
	// OutputSchema, if set, is the JSON Schema of the result. Hosts refuse a result that breaks it,
	// so it must allow further members, and the tool must keep within [Call.ResultBudget].
	OutputSchema json.RawMessage
	Run          Handler
}

// DisplayTitle returns the Title, or else one that is made from the Name.
func (t *Tool) DisplayTitle() string {
	if t.Title != "" || t.Name == "" {
		return t.Title
	}
	words := strings.ReplaceAll(t.Name, "_", " ")
	return strings.ToUpper(words[:1]) + words[1:]
}

// Effect is what running a tool does to the app's data.
type Effect int

// The effects.
const (
	// Reads changes nothing.
	Reads Effect = iota
	// Creates adds data, and again when repeated.
	Creates
	// Overwrites changes or deletes data; repeating it does no more.
	Overwrites
	// Unknown may do anything.
	Unknown
)

// Needs is what a tool takes beyond its tier. Without it the tool is neither listed nor run.
type Needs uint

// The needs, which can be combined.
const (
	// NeedsSchema is a deployment that can read the app's schema.
	NeedsSchema Needs = 1 << iota
	// NeedsMaster is a caller with [MasterScope].
	NeedsMaster
	// NeedsMongo is a deployment that can read the app's database.
	NeedsMongo
	// NeedsCredential is a caller who can ask Parse Server, as one who acts as a user or a role cannot.
	NeedsCredential
	// NeedsSearch is a deployment with a searchable class.
	NeedsSearch
	// NeedsTextSearch is a deployment with a class that has text_search.
	NeedsTextSearch
	// NeedsJournal is a deployment with an UndoWindow.
	NeedsJournal
	// NeedsFiles is a deployment with Files.
	NeedsFiles
)

// Handler does a tool's work, and returns what marshals to a JSON object, or else a [*Change]. The
// message of a [*security.Error] goes to the caller; any other error goes only to the log.
type Handler func(ctx context.Context, call *Call) (any, error)

// Handle returns a Handler that decodes the checked arguments into the struct A, by JSON tags.
func Handle[A, R any](run func(ctx context.Context, call *Call, args A) (R, error)) Handler {
	return func(ctx context.Context, call *Call) (any, error) {
		var args A
		if err := json.Unmarshal(call.arguments, &args); err != nil {
			return nil, fmt.Errorf("the arguments of %s do not fit its declaration: %w", call.tool.Name, err)
		}
		return run(ctx, call, args)
	}
}

// Arg declares an argument.
type Arg struct {
	Name        string
	Type        ArgType
	Description string
	Required    bool
	// Enum, unless empty, lists the values of a [String].
	Enum []string
	// Aliases are other names that are accepted but not listed.
	Aliases []string
	// Loose hands the tool a value of another JSON type as it came, in place of refusing it.
	Loose bool

	// isParam marks one that the operator has named, whose name says nothing of what it holds.
	isParam bool
}

// ArgType is the JSON type of an argument.
type ArgType int

// The argument types.
const (
	String ArgType = iota
	Integer
	Number
	Boolean
	Object
	// Names is a list of strings, which may also be sent as one with commas.
	Names
	// Objects is a list of objects.
	Objects
	// Entries is listed as [Names], and lets objects through as well.
	Entries
	// SortKeys is a string like "-a,b", which may also be sent as {"a": -1, "b": 1} or as a list.
	SortKeys
	// Paths is [Names] for fields, which may also be sent as {"a": 1}. It gives {"a": 0} as "-a".
	Paths
)

func (t *Tool) validate() error {
	if !names.IsField(t.Name) {
		return errors.New("a name starts with a letter and holds letters, digits and underscores")
	}
	if t.Run == nil {
		return errors.New("it has no Run")
	}
	if t.OutputSchema != nil && !describesObject(t.OutputSchema) {
		return errors.New(`its OutputSchema must be JSON with "type": "object"`)
	}
	for _, arg := range t.Args {
		if _, known := argTypes[arg.Type]; !known || !names.IsField(arg.Name) {
			return fmt.Errorf("argument %q needs a plain name and one of the argument types", arg.Name)
		}
	}
	return errors.Join(option.CheckTier(string(t.Tier)), validateSwitches(t.Switches))
}

func describesObject(schema json.RawMessage) bool {
	return json.Valid(schema) && gjson.GetBytes(schema, "type").Str == "object"
}

type inputSchema struct {
	Type       string          `json:"type"`
	Properties json.RawMessage `json:"properties"`
	Required   []string        `json:"required,omitempty"`
}

// property uses only what the strictest model hosts accept of JSON Schema.
type property struct {
	Type        string    `json:"type,omitempty"`
	Description string    `json:"description,omitempty"`
	Enum        []string  `json:"enum,omitempty"`
	Items       *property `json:"items,omitempty"`
}

// asText declares an object, or a list that may hold some, as a string. Any other property stays as it is.
func (p property) asText() property {
	var form string
	switch {
	case p.Type == "object":
		form = "A JSON object, as text. "
	case p.Items != nil && p.Items.Type == "object":
		form = "A JSON list of objects, as text. "
	case p.Items != nil && p.Items.Type == "":
		form = "A JSON list, as text. "
	default:
		return p
	}
	return property{Type: "string", Description: strings.TrimRight(form+p.Description, " ")}
}

// InputSchema returns the JSON Schema of the tool's arguments, in their declared order.
func (t *Tool) InputSchema() json.RawMessage { return t.inputSchema(false) }

func (t *Tool) inputSchema(objectsAsText bool) json.RawMessage {
	var properties compactjson.Object
	var required []string
	for _, arg := range t.Args {
		spec := argTypes[arg.Type].schema
		spec.Description = arg.Description
		spec.Enum = arg.Enum
		if objectsAsText {
			spec = spec.asText()
		}
		// Strings and lists of them always encode.
		encoded, _ := compactjson.Marshal(spec)
		properties.Add(arg.Name, string(encoded))
		if arg.Required {
			required = append(required, arg.Name)
		}
	}
	schema, _ := compactjson.Marshal(inputSchema{Type: "object", Properties: properties.Finish(), Required: required})
	return schema
}
