package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/chart"
	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	// rowBytesBesideApp is the room for rows in a result whose app shows the person all of them.
	rowBytesBesideApp = 4000
	// appLayoutMemory is what laying a chart out takes, most of it for shaped text.
	appLayoutMemory = 4 << 20
)

var showChart = &agent.Tool{
	Name:        "show_chart",
	Description: "Chart a call of group_by, group_by_date, aggregate, query_class or a named query. x, y: columns.",
	Category:    categoryExport,
	DrawsChart:  true,
	Timeout:     aggregate.Timeout + 10*time.Second,
	Args: []agent.Arg{
		{Name: "tool", Required: true},
		{Name: "arguments", Type: agent.Object, Aliases: []string{"args"}},
		{
			Name:     "kind",
			Required: true,
			Enum:     []string{string(chart.Bar), string(chart.Line), string(chart.Pie), string(chart.Table)},
			Aliases:  []string{"type"},
		},
		{Name: "title"},
		{Name: "x"},
		{Name: "y", Loose: true},
	},
	Run: agent.Handle(runShowChart),
}

type chartArgs struct {
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Kind      chart.Kind      `json:"kind"`
	Title     string          `json:"title"`
	X         string          `json:"x"`
	Y         json.RawMessage `json:"y"`
}

// chartResult is followed by its rows, each a list of the values of Columns.
type chartResult struct {
	Kind  chart.Kind `json:"kind"`
	Title string     `json:"title"`
	// ShownAs is app or image.
	ShownAs   string   `json:"shown_as"`
	ClassName string   `json:"class_name,omitempty"`
	X         string   `json:"x,omitempty"`
	Y         []string `json:"y,omitempty"`
	Series    []string `json:"series,omitempty"`
	// Truncated is set if the call has more rows than the chart.
	Truncated bool     `json:"truncated,omitempty"`
	Notes     []string `json:"notes,omitempty"`
	// Key gives the text for each number in brackets in the image.
	Key      map[string]string `json:"key,omitempty"`
	Hint     string            `json:"hint,omitempty"`
	Source   json.RawMessage   `json:"_source,omitempty"`
	RowCount int               `json:"row_count"`
	// RowsOmitted counts the rows that the chart has and this result lacks.
	RowsOmitted int      `json:"rows_omitted,omitempty"`
	Columns     []string `json:"columns"`
}

type chartingKey struct{}

// mostRowsAsJSON lifts the bound on a page of rows for a chart, whose rows no model has to read.
func mostRowsAsJSON(ctx context.Context) int {
	if ctx.Value(chartingKey{}) != nil {
		return maxQueryLimit
	}
	return maxRowsAsJSON
}

func runShowChart(ctx context.Context, call *agent.Call, args chartArgs) (any, error) {
	answer, err := call.ReadTable(context.WithValue(ctx, chartingKey{}, true), args.Tool, args.Arguments)
	if err != nil {
		return nil, err
	}
	if gjson.GetBytes(answer, "refused").Bool() {
		return answer, nil
	}
	data, err := readDataset(ctx, args.Tool, gjson.ParseBytes(answer))
	if err != nil {
		return nil, err
	}
	p, err := args.plot(data)
	if err != nil {
		return nil, err
	}
	drawn, err := p.chart(args.Title)
	if err != nil {
		return nil, err
	}
	if !passesScreeningAsDrawn(ctx, call, drawn) {
		return nil, security.Errorf(security.SecurityBlocked,
			"The chart is withheld: it holds text that the operator treats as a prompt injection.")
	}
	result := p.result(drawn)
	result.Source = call.Source(data.class, "")
	if call.ShowsApps() {
		result.ShownAs = "app"
		return result.withRows(p, min(call.ResultBudget(), rowBytesBesideApp)), attachApp(ctx, call, drawn)
	}
	result.ShownAs = "image"
	result.Key, err = attachPicture(ctx, call, drawn)
	return result.withRows(p, call.ResultBudget()), err
}

// passesScreeningAsDrawn looks at the texts again, since putting one on a line can make a canary of it.
func passesScreeningAsDrawn(ctx context.Context, call *agent.Call, drawn *chart.Chart) bool {
	texts := slices.Concat([]string{drawn.Title, drawn.Caption}, drawn.Labels)
	for _, series := range drawn.Series {
		texts = append(texts, series.Name)
	}
	for _, row := range drawn.Sheet.Rows {
		for _, cell := range row {
			texts = append(texts, chartLabel(cell))
		}
	}
	return call.PassesScreening(ctx, strings.Join(texts, " | "))
}

// chartLabel defuses a text after cleaning it, which can join the halves of a marker.
func chartLabel(text string) string { return security.Defuse(chart.Clean(text)) }

func attachApp(ctx context.Context, call *agent.Call, drawn *chart.Chart) error {
	if err := load.Keep(ctx, load.Rows, appLayoutMemory); err != nil {
		return err
	}
	return call.AttachAppData(ctx, drawn.View())
}

func attachPicture(ctx context.Context, call *agent.Call, drawn *chart.Chart) (key map[string]string, err error) {
	if err := load.Keep(ctx, load.Rows, chart.PictureMemory); err != nil {
		return nil, err
	}
	picture, err := drawn.Picture()
	if err != nil {
		return nil, err
	}
	return picture.Key, call.AttachImage(ctx, agent.Image{MIMEType: "image/png", Data: picture.PNG})
}

func (p *plot) result(drawn *chart.Chart) chartResult {
	result := chartResult{
		Kind:      p.kind,
		Title:     drawn.Title,
		ClassName: p.class,
		Y:         columnNames(p.ys),
		Series:    columnNames(p.splits),
		Truncated: p.isCut,
		Notes:     drawn.Notes,
		Hint:      strings.TrimSpace(strings.Join(p.hints, " ")),
		RowCount:  p.rowCount,
		Columns:   append([]string{}, columnNames(p.shown)...),
	}
	if p.x != nil {
		result.X = p.x.name
	}
	return result
}

// withRows adds as many rows as fit, with each value as the tool printed it.
func (r chartResult) withRows(p *plot, room int) compactjson.WithList {
	head, _ := compactjson.Marshal(r) // It holds only strings and numbers.
	room -= len(head) + len(`,"rows_omitted":1000,"rows":[]`)
	var rows []json.RawMessage
	for i := range p.rowCount {
		var cells []string
		for _, column := range p.shown {
			cells = append(cells, cmp.Or(column.values[i].Raw, "null"))
		}
		row := compactjson.Array(cells)
		room -= len(row) + len(",")
		if room < 0 {
			break
		}
		rows = append(rows, json.RawMessage(row))
	}
	r.RowsOmitted = p.rowCount - len(rows)
	return compactjson.WithList{Head: r, Key: "rows", Items: rows}
}
