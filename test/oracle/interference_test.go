package oracle

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const (
	callsPerWorld = 150
	// These come on top.
	hintsPerWorld     = 20
	groupingsPerWorld = 15
	pagingsPerWorld   = 6

	changedRows  = "cells changed in unseen rows"
	changedCells = "cells changed in seen rows"
	answered     = "unchanged answers"
	refused      = "unchanged refusals"
)

// call is a filled probe.
type call struct {
	probe
	// template is the probe before it was filled, and empty for a generated read.
	template string
}

func TestRepliesIgnoreDataOutsideTheView(t *testing.T) {
	counts, answers := newTally(), newTally()
	eachSeed(t, servers, callsPerWorld, counts, func(t *testing.T, s *server, seed uint64) {
		// A File would send reads through Parse Server, whose include drops a pointer inside an Array
		// or Object when its row is missing, even if its class is hidden.
		w := newWorld(s, seed, 0)
		w.installWithOneView(t)
		app, factory := w.product(t)
		defer app.Close()
		c := w.admit(t, factory)
		made := several(callsPerWorld, c.someCall)
		made = append(made, c.callsFrom(hintedCalls, hintsPerWorld)...)
		made = append(made, c.callsFrom(groupingCalls, groupingsPerWorld)...)
		made = append(made, c.withNextCalls(t, c.callsFrom(pagedCalls, pagingsPerWorld))...)
		var before []string
		for _, call := range made {
			before = append(before, c.reply(t, call))
		}
		c.scramble(t, counts)
		for i, call := range made {
			after := c.reply(t, call)
			switch {
			case withoutClock(after) != withoutClock(before[i]):
				counts.add(finding)
				was, is := aroundDifference(before[i], after)
				t.Errorf("%s with -seed %d -comparisons 1: %s %s\nwas %s\nis  %s\ncaller %v",
					finding, seed, call.tool, call.arguments, was, is, c)
			case strings.HasPrefix(after, "refused"):
				counts.add(refused)
			default:
				counts.add(answered)
				countExtras(counts, after)
				if !strings.Contains(after, `"results":[]`) {
					answers.add(call.template)
				}
			}
		}
	})
	counts.atLeast(t, answered, *comparisons*2/5)
	counts.atLeast(t, changedRows, 1000)
	counts.atLeast(t, changedCells, 100)
	for name := range extras {
		counts.atLeast(t, name, 10)
	}
	if counts.of(finding) == 0 {
		for _, stages := range pipelines {
			answers.atLeast(t, stages, 1)
		}
		for _, call := range slices.Concat(calls, groupingCalls, pagedCalls) {
			answers.atLeast(t, call.arguments, 1)
		}
	}
}

// installWithOneView gives get and count the permission of find, so that a find shows all that a
// caller may learn. It adds an index whose keys hold columns that are often withheld.
func (w *world) installWithOneView(t *testing.T) {
	for _, c := range w.classes {
		if c.clp != nil {
			c.clp.Get = c.clp.Find
			c.clp.Count = c.clp.Find
		}
	}
	w.install(t)
	keys := bson.D{{Key: "name", Value: 1}, {Key: "score", Value: 1}, {Key: "code", Value: 1}}
	_, err := w.db.Collection("Alpha").Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: keys})
	harness.Check(t, err)
}

func (c *caller) someCall() call {
	var chosen probe
	roll := c.IntN(100)
	switch {
	case roll < 14:
		r := c.newRead(pick(c.dice, "query_class", "query_class", "count_objects", "get_object", "get_objects"))
		// The master key may read the sessions that are changed.
		if r.class.name == sessionClass {
			return c.someCall()
		}
		return call{probe: probe{r.tool, text(r.arguments())}}
	case roll < 26:
		chosen = pick(c.dice, calls...)
	case roll < 33:
		chosen = pick(c.dice, doubtfulCalls...)
	default:
		table := pick(c.dice, pipelines, pipelines, pipelines, pipelines, doubtfulPipelines)
		stages := pick(c.dice, table...)
		leading := several(pick(c.dice, 0, 0, 1, 2), func() string { return pick(c.dice, leadingStages...) })
		arguments := c.fill(`"pipeline": [` + strings.Join(append(leading, stages), ", ") + "]")
		return call{probe{"aggregate", arguments}, stages}
	}
	return call{probe{chosen.tool, c.fill(chosen.arguments)}, chosen.arguments}
}

func (c *caller) callsFrom(table []probe, count int) []call {
	return several(count, func() call {
		chosen := pick(c.dice, table...)
		return call{probe{chosen.tool, c.fill(chosen.arguments)}, chosen.arguments}
	})
}

// withNextCalls adds the call for the second page of each that has one.
func (c *caller) withNextCalls(t *testing.T, first []call) []call {
	all := slices.Clone(first)
	for _, made := range first {
		if next := gjson.Get(c.reply(t, made), "next_call.arguments"); next.IsObject() {
			all = append(all, call{probe: probe{made.tool, next.Raw}})
		}
	}
	return all
}

// extras names what replies say beside their answers, and gives the text by which each is known.
var extras = map[string]string{
	"unchanged near values":        "Did you mean",
	"unchanged conditions blamed":  "Rows match without",
	"unchanged contents of fields": `"holds":`,
	"unchanged next calls":         `"next_call":`,
}

