package charts

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const phoneWidth, desktopWidth = 340, 760

// A host shows apps in Chromium, under the official bridge.
type host struct {
	driver *harness.JSClient
	caller harness.Caller
	page   string
}

func startHost(tb testing.TB) host {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		tb.Fatal("this test needs chromium on PATH: on Debian, apt-get install chromium")
	}
	caller := withApps(tb, shared(tb).user)
	read := caller.RPC(tb, "resources/read", map[string]string{"uri": appURI(tb, caller.RPC(tb, "tools/list", nil))})
	return host{
		driver: harness.StartJS(tb, stack.Node, "apphost.mjs", map[string]string{"chromium": chromium}),
		caller: caller,
		page:   gjson.GetBytes(read.Result, "contents.0.text").Str,
	}
}

// One browser serves all of these, since starting it takes longer than most of them.
func TestTheApp(t *testing.T) {
	h := startHost(t)
	for name, test := range map[string]func(*testing.T, host){
		"fits a phone and a desktop in both themes": everyChartFits,
		"passes axe-core": passesAxe,
		"shows the tool's values to keys and the pointer": showsTheToolsValues,
		"pages and sorts its table":                       pagesAndSorts,
		"downloads every row, and no formula":             downloadsEveryRow,
		"says why there is no chart":                      saysWhy,
	} {
		t.Run(name, func(t *testing.T) { test(t, h) })
	}
}

func ask[T any](tb testing.TB, h host, method string, args ...any) T {
	tb.Helper()
	var answer T
	h.driver.Invoke(tb, &answer, method, args...)
	return answer
}

func (h host) show(tb testing.TB, chart request, canDownload bool) {
	tb.Helper()
	h.driver.Invoke(tb, nil, "show", h.page, json.RawMessage(chart.send(tb, h.caller).Raw), canDownload)
}

func (h host) click(tb testing.TB, button string) {
	tb.Helper()
	h.driver.Invoke(tb, nil, "click", button)
}

// look checks that the page fits, that its texts are clear of each other, and that it caused no fault or request.
func (h host) look(tb testing.TB, name string, width int, theme string) (background string) {
	tb.Helper()
	name = fmt.Sprintf("app-%d-%s-%s", width, theme, name)
	look := ask[struct {
		Width                        int
		Background                   string
		Outside, Overlapping, Faults []string
	}](tb, h, "look", width, theme, screenshot(name))
	if look.Width > width || len(look.Outside)+len(look.Overlapping)+len(look.Faults) > 0 {
		tb.Errorf("%s: %+v", name, look)
	}
	return look.Background
}

func everyChartFits(t *testing.T, h host) {
	for name, chart := range gallery {
		h.show(t, chart, true)
		for _, width := range []int{phoneWidth, desktopWidth} {
			if h.look(t, name, width, "dark") == h.look(t, name, width, "light") {
				t.Errorf("%s is the same in light and dark", name)
			}
		}
		if text := ask[string](t, h, "text"); !strings.Contains(text, chart.Title) {
			t.Errorf("%s lacks its title: %s", name, text)
		}
	}
}

func passesAxe(t *testing.T, h host) {
	for _, name := range []string{"many-bars", "table"} {
		h.show(t, gallery[name], true)
		for _, theme := range []string{"dark", "light"} {
			h.look(t, name, phoneWidth, theme)
			if violations := ask[[]string](t, h, "violations"); len(violations) > 0 {
				t.Errorf("%s in %s fails these rules of axe-core: %q", name, theme, violations)
			}
		}
	}
}

// groupsOf returns the key and the value of each group, as the tool itself prints them.
func groupsOf(tb testing.TB, h host, chart request) [][]string {
	var rows [][]string
	for _, group := range gjson.Get(h.caller.Call(tb, chart.Tool, string(chart.Arguments)).Text, "groups").Array() {
		rows = append(rows, []string{group.Get("key").Str, group.Get("value").Raw})
	}
	return rows
}

