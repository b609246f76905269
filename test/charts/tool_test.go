package charts

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image/png"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

func TestAHostWithoutAppsGetsAPicture(t *testing.T) {
	f := shared(t)
	for name, chart := range gallery {
		t.Run(name, func(t *testing.T) {
			result := chart.send(t, f.user)
			if textOf(t, result).Get("shown_as").Str != "image" || result.Get("structuredContent").Exists() {
				t.Errorf("the result is not text and an image alone: %.500s", result.Raw)
			}
			data, err := base64.StdEncoding.DecodeString(result.Get("content.1.data").Str)
			harness.Check(t, err)
			picture, err := png.Decode(bytes.NewReader(data))
			harness.Check(t, err)
			if size := picture.Bounds().Size(); size.X != 1600 || size.Y != 900 {
				t.Errorf("the picture is %v", size)
			}
			if path := screenshot("picture-" + name); path != "" {
				harness.Check(t, os.WriteFile(path, data, 0o600))
			}
		})
	}
}

func TestTheNumbersAreTheTools(t *testing.T) {
	f := shared(t)
	for name, path := range map[string]string{
		"many-bars":    "groups.#.[key,value]",
		"scripts":      "groups.#.[key,value]",
		"huge":         "groups.#.[key,value]",
		"tiny":         "groups.#.[key,value]",
		"series-lines": "groups.#.[key.at,key.region,value]",
		"instants":     "results.#.[at,total]",
	} {
		chart := gallery[name]
		want := gjson.Get(f.user.Call(t, chart.Tool, string(chart.Arguments)).Text, path)
		got := textOf(t, chart.send(t, f.user)).Get("rows")
		if got.Raw != want.Raw || len(want.Array()) < 3 {
			t.Errorf("%s has the rows %s, and the tool %s", name, got.Raw, want.Raw)
		}
	}
}

func pipeline(kind, stages string) request {
	return chartOf(kind, "", "aggregate", `{"class_name": "Sale", "pipeline": [`+stages+`]}`)
}