func countExtras(counts *tally, reply string) {
	for name, sign := range extras {
		if strings.Contains(reply, sign) {
			counts.add(name)
		}
	}
}

var blank = regexp.MustCompile(`@[a-z]+`)

func (c *caller) fill(arguments string) string {
	anyClass := func() string { return pick(c.dice, "Alpha", "Beta", "Gamma", userClass) }
	r := &read{caller: c, class: c.classes[anyClass()]}
	link, _ := r.someColumn(r.class, func(col column) bool { return col.kind == "Pointer" && leadsOn(col) })
	columnOf := func(fits func(column) bool) string {
		col, _ := r.someColumn(r.class, fits)
		return col.name
	}
	filter := func(plain bool) string {
		r.plain = plain
		return text(r.filter(r.class, 1, true))
	}
	fillers := map[string]func() string{
		"@class":   func() string { return r.class.name },
		"@other":   anyClass,
		"@any":     func() string { return columnOf(anyKind) },
		"@secret":  func() string { return c.secretOf(r.class) },
		"@scalar":  func() string { return columnOf(ofKind("String", "Number", "Boolean", "Date")) },
		"@pointer": func() string { return link.name },
		"@target":  func() string { return link.target },
		"@where":   func() string { return filter(false) },
		"@match":   func() string { return filter(true) },
		"@closed": func() string {
			return pick(c.dice, hiddenClass, "_SCHEMA", "_Join:peers:Alpha", "_Join:users:_Role")
		},
	}
	if !strings.Contains(arguments, `"class_name"`) {
		arguments = `"class_name": "@class", ` + arguments
	}
	return "{" + blank.ReplaceAllStringFunc(arguments, func(name string) string { return fillers[name]() }) + "}"
}

func (c *caller) secretOf(of *class) string {
	secrets := slices.DeleteFunc(of.columnNames(), func(name string) bool {
		protected, _ := c.protects(of, name)
		return !protected && of.allows(name)
	})
	if len(secrets) == 0 {
		return "unlisted"
	}
	return pick(c.dice, secrets...)
}

// reply returns all that the caller is told. Groups and pipelines promise no order unless they
// sort, so their lists are compared as multisets; a probe that sorts also limits.
func (c *caller) reply(t *testing.T, made call) string {
	result, refusal := c.execute(t, made.tool, json.RawMessage(made.arguments))
	if refusal != nil {
		return "refused: " + text([]any{refusal.Code, refusal.Message, refusal.Details})
	}
	if !slices.Contains([]string{"aggregate", "group_by", "distinct"}, made.tool) {
		return string(result)
	}
	var value any
	harness.Check(t, json.Unmarshal(result, &value))
	sortLists(value)
	return text(value)
}

func sortLists(value any) {
	switch node := value.(type) {
	case map[string]any:
		for _, child := range node {
			sortLists(child)
		}
	case []any:
		encoded := make([]string, len(node))
		for i, item := range node {
			sortLists(item)
			encoded[i] = text(item)
		}
		slices.Sort(encoded)
		for i := range node {
			node[i] = json.RawMessage(encoded[i])
		}
	}
}

// aroundDifference returns two different texts from just before their first difference.
func aroundDifference(a, b string) (string, string) {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	start := max(same-60, 0)
	return a[start:min(same+200, len(a))], b[start:min(same+200, len(b))]
}

// The hidden class's name does not vary with the data, so it is looked for.
func TestDescriptionsNeverNameTheHiddenClass(t *testing.T) {
	w := newWorld(servers[0](t), *firstSeed, 0)
	w.install(t)
	app, factory := w.product(t)
	defer app.Close()
	described := 0
	for range callersPerWorld {
		c := w.admit(t, factory)
		relations, err := c.agent.RenderPrompt(t.Context(), "parse_relations", nil)
		harness.Check(t, err)
		told := relations + c.reply(t, call{probe: probe{"get_all_schemas", "{}"}})
		for _, name := range append([]string{"Vaults", "vault"}, appClasses...) {
			told += c.reply(t, call{probe: probe{"get_schema", text(object{"class_name": name})}})
		}
		described += strings.Count(told, `"name":"card"`)
		if strings.Contains(strings.ReplaceAll(told, "Vaults", ""), hiddenClass) {
			t.Errorf("%v is told of %s:\n%s", c, hiddenClass, told)
		}
	}
	if described == 0 {
		t.Error("no pointer to the hidden class was described")
	}
	_, err := factory.Admit(t.Context(), agent.Caller{Scope: agent.SessionScope(" ")})
	if !errors.Is(err, agent.ErrUnauthenticated) {
		t.Errorf("a blank token gives %v, want %v", err, agent.ErrUnauthenticated)
	}
}

var cursorText = regexp.MustCompile(`"cursor":"([^"]*)"`)

// withoutClock drops a cursor that holds the time of its first page, as the first of its flags says.
func withoutClock(reply string) string {
	return cursorText.ReplaceAllStringFunc(reply, func(member string) string {
		cursor, err := base64.RawURLEncoding.DecodeString(cursorText.FindStringSubmatch(member)[1])
		if err == nil && len(cursor) > 1 && cursor[1]&1 != 0 {
			return ""
		}
		return member
	})
}
