package values

import (
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	seed     = flag.Uint64("seed", 1, "the seed of the generated rows")
	rowCount = flag.Int("rows", 12, "how many rows to generate, at most 50")
)

var things = harness.Shared(func(tb testing.TB) []string {
	d := dice{rand.New(rand.NewPCG(*seed, 0))}
	var rows []stack.Object
	var ids []string
	for i := range *rowCount {
		ids = append(ids, fmt.Sprintf("t%02d", i))
		rows = append(rows, d.thing(ids[i]))
	}
	for _, s := range []server{onMongo(tb), onPostgres(tb)} {
		for _, id := range personIDs {
			s.Create(tb, "Person", stack.Object{"objectId": id, "n": 1})
		}
		s.CreateClass(tb, stack.Class{Name: "Thing", Fields: thingFields})
		s.Create(tb, "Thing", rows...)
	}
	return ids
})

// condition is a printed value, as JSON, with the path at which it was printed.
type condition struct{ path, value string }

func (c condition) where() string { return "{" + quoted(c.path) + ": " + c.value + "}" }

func quoted(text string) string {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return string(encoded)
}

// prints gathers what the tools print: for each value, the rows that hold it and the tool that said so.
type prints map[condition]map[string]string

func (p prints) add(tool, id, path, value string) {
	key := condition{path, value}
	if p[key] == nil {
		p[key] = map[string]string{}
	}
	p[key][id] = tool
}

func (p prints) addRows(tool string, rows gjson.Result) {
	for _, row := range rows.ForEach {
		p.addRow(tool, row)
	}
}

func (p prints) addRow(tool string, row gjson.Result) {
	for column, value := range row.ForEach {
		if _, generated := thingFields[column.Str]; generated || slices.Contains(builtIn, column.Str) {
			p.addValue(tool, row.Get("objectId").Str, column.Str, value)
		}
	}
}

var builtIn = []string{"objectId", "createdAt", "updatedAt"}

func isPlainObject(value gjson.Result) bool { return value.IsObject() && !value.Get("_type").Exists() }

// addValue adds a value and all that is inside it. A member of a list goes both under its position
// and under the list's own path.
func (p prints) addValue(tool, id, path string, value gjson.Result) {
	p.add(tool, id, path, value.Raw)
	if !value.IsArray() && !isPlainObject(value) {
		return
	}
	for key, member := range value.ForEach {
		p.addValue(tool, id, path+"."+key.String(), member)
		switch {
		case !value.IsArray():
		case member.IsArray():
			p.add(tool, id, path, member.Raw)
		default:
			p.addValue(tool, id, path, member)
		}
	}
}

// addTable adds the cells of a text format. A cell of a column that holds no strings may be JSON.
func (p prints) addTable(t *testing.T, tool string, result gjson.Result) {
	lines := cellsOf(t, result.Get("format").Str, result.Get("output").Str)
	headers := lines[0]
	for _, cells := range lines[1:] {
		id := cells[slices.Index(headers, "objectId")]
		for i, cell := range cells {
			isJSON := thingFields[headers[i]].Type != "String" && gjson.Parse(cell).Type == gjson.JSON
			if isJSON {
				p.addValue(tool, id, headers[i], gjson.Parse(cell))
			} else if cell != "" {
				p.add(tool, id, headers[i], quoted(cell))
			}
		}
	}
}

