package mcp

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/chart"
)

// MCP Apps is the extension by which a host shows a server's page beside a tool's result.
const (
	appsExtension = "io.modelcontextprotocol/ui"
	typeApp       = "text/html;profile=mcp-app"

	chartTool = "show_chart"
	// chartURIPrefix has the version of the data that the page reads. Any page of that version will do, so
	// a node serves its own under a URI that another release has listed.
	chartURIPrefix = "ui://parse-mcp/chart/v1/"
)

// chartURI changes with the page, since hosts cache it.
var chartURI = sync.OnceValue(func() string {
	digest := sha256.Sum256([]byte(chart.Page()))
	return fmt.Sprintf("%s%x.html", chartURIPrefix, digest[:6])
})

// declaresApps reads a client's capabilities.
func declaresApps(offered gjson.Result) bool {
	types := offered.Get("extensions." + gjson.Escape(appsExtension) + ".mimeTypes").Array()
	isApp := func(t gjson.Result) bool { return strings.ReplaceAll(t.Str, " ", "") == typeApp }
	return slices.ContainsFunc(types, isApp)
}

// showsApps goes by the request in the stateless era, and otherwise by the session's id, which any node reads.
func (x *exchange) showsApps(m *message) bool {
	switch {
	case m.method == methodInitialize:
		return declaresApps(m.params.Get("capabilities"))
	case isStateless(x.version):
		return declaresApps(m.meta.capabilities)
	}
	return x.session.showsApps
}

func (x *exchange) hasCharts() bool {
	return slices.ContainsFunc(x.agent.Tools(), func(tool *agent.Tool) bool { return tool.DrawsChart })
}

// withApps tells a host that shows apps that there is one, which it fetches as a resource.
func (x *exchange) withApps(c capabilities, m *message) capabilities {
	if !x.showsApps(m) || !x.hasCharts() {
		return c
	}
	c.Extensions = map[string]struct{}{appsExtension: {}}
	if c.Resources == nil {
		c.Resources = &resourceCapability{}
	}
	return c
}

// toolApp is the page that shows a tool's result. Pages call no tool, so the model alone may call this one.
type toolApp struct {
	ResourceURI string   `json:"resourceUri"`
	Visibility  []string `json:"visibility"`
}

func chartApp() *toolApp { return &toolApp{ResourceURI: chartURI(), Visibility: []string{"model"}} }

type appContent struct {
	resourceContent
	Meta struct {
		// UI declares no origins, so a host lets the page reach none.
		UI struct {
			PrefersBorder bool `json:"prefersBorder"`
		} `json:"ui"`
	} `json:"_meta"`
}

func (x *exchange) isAppURI(uri string) bool {
	return strings.HasPrefix(uri, chartURIPrefix) && x.hasCharts()
}

func readApp(uri string) result {
	content := appContent{resourceContent: resourceContent{URI: uri, MIMEType: typeApp, Text: chart.Page()}}
	content.Meta.UI.PrefersBorder = true
	return result{fields: struct {
		Contents []appContent `json:"contents"`
	}{[]appContent{content}}}
}

// appData goes in a result's _meta, which hosts give to the page and keep from the model.
type appData json.RawMessage

func (d appData) writeMembers(b *bytes.Buffer) {
	b.WriteString(`"parse.view":`)
	b.Write(d)
}

func (o *toolOutput) setAppData(data json.RawMessage) { o.meta = appData(data) }
