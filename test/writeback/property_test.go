package writeback

import (
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first generated row")
	rowCount  = flag.Uint64("rows", 30, "how many rows to generate for each deployment")
)

var nestedColumns = []string{"slots", "team", "lines", "tags", "info"}

func TestAnyRowThatIsWrittenBackIsStoredUnchanged(t *testing.T) {
	eachDeployment(t, func(t *testing.T, d deployment) {
		for seed := *firstSeed; seed < *firstSeed+*rowCount; seed++ {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				checkRow(t, d, &generator{Rand: rand.New(rand.NewPCG(seed, 0))})
			})
		}
	})
}

func checkRow(t *testing.T, d deployment, g *generator) {
	class, row := pick(g, jobClasses...), g.row()
	id := d.seed(t, class, encode(t, row))
	before := d.stored(t, class, id)
	read := pick(g, byGet, byQuery, byExport)
	data := encode(t, read(t, d, class, id))
	d.succeed(t, "update_object", updating(class, id, data))
	wantColumns(t, d.stored(t, class, id), before, data)

	// Each edit is made both to what was printed and to the generated row, from which Parse Server
	// then makes the row to compare with.
	for range 4 {
		printed := read(t, d, class, id)
		column := pick(g, nestedColumns...)
		row[column], printed[column] = g.edit(row[column], printed[column])
		data := encode(t, printed)
		d.succeed(t, "update_object", updating(class, id, data))
		d.wantStored(t, class, id, encode(t, row), data)
	}
	key := pick(g, editableKeys(asObject(row["info"]))...)
	info := asObject(read(t, d, class, id)["info"])
	asObject(row["info"])[key], info[key] = g.edit(asObject(row["info"])[key], info[key])
	data = encode(t, map[string]any{"info." + key: info[key]})
	d.succeed(t, "update_object", updating(class, id, data))
	d.wantStored(t, class, id, encode(t, row), data)
}

// edit makes one change to a generated value, and the same to its printed form.
func (g *generator) edit(stored, printed any) (editedStored, editedPrinted any) {
	switch value := stored.(type) {
	case map[string]any:
		return g.editObject(value, asObject(printed))
	case []any:
		return g.editList(value, asList(printed))
	case mixedList:
		slices.Reverse(value)
		slices.Reverse(asList(printed))
		return value, printed
	case string:
		// Markers print defused, so a new text has none.
		text := strings.ReplaceAll(fmt.Sprint(g.text()), "<", "")
		return text, text
	case float64:
		number := g.number()
		return number, number
	}
	switch typed, _ := stored.(stack.Object); typed["__type"] {
	case "Date":
		date := stack.Date(g.instant())
		return date, date["iso"]
	case "Pointer":
		id := pick(g, "u3", "u4")
		return stack.Pointer("Person", id), pick(g, id, "Person$"+id)
	}
	return stored, printed
}

func (g *generator) editObject(stored, printed map[string]any) (editedStored, editedPrinted any) {
	key := pick(g, editableKeys(stored)...)
	_, isText := stored[key].(string)
	if isText && g.IntN(3) == 0 {
		delete(stored, key)
		delete(printed, key)
		return stored, printed
	}
	stored[key], printed[key] = g.edit(stored[key], printed[key])
	return stored, printed
}

func editableKeys(object map[string]any) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(object)), func(key string) bool {
		return key == "card" || key == "sessionToken"
	})
}

func (g *generator) editList(stored, printed []any) (editedStored, editedPrinted any) {
	i := g.IntN(len(stored))
	_, isObject := stored[i].(map[string]any)
	_, isList := stored[i].([]any)
	switch roll := g.IntN(5); {
	case roll == 0:
		slices.Reverse(stored)
		slices.Reverse(printed)
	case roll == 1 && len(stored) > 1:
		return slices.Delete(stored, i, i+1), slices.Delete(printed, i, i+1)
	case roll == 2 && !isObject && !isList:
		added, printedAs := g.edit(stored[i], printed[i])
		return append(stored, added), append(printed, printedAs)
	default:
		stored[i], printed[i] = g.edit(stored[i], printed[i])
	}
	return stored, printed
}

func byGet(t *testing.T, d deployment, class, id string) map[string]any {
	return asObject(d.read(t, class, id, "").Value())
}

// byQuery names the columns, since a File would send the read through Parse Server.
func byQuery(t *testing.T, d deployment, class, id string) map[string]any {
	keys := strings.Join(nestedColumns, ",") + ",state,cost,due,place,area,blob,client,card"
	args := fmt.Sprintf(`{"class_name": %q, "where": {"objectId": %q}, "keys": %q}`, class, id, keys)
	return asObject(d.succeed(t, "query_class", args).Get("results.0").Value())
}

// byExport takes the cells that hold JSON.
func byExport(t *testing.T, d deployment, class, id string) map[string]any {
	args := fmt.Sprintf(`{"class_name": %q, "where": {"objectId": %q}, "columns": %s}`,
		class, id, encode(t, nestedColumns))
	lines, err := csv.NewReader(strings.NewReader(d.succeed(t, "export_data", args).Get("output").Str)).ReadAll()
	harness.Check(t, err)
	row := map[string]any{}
	for i, column := range lines[0] {
		var value any
		// Markers are defused in the finished table, where the backslash is not escaped.
		harness.Check(t, json.Unmarshal([]byte(strings.ReplaceAll(lines[1][i], `<\s`, `<\\s`)), &value))
		row[column] = value
	}
	return row
}

func asObject(value any) map[string]any {
	object, _ := value.(map[string]any)
	return object
}

func asList(value any) []any {
	list, _ := value.([]any)
	return list
}

func encode(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	harness.Check(t, err)
	return string(text)
}