func cellsOf(t *testing.T, format, output string) [][]string {
	if format == "csv" {
		lines, err := csv.NewReader(strings.NewReader(output)).ReadAll()
		harness.Check(t, err)
		return lines
	}
	unescape := strings.NewReplacer()
	if format == "markdown" {
		unescape = strings.NewReplacer(`\\`, `\`, `\|`, "|")
	}
	var lines [][]string
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "+-") || strings.HasPrefix(line, "| --- ") {
			continue
		}
		var cells []string
		for cell := range strings.SplitSeq(strings.TrimSuffix(line[len("| "):], " |\n"), " | ") {
			cells = append(cells, unescape.Replace(strings.TrimSpace(cell)))
		}
		lines = append(lines, cells)
	}
	return lines
}

func (p prints) addFromRowTools(t *testing.T, c caller, ids []string) {
	p.addRows("query_class", c.call(t, "query_class").Get("results"))
	// A direct read leaves a class with a File to Parse Server, which knows its URL.
	isFile := func(column string) bool { return column == "scan" }
	columns := slices.DeleteFunc(slices.Sorted(maps.Keys(thingFields)), isFile)
	keys := `"keys": ` + quoted(strings.Join(columns, ","))
	p.addRows("query_class", c.call(t, "query_class", keys).Get("results"))
	p.addRow("get_object", c.call(t, "get_object", `"object_id": `+quoted(ids[0])).Get("object"))
	p.addRows("get_objects", c.call(t, "get_objects", `"ids": `+quoted(strings.Join(ids, ","))).Get("objects"))
	p.addRows("get_sample_objects", c.call(t, "get_sample_objects").Get("samples"))
	for _, format := range []string{"csv", "markdown", "table"} {
		p.addTable(t, "query_class as "+format, c.call(t, "query_class", keys, `"format": `+quoted(format)))
		p.addTable(t, "export_data as "+format, c.call(t, "export_data", `"format": `+quoted(format)))
	}
}

var groupable = []string{"text", "number", "flag", "due", "owner", "place", "list", "team", "info"}

// addFromGroups groups one row at a time, so that each key is known to be that row's.
func (p prints) addFromGroups(t *testing.T, c caller, id string) {
	ofRow := `"where": {"objectId": ` + quoted(id) + `}`
	addKeys := func(tool, field, path string, members ...string) {
		result := c.call(t, tool, append(members, ofRow, `"field": `+quoted(field))...)
		for _, key := range result.Get(path).ForEach {
			p.add(tool, id, field, key.Raw)
		}
	}
	for _, field := range groupable {
		addKeys("group_by", field, "groups.#.key")
		addKeys("distinct", field, "values")
	}
	for _, field := range []string{"list", "team"} {
		addKeys("group_by", field, "groups.#.key", `"flatten_arrays": true`)
	}
	for _, interval := range []string{"year", "quarter", "month", "week", "day", "hour", "minute", "second"} {
		addKeys("group_by_date", "due", "groups.#.key", `"interval": `+quoted(interval))
	}
}

func (p prints) addFromPipelines(t *testing.T, c caller) {
	p.addRows("aggregate", c.call(t, "aggregate", `"pipeline": [{"$project": {"scan": 0}}]`).Get("results"))
	const byMember = `"pipeline": [{"$unwind": "$%s"}, {"$group": {"_id": "$%[1]s", "ids": {"$push": "$objectId"}}},
		{"$project": {"key": "$_id", "ids": 1}}]`
	for _, field := range []string{"text", "number", "due", "owner", "list", "team"} {
		stages := fmt.Sprintf(byMember, field)
		for _, group := range c.call(t, "aggregate", stages).Get("results").ForEach {
			for _, id := range group.Get("ids").ForEach {
				p.add("aggregate", id.Str, field, group.Get("key").Raw)
			}
		}
	}
}

func TestAnyPrintedValueFindsItsRow(t *testing.T) {
	ids := things(t)
	onRoutes(t, func(t *testing.T, r route) {
		var policy security.ClassPolicy
		if r.direct {
			policy.TextSearch = &security.TextSearch{Fields: []string{"title"}}
		}
		c := r.open(t, "Thing", policy)
		printed := prints{}
		printed.addFromRowTools(t, c, ids)
		for _, id := range ids {
			printed.addFromGroups(t, c, id)
		}
		if r.direct {
			printed.addFromPipelines(t, c)
			printed.addRows("search", c.call(t, "atlas_text_search", `"query": "widget"`).Get("results"))
		}
		if len(printed) < 20*len(ids) {
			t.Errorf("only %d values were printed", len(printed))
		}
		t.Logf("%d values", len(printed))
		for value, rows := range printed {
			wantFinds(t, c, value, rows)
		}
	}, direct, rest, postgres)
}

var advisedCondition = regexp.MustCompile(`add (".*\.className": null) to the filter`)

// findAsAdvised allows the one exception: a key that plain objects share with the pointers beside them
// can mean either. That is refused, and the refusal's advice must find the row.
func findAsAdvised(t *testing.T, c caller, value condition) ([]string, error) {
	where := value.where()
	found, err := c.find(t, where)
	for _, key := range strings.Split(value.path, ".") {
		advice := advisedCondition.FindStringSubmatch(fmt.Sprint(err))
		if advice != nil && (key == "n" || key == "id") {
			where = "{" + advice[1] + ", " + where[1:]
			found, err = c.find(t, where)
		}
	}
	return found, err
}

func wantFinds(t *testing.T, c caller, value condition, toolByRow map[string]string) {
	found, err := findAsAdvised(t, c, value)
	for id, tool := range toolByRow {
		if !slices.Contains(found, id) {
			t.Errorf("seed %d: %s printed %s for %s, which finds %q, %v", *seed, tool, value.where(), id, found, err)
			return
		}
	}
}
