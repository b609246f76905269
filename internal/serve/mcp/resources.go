package mcp

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	uriScheme        = "parse://"
	templateVariable = "className"
	cursorPrefix     = "v1."
	classesPerPage   = 200
)

// A resourceKind is a tool call on a class, under a URI.
type resourceKind struct {
	name, tool, description string
	// operation is what the tool does to rows. A kind with none cannot be subscribed to.
	operation security.Operation
}

// The first kind is also what a URI with no kind means.
var resourceKinds = []resourceKind{
	{"schema", "get_schema", "Fields and types of ", ""},
	{"count", "count_objects", "Number of rows in ", security.Count},
	{"samples", "get_sample_objects", "Up to five rows of ", security.Find},
}

func (k resourceKind) uri(class string) string { return uriScheme + class + "/" + k.name }
func (k resourceKind) template() string        { return k.uri("{" + templateVariable + "}") }

// resourceKinds returns the kinds whose tool the caller can use.
func (x *exchange) resourceKinds() []resourceKind {
	return slices.DeleteFunc(slices.Clone(resourceKinds), func(k resourceKind) bool { return !x.agent.CanUse(k.tool) })
}

func parseURI(uri string) (class string, kind resourceKind, err error) {
	path, hasScheme := strings.CutPrefix(uri, uriScheme)
	class, name, hasKind := strings.Cut(path, "/")
	i := slices.IndexFunc(resourceKinds, func(k resourceKind) bool { return !hasKind || k.name == name })
	if !hasScheme || !names.IsClass(class) || i < 0 {
		return "", kind, invalidParams("%s is not a resource. Use parse://<Class>/schema, /count or /samples.",
			names.Quote(uri))
	}
	return class, resourceKinds[i], nil
}

// A resource describes either a resource or a template for some.
type resource struct {
	URI         string `json:"uri,omitempty"`
	URITemplate string `json:"uriTemplate,omitempty"`
	Name        string `json:"name"`
	Description string `json:"description"`
	MIMEType    string `json:"mimeType"`
}

type resourcePage struct {
	Resources  []resource `json:"resources"`
	NextCursor string     `json:"nextCursor,omitempty"`
}

func (x *exchange) listResources(ctx context.Context, m *message) (result, error) {
	cursor, err := stringParam(m.params, "cursor")
	if err != nil {
		return result{}, err
	}
	var classes []string
	kinds := x.resourceKinds()
	if len(kinds) > 0 {
		classes, err = x.agent.Classes(ctx)
		if err != nil {
			return result{}, err
		}
	}
	// A cursor names the class that its page starts with, so a class added meanwhile shifts nothing.
	if cursor != "" {
		start := slices.IndexFunc(classes, func(class string) bool { return cursor == cursorPrefix+class })
		if start < 0 {
			return result{}, unknownCursor()
		}
		classes = classes[start:]
	}
	page := resourcePage{Resources: []resource{}}
	if len(classes) > classesPerPage {
		page.NextCursor = cursorPrefix + classes[classesPerPage]
		classes = classes[:classesPerPage]
	}
	for _, class := range classes {
		for _, k := range kinds {
			page.Resources = append(page.Resources, resource{
				URI:         k.uri(class),
				Name:        class + " " + k.name,
				Description: k.description + class,
				MIMEType:    typeJSON,
			})
		}
	}
	return result{fields: page}, nil
}

func (x *exchange) listTemplates(_ context.Context, m *message) (result, error) {
	if err := refuseCursor(m.params); err != nil {
		return result{}, err
	}
	templates := []resource{}
	for _, k := range x.resourceKinds() {
		templates = append(templates, resource{
			URITemplate: k.template(),
			Name:        "Class " + k.name,
			Description: k.description + "a class",
			MIMEType:    typeJSON,
		})
	}
	return result{fields: struct {
		Templates []resource `json:"resourceTemplates"`
	}{templates}}, nil
}

type resourceContent struct {
	URI      string `json:"uri"`
	MIMEType string `json:"mimeType"`
	Text     string `json:"text"`
}

func (x *exchange) readResource(ctx context.Context, m *message) (result, error) {
	uri, err := stringParam(m.params, "uri")
	if err != nil {
		return result{}, err
	}
	if x.isAppURI(uri) {
		return readApp(uri), nil
	}
	class, kind, err := parseURI(uri)
	if err != nil {
		return result{}, err
	}
	arguments, err := json.Marshal(struct {
		Class string `json:"class_name"`
	}{class})
	if err != nil {
		return result{}, err
	}
	output, err := x.execute(ctx, m, kind.tool, arguments)
	if err != nil {
		return result{}, err
	}
	return result{fields: struct {
		Contents []resourceContent `json:"contents"`
	}{[]resourceContent{{URI: uri, MIMEType: typeJSON, Text: string(output.compact)}}}}, nil
}
