package release

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// A surface is the names that clients, scripts and dashboards rely on.
type surface struct {
	Tools map[string]schema
	// Prompts holds each prompt's arguments as the properties of an object.
	Prompts map[string]schema
	// Flags is by command.
	Flags   map[string][]string
	Metrics []string
}

// A schema is the part of a JSON Schema that decides which arguments a model may send.
type schema struct {
	Type       any               `json:"type,omitempty"`
	Enum       []string          `json:"enum,omitempty"`
	Items      *schema           `json:"items,omitempty"`
	Properties map[string]schema `json:"properties,omitempty"`
	Required   []string          `json:"required,omitempty"`
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][\w-]*)  +[A-Z]`)
	flagLine    = regexp.MustCompile(`(?m)^ +((?:-\w, )?--[\w-]+)`)
	metricLine  = regexp.MustCompile(`(?m)^# TYPE (caddy_parse_mcp_\w+ \w+)`)
)

func (d *deployment) surface(t *testing.T) surface {
	t.Helper()
	s := surface{Tools: map[string]schema{}, Prompts: map[string]schema{}, Flags: map[string][]string{}}
	admin := d.caller(inStorage, adminToken)
	var listed struct {
		Tools []struct {
			Name        string
			InputSchema schema
		}
		Prompts []struct {
			Name      string
			Arguments []struct {
				Name     string
				Required bool
			}
		}
	}
	admin.RPC(t, "tools/list", nil).Decode(t, &listed)
	for _, tool := range listed.Tools {
		s.Tools[tool.Name] = tool.InputSchema
	}
	admin.RPC(t, "prompts/list", nil).Decode(t, &listed)
	for _, prompt := range listed.Prompts {
		arguments := schema{Properties: map[string]schema{}}
		for _, argument := range prompt.Arguments {
			arguments.Properties[argument.Name] = schema{}
			if argument.Required {
				arguments.Required = append(arguments.Required, argument.Name)
			}
		}
		s.Prompts[prompt.Name] = arguments
	}

	for _, command := range matches(t, commandLine, string(run(t, d.binary, nil, "parse-mcp", "--help"))) {
		s.Flags[command] = matches(t, flagLine, string(run(t, d.binary, nil, "parse-mcp", command, "--help")))
	}
	metrics := harness.Caller{URL: d.caddy.AdminURL + "/metrics"}.Send(t, http.MethodGet, "")
	s.Metrics = matches(t, metricLine, metrics.Body)
	return s
}

func matches(t *testing.T, pattern *regexp.Regexp, text string) []string {
	t.Helper()
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return found
}

func compareSurfaces(t *testing.T, current, released surface) {
	t.Run("tools", func(t *testing.T) {
		compareSchemas(t, "tools", schema{Properties: current.Tools}, schema{Properties: released.Tools})
	})
	t.Run("prompts", func(t *testing.T) {
		compareSchemas(t, "prompts", schema{Properties: current.Prompts}, schema{Properties: released.Prompts})
	})
	t.Run("flags", func(t *testing.T) {
		for command, flags := range released.Flags {
			wantAll(t, "the command "+command, current.Flags[command], flags)
		}
	})
	t.Run("metrics", func(t *testing.T) { wantAll(t, "/metrics", current.Metrics, released.Metrics) })
}

// compareSchemas fails unless the current schema takes all that the released one took.
func compareSchemas(t *testing.T, path string, current, released schema) {
	t.Helper()
	if current.Type != nil && fmt.Sprint(current.Type) != fmt.Sprint(released.Type) {
		t.Errorf("%s has the type %v, and had %v", path, current.Type, released.Type)
	}
	if current.Enum != nil {
		if released.Enum == nil {
			t.Errorf("%s takes only %q, and took any value", path, current.Enum)
		}
		wantAll(t, path, current.Enum, released.Enum)
	}
	for _, name := range current.Required {
		if !slices.Contains(released.Required, name) {
			t.Errorf("%s requires %s, and did not", path, name)
		}
	}
	if current.Items != nil && released.Items != nil {
		compareSchemas(t, path+"[]", *current.Items, *released.Items)
	}
	for _, name := range slices.Sorted(maps.Keys(released.Properties)) {
		property, kept := current.Properties[name]
		if !kept {
			t.Errorf("%s has lost %s", path, name)
			continue
		}
		compareSchemas(t, path+"."+name, property, released.Properties[name])
	}
}

func wantAll(t *testing.T, where string, current, released []string) {
	t.Helper()
	for _, name := range released {
		if !slices.Contains(current, name) {
			t.Errorf("%s has lost %s", where, name)
		}
	}
}
