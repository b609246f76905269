package mcp

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

func TestAStreamIsToldOfAnyChangeToATool(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(echo *agent.Tool)
		notices int
	}{
		"nothing":     {func(*agent.Tool) {}, 0},
		"description": {func(echo *agent.Tool) { echo.Description = "Other" }, 1},
		"title":       {func(echo *agent.Tool) { echo.Title = "Other" }, 1},
		"type":        {func(echo *agent.Tool) { echo.Args[0].Type = agent.Boolean }, 1},
		"required":    {func(echo *agent.Tool) { echo.Args[0].Required = true }, 1},
		"annotations": {func(echo *agent.Tool) { echo.OpenWorld = true }, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			stream := f.client().initialize(latestSessionVersion).start(http.MethodGet, "")
			reloaded := newFixture(t, func(f *fixture) { test.change(f.app.Tools[0]) })
			f.server.Configure(reloaded.config)
			stream.wantOpen()
			stream.drop()
			got := strings.Count(stream.ended().Body.String(), "notifications/tools/list_changed")
			if got != test.notices {
				t.Errorf("%s: got %d notices, want %d", name, got, test.notices)
			}
		})
	}
}