func showsTheToolsValues(t *testing.T, h host) {
	plain := strings.NewReplacer(",", "", "−", "-")
	for _, name := range []string{"negative", "scripts", "huge"} {
		h.show(t, gallery[name], true)
		h.look(t, name, desktopWidth, "light")
		for _, want := range groupsOf(t, h, gallery[name]) {
			tip := ask[[]string](t, h, "press", "ArrowRight")
			if len(tip) != 3 || tip[0] != want[0] || plain.Replace(tip[2]) != want[1] {
				t.Errorf("%s: the tip is %q, and the group %q", name, tip, want)
			}
		}
	}
	for _, c := range []struct {
		name  string
		x, y  float64
		label string
	}{{"series-lines", 0.97, 0.5, "2025-12"}, {"long", 0.5, 0.37, "Other"}, {"pie", 0.44, 0.5, "West"}} {
		h.show(t, gallery[c.name], true)
		h.look(t, c.name, desktopWidth, "light")
		if tip := ask[[]string](t, h, "hover", c.x, c.y); tip[0] != c.label {
			t.Errorf("%s: the tip is %q, want %s", c.name, tip, c.label)
		}
		h.look(t, "hover-"+c.name, desktopWidth, "light")
	}
}

func pagesAndSorts(t *testing.T, h host) {
	h.show(t, gallery["many-bars"], true)
	want := groupsOf(t, h, gallery["many-bars"])
	wantRows := func(what string, want [][]string) {
		t.Helper()
		if got := ask[[][]string](t, h, "rows"); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%s is %q, want %q", what, got, want)
		}
	}
	h.click(t, "Table")
	wantRows("the first page", want[:10])
	h.click(t, "Next page")
	wantRows("the second page", want[10:20])

	h.show(t, gallery["negative"], true)
	h.click(t, "Table")
	h.click(t, "sum:n")
	ascending := [][]string{{"Q2", "-830"}, {"Q5", "-95.25"}, {"Q3", "0"}, {"Q4", "410"}, {"Q1", "1250.5"}}
	wantRows("the ascending order", ascending)
	h.click(t, "sum:n")
	slices.Reverse(ascending)
	wantRows("the descending order", ascending)
}

func readCSV(tb testing.TB, text string) [][]string {
	tb.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	harness.Check(tb, err)
	return rows
}

func downloadsEveryRow(t *testing.T, h host) {
	inert := groupsOf(t, h, gallery["markup"])
	for _, row := range inert {
		if strings.ContainsAny(row[0][:1], "=@-") {
			row[0] = "'" + row[0]
		}
	}
	for name, want := range map[string][][]string{"markup": inert, "many-bars": groupsOf(t, h, gallery["many-bars"])} {
		h.show(t, gallery[name], true)
		h.click(t, "Download CSV")
		file := ask[struct{ URI, Text string }](t, h, "saved")
		text, hasMark := strings.CutPrefix(file.Text, "\uFEFF")
		isWhole := slices.EqualFunc(readCSV(t, text)[1:], want, slices.Equal)
		if !hasMark || !isWhole || strings.ContainsAny(file.URI, "<> ") {
			t.Errorf("%s is saved as %+v, want %q", name, file, want)
		}
	}
	h.show(t, gallery["markup"], false)
	h.click(t, "Download CSV")
	if got := readCSV(t, ask[string](t, h, "copied")); !slices.EqualFunc(got[1:], inert, slices.Equal) {
		t.Errorf("a host that saves no files offers %q to copy", got)
	}
}

func saysWhy(t *testing.T, h host) {
	for want, chart := range map[string]request{
		"cannot show a negative value": ofSet("pie", "", "negative"),
		"No data":                      ofSet("table", "", "none"),
		"only 200 of 230 groups":       gallery["many-slices"],
	} {
		h.show(t, chart, true)
		if text := ask[string](t, h, "text"); !strings.Contains(text, want) {
			t.Errorf("the page says %q, want %q", text, want)
		}
	}
}