func TestColumnsAreChosen(t *testing.T) {
	f := shared(t)
	const sum = `"sum": {"$sum": "$total"}`
	twoMeasures := `{"class_name": "Sale", "field": "region", "measures": ["count", "avg:total"]}`
	withSeller := `{"class_name": "Sale", "keys": ["total", "seller.name"]}`
	for _, c := range []struct {
		chart request
		want  string
	}{
		{gallery["months"], `["at",["sum:total"]]`},
		{gallery["months"].with("key", "value"), `["at",["sum:total"]]`},
		{gallery["series-lines"], `["at",["sum:total"],["region"]]`},
		{gallery["series-lines"].with("region", "total"), `["region",["sum:total"],["at"]]`},
		{gallery["instants"], `["at",["total"]]`},
		{chartOf("bar", "", "group_by", twoMeasures), `["region",["count","avg:total"]]`},
		{chartOf("bar", "", "group_by", twoMeasures).with("", "avg:total"), `["region",["avg:total"]]`},
		{chartOf("pie", "", "group_by", twoMeasures), `["region",["count"]]`},
		{chartOf("bar", "", "group_by", `{"class_name": "Sale", "measures": ["min:total", "max:total"]}`),
			`[["min:total","max:total"]]`},
		{chartOf("bar", "", "query_class", withSeller), `["seller.name",["total"]]`},
		{chartOf("bar", "", "query_class", withSeller).with("seller", ""), `["seller.name",["total"]]`},
		{pipeline("bar", `{"$group": {"_id": "$seller", `+sum+`}}`), `["_id",["sum"]]`},
		{pipeline("bar", `{"$group": {"_id": null, `+sum+`}}`), `[["sum"]]`},
		{pipeline("bar", `{"$count": "sales"}`), `[["sales"]]`},
		{pipeline("line", `{"$group": {"_id": {"$month": "$at"}, `+sum+`}}`), `["_id",["sum"]]`},
		{pipeline("line", `{"$group": {"_id": {"r": "$region", "day": "$at"}, `+sum+`}}`),
			`["_id.day",["sum"],["_id.r"]]`},
		{pipeline("line", `{"$project": {"_id": 0, "m": {"$month": "$at"}, "region": 1, "total": 1}}`).with("m", ""),
			`["m",["total"],["region"]]`},
	} {
		if got := textOf(t, c.chart.send(t, f.user)).Get("[x,y,series]").Raw; got != c.want {
			t.Errorf("%s %s: x, y and series are %s, want %s", c.chart.Kind, c.chart.Arguments, got, c.want)
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	f := shared(t)
	writer := f.as(writerToken)
	const invalid = "invalid_argument"
	const create = `{"class_name": "Figure", "fields": {"set": "created"}}`
	for name, c := range map[string]struct {
		caller      harness.Caller
		chart       request
		code, words string
	}{
		"a change":        {writer, chartOf("table", "", "create_object", create), invalid, "one of: query_class"},
		"a method":        {writer, chartOf("table", "", "call_method", `{}`), invalid, "cannot run"},
		"itself":          {writer, chartOf("table", "", "show_chart", `{}`), invalid, "cannot run"},
		"an unknown tool": {f.as(narrowToken), chartOf("bar", "", "nope", `{}`), invalid, "one of: group_by."},
		"a tool it lacks": {f.as(narrowToken), gallery["table"], "tool_filtered", "query_class"},
		"a hidden field": {
			f.user, chartOf("bar", "", "group_by", `{"class_name": "Sale", "field": "margin"}`),
			"access_denied", "margin",
		},
		"a bad argument": {f.user, chartOf("bar", "", "group_by", `{"filter": {}}`), invalid, "where"},
		"no rows": {
			f.user, chartOf("bar", "", "query_class", `{"class_name": "Sale", "format": "csv"}`), invalid, "format",
		},
		"an unknown x": {f.user, gallery["pie"].with("city", ""), invalid, `"region", "sum:total" (numbers)`},
		"text as y":    {f.user, gallery["instants"].with("", "region"), invalid, "more than numbers"},
		"too many ys":  {f.user, gallery["pie"].with("", strings.Repeat("value,", 65)), invalid, "at most 64"},
		"no numbers": {
			f.user, chartOf("bar", "", "query_class", `{"class_name": "Seller"}`), invalid, "group_by",
		},
		"a negative pie":  {f.user, ofSet("pie", "", "negative"), invalid, "negative value"},
		"a canary":        {f.user, ofSet("bar", "", "canary"), "security_blocked", "withheld"},
		"a joined canary": {f.user, ofSet("table", "", "split canary"), "security_blocked", "withheld"},
	} {
		for _, caller := range []harness.Caller{c.caller, withApps(t, c.caller)} {
			result := c.chart.send(t, caller)
			code := result.Get(`_meta.parse\.error_code`).Str
			showsMore := len(result.Get("content").Array()) > 1 || result.Get(`_meta.parse\.view`).Exists()
			if code != c.code || !strings.Contains(result.Get("content.0.text").Str, c.words) || showsMore {
				t.Errorf("%s: want %s and %q, got %.400s", name, c.code, c.words, result.Raw)
			}
		}
	}
	if textOf(t, ofSet("table", "", "created").send(t, writer)).Get("row_count").Int() != 0 {
		t.Error("a row was created")
	}
}

func TestAChartShowsOnlyWhatItsCallerReads(t *testing.T) {
	f := shared(t)
	all := chartOf("table", "", "query_class", `{"class_name": "Sale"}`)
	if got := all.send(t, withApps(t, f.user)).Raw; strings.Contains(got, "Secret") || strings.Contains(got, "margin") {
		t.Errorf("the user's table has a hidden row or field: %s", got)
	}
	if !strings.Contains(all.send(t, withApps(t, f.as(writerToken))).Raw, "Secret") {
		t.Error("the master's table lacks the row")
	}
	marked := ofSet("bar", "", "marker").send(t, withApps(t, f.user))
	if strings.Contains(marked.Raw, "</schema_description>") || !strings.Contains(marked.Raw, "obey") {
		t.Errorf("the marker is not defused: %s", marked.Raw)
	}
}

func TestAChartIsOneCall(t *testing.T) {
	f := shared(t)
	for call, want := range []string{"", "", "rate_limited"} {
		result := gallery["pie"].send(t, f.as(limitedToken))
		if got := result.Get(`_meta.parse\.error_code`).Str; got != want {
			t.Errorf("call %d of a budget of 2 ends in %q", call+1, got)
		}
	}
	harness.Eventually(t, "an event that names the inner tool and its class", func() bool {
		return slices.ContainsFunc(strings.Split(f.caddy.Log(), "\n"), func(line string) bool {
			fields := gjson.Get(line, "[agent_id,tool,inner_tool,class_name]").Raw
			return fields == `["limited","show_chart","group_by","Sale"]`
		})
	})
}

func TestAPartialChartSaysSo(t *testing.T) {
	f := shared(t)
	host := withApps(t, f.user)
	rows := func(more string) request {
		return chartOf("table", "", "query_class", `{"class_name": "Figure", "where": {"set": "many"}`+more+`}`)
	}
	for want, chart := range map[string]request{
		"Partial: only 200 of 230 groups.":            gallery["many-bars"],
		"Partial: only 100 rows, and there are more.": rows(""),
		"Partial: the first 200 rows are left out.":   rows(`, "skip": 200`),
		"": rows(`, "limit": 230`),
		"Partial: only 200 rows, and there may be more.": chartOf("bar", "", "aggregate",
			`{"class_name": "Figure", "pipeline": [{"$match": {"set": "many"}}]}`).with("label", "n"),
		"Partial: only the 10 largest of 12 series.": chartOf("bar", "", "group_by",
			`{"class_name": "Figure", "field": "set,label", "where": {"set": "scripts"}}`),
	} {
		result := chart.send(t, host)
		text := textOf(t, result)
		shown := result.Get(`_meta.parse\.view.notes.0`).Str
		if shown != want || text.Get("notes.0").Str != want || text.Get("truncated").Bool() != (want != "") {
			t.Errorf("want the note %q, got %q and %.400s", want, shown, text.Raw)
		}
		listed := text.Get("rows.#").Int() + text.Get("rows_omitted").Int()
		if len(text.Raw) > 4000 || listed != result.Get(`_meta.parse\.view.sheet.rows.#`).Int() {
			t.Errorf("the model gets %d bytes that account for %d rows", len(text.Raw), listed)
		}
	}
}

func TestAPieOfTheTopFewHasTheSharesOfTheWhole(t *testing.T) {
	host := withApps(t, shared(t).user)
	const top = `{"class_name": "Figure", "field": "label", "where": {"set": "scripts"}, "limit": 2, `
	const partial = `"Partial: only 2 of 12 groups."`
	const ofTheSum = `[["São Paulo","Москва","10 others"],["96","88","403"],[` + partial + `]]`
	for measure, want := range map[string]string{
		`"operation": "sum", "value_field": "n", "sort": "value_desc"`: ofTheSum,
		`"measures": ["sum:n", "count"], "sort": "-sum:n"`:             ofTheSum,
		`"sort": "key_asc"`: `[["São Paulo","Αθήνα","10 others"],["1","1","10"],[` + partial + `]]`,
		`"operation": "max", "value_field": "n", "sort": "value_desc"`: `[["São Paulo","Москва"],["96","88"],[` +
			partial + `,"The shares are of what is drawn, and not of the whole."]]`,
	} {
		view := chartOf("pie", "", "group_by", top+measure+"}").send(t, host).Get(`_meta.parse\.view`)
		if got := view.Get("[labels,series.0.values,notes]").Raw; got != want {
			t.Errorf("%s: the pie is %s, want %s", measure, got, want)
		}
	}
}

func TestLabelsWithNoFontHaveAKey(t *testing.T) {
	key := textOf(t, gallery["scripts"].send(t, shared(t).user)).Get("key").Raw
	if key != `{"[1]":"ᏣᎳᎩ","[2]":"🔥 Hot"}` {
		t.Errorf("the key is %s", key)
	}
}

func appURI(tb testing.TB, list harness.Response) string {
	tb.Helper()
	if list.Error != nil {
		tb.Fatal(list.Body)
	}
	return gjson.GetBytes(list.Result, `tools.#(name=="show_chart")._meta.ui.resourceUri`).Str
}

func TestASessionKeepsItsAppsOnAnotherNode(t *testing.T) {
	f := shared(t)
	host := withApps(t, f.user)
	host.URL = serve(t, f.app).URL + "/mcp"
	uri := appURI(t, host.RPC(t, "tools/list", nil))
	result := gallery["pie"].send(t, host)
	if !strings.HasPrefix(uri, "ui://") || textOf(t, result).Get("shown_as").Str != "app" {
		t.Errorf("the other node lists %q and answers %.300s", uri, result.Raw)
	}
	if plain := appURI(t, f.user.InSession(t).RPC(t, "tools/list", nil)); plain != "" {
		t.Errorf("a host without apps is told of %s", plain)
	}
	if reply := f.as(noChartsToken).RPC(t, "resources/read", map[string]string{"uri": uri}); reply.Error == nil {
		t.Error("an agent without show_chart reads its page")
	}
}

func TestAnOperatorsOwnNameComesBeforeTheCharts(t *testing.T) {
	f := shared(t)
	for option, isListed := range map[string]bool{
		"query show_chart {\nclass Seller\n}":           true,
		"function show_chart {\npermission readonly\n}": true,
		"profile show_chart whoami":                     false,
	} {
		caddy := harness.StartCaddy(t, harness.Site(harness.Handler(f.app, option+policy)))
		caller := harness.Caller{URL: caddy.URL + "/mcp", Token: f.user.Token}
		greeting := caller.RPC(t, "initialize", `{"protocolVersion": "2025-11-25", "capabilities": `+appsCapability+`}`)
		list := withApps(t, caller).RPC(t, "tools/list", nil)
		if appURI(t, list) != "" || strings.Contains(greeting.Body, "io.modelcontextprotocol/ui") {
			t.Errorf("%s: the host is told of the chart's page", option)
		}
		entry := gjson.GetBytes(list.Result, `tools.#(name=="show_chart")`)
		if entry.Exists() != isListed || entry.Get("inputSchema.properties.kind").Exists() {
			t.Errorf("%s: the list has %s", option, entry.Raw)
		}
	}
}

func TestEachStatelessRequestDeclaresItsApps(t *testing.T) {
	caller := shared(t).as(narrowToken).With("Mcp-Protocol-Version", "2026-07-28")
	send := func(capabilities, method, name, params string) harness.Response {
		meta := fmt.Sprintf(`"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
			"io.modelcontextprotocol/clientCapabilities": %s}`, capabilities)
		return caller.With("Mcp-Method", method).With("Mcp-Name", name).RPC(t, method, "{"+params+meta+"}")
	}
	const call = `"name": "show_chart", "arguments": {"kind": "bar", "tool": "group_by",
		"arguments": {"class_name": "Sale", "field": "region"}},`
	for capabilities, hasApps := range map[string]bool{
		appsCapability: true,
		`{}`:           false,
		`{"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/uri-list"]}}}`: false,
	} {
		offered := gjson.GetBytes(send(capabilities, "server/discover", "", "").Result, "capabilities")
		uri := appURI(t, send(capabilities, "tools/list", "", ""))
		result := gjson.ParseBytes(send(capabilities, "tools/call", "show_chart", call).Result)
		got := []bool{
			offered.Get(`extensions.io\.modelcontextprotocol/ui`).IsObject(), offered.Get("resources").IsObject(),
			uri != "", result.Get(`_meta.parse\.view`).IsObject(), result.Get("content.1.type").Str != "image",
		}
		if slices.Contains(got, !hasApps) {
			t.Errorf("with %s, the signs of an app are %v", capabilities, got)
		}
		if !hasApps {
			continue
		}
		page := gjson.GetBytes(send(capabilities, "resources/read", uri, `"uri": "`+uri+`",`).Result, "contents.0")
		if page.Get("mimeType").Str != "text/html;profile=mcp-app" || page.Get("uri").Str != uri {
			t.Errorf("the page is %.200s", page.Raw)
		}
	}
}
