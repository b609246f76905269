package oracle

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// The codes with which Parse Server refuses a read.
const (
	objectNotFound      = 101
	operationForbidden  = 119
	invalidSessionToken = 209
)

var refusalCodes = []int{objectNotFound, operationForbidden, invalidSessionToken}

// answer is what a read gives, in the form that the product prints.
type answer struct {
	Rows    []object
	Count   int
	HasMore bool
}

// ask returns Parse Server's answer to the client, narrowed by the operator's policy, or its refusal.
func (r *read) ask(t *testing.T, client stack.Client) (answer, *stack.APIError) {
	var got answer
	var err error
	if r.tool == "count_objects" {
		got.Count, err = client.Count(t.Context(), r.class.name, r.withinTenant(r.class, r.forParse(r.where)))
	} else {
		got.Rows, err = r.fetch(t, client)
	}
	if refusal, ok := errors.AsType[*stack.APIError](err); ok && slices.Contains(refusalCodes, refusal.Code) {
		return answer{}, refusal
	}
	if err != nil {
		t.Fatalf("seed %d: Parse Server cannot answer %s: %v", r.seed, text(r.arguments()), err)
	}
	got.Rows = slices.DeleteFunc(got.Rows, func(row object) bool { return !r.inTenant(r.class, row.ID()) })
	if r.tool == "get_object" && len(got.Rows) == 0 {
		return answer{}, &stack.APIError{Code: objectNotFound, Message: "the row is another tenant's"}
	}
	if r.tool == "query_class" {
		got.Rows = got.Rows[min(r.skip, len(got.Rows)):]
		got.HasMore = len(got.Rows) > r.limit
		got.Rows = got.Rows[:min(r.limit, len(got.Rows))]
	}
	for i, row := range got.Rows {
		got.Rows[i] = r.printRow(r.class, row, r.parseKeys())
	}
	return got, nil
}

func (r *read) fetch(t *testing.T, client stack.Client) ([]object, error) {
	query := stack.Query{
		Where:   r.forParse(r.where),
		Order:   r.order,
		Keys:    strings.Join(r.parseKeys(), ","),
		Include: strings.Join(r.include, ","),
	}
	if !strings.Contains(r.order, "objectId") {
		query.Order = strings.TrimPrefix(r.order+",objectId", ",")
	}
	if r.queriesOneInstallation() {
		row, err := client.Get(t.Context(), installationClass, fmt.Sprint(r.where["objectId"]))
		return []object{row}, err
	}
	switch r.tool {
	case "get_object":
		var row object
		path := "/classes/" + r.class.name + "/" + r.ids[0]
		if r.include != nil {
			path += "?include=" + url.QueryEscape(query.Include)
		}
		err := client.Do(t.Context(), http.MethodGet, path, nil, &row)
		return []object{row}, err
	case "get_objects":
		query.Where = object{"objectId": object{"$in": r.ids}}
	}
	return client.Find(t.Context(), r.class.name, query)
}

func (r *read) queriesOneInstallation() bool {
	return r.class.name == installationClass && r.tool == "query_class" && r.operation() == "get"
}

// parseKeys adds the included columns, which Parse Server returns only if keys names them.
func (r *read) parseKeys() []string {
	if r.keys == nil {
		return nil
	}
	keys := slices.Clone(r.keys)
	for _, path := range r.include {
		first, _, _ := strings.Cut(path, ".")
		keys = append(keys, first)
	}
	return keys
}

// neverPrinted holds the credentials and access lists that Parse Server returns.
var neverPrinted = []string{"ACL", "authData", "sessionToken"}

// printRow applies the allowlist, and keys, which Parse Server ignores for Relations.
func (c *caller) printRow(of *class, row object, keys []string) object {
	printed := object{}
	for name, value := range row {
		var below []string
		for _, key := range keys {
			if rest, ok := strings.CutPrefix(key, name+"."); ok {
				below = append(below, rest)
			}
		}
		asked := keys == nil || below != nil || slices.Contains(keys, name) || isDefault(name)
		shown := asked && of.allows(name) && !slices.Contains(neverPrinted, name)
		if shown || name == "__type" || name == "className" {
			if value, ok := c.print(value, below); ok {
				printed[name] = value
			}
		}
	}
	return printed
}

// print normalises a value, or reports false for an included row of another tenant.
func (c *caller) print(value any, keys []string) (any, bool) {
	switch node := value.(type) {
	case []any:
		items := []any{}
		for _, item := range node {
			if item, ok := c.print(item, keys); ok {
				items = append(items, item)
			}
		}
		return items, true
	case map[string]any:
		return c.printObject(node, keys)
	}
	return value, true
}

func (c *caller) printObject(node object, keys []string) (any, bool) {
	className, _ := node["className"].(string)
	if className == hiddenClass {
		return object{"className": className, "__redacted": true}, true
	}
	switch tag := node["__type"]; tag {
	case "Object":
		return c.printRow(c.classes[className], node, keys), c.inTenant(c.classes[className], node.ID())
	case "Date":
		return node["iso"], true
	case "Pointer":
		return object{"_type": tag, "class": className, "id": node.ID()}, true
	case "Relation":
		return object{"_type": tag, "class": className}, true
	case "Bytes":
		encoded, _ := node["base64"].(string)
		return object{"_type": tag, "base64": encoded[:min(len(encoded), 50)] + "..."}, true
	case "File", "GeoPoint", "Polygon":
		delete(node, "__type")
		node["_type"] = tag
		return node, true
	}
	return c.printRow(&class{}, node, nil), true
}
