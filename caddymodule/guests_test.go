package caddymodule

import (
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
)

func init() {
	caddy.RegisterModule(sampleGuest{namespace: toolNamespace})
	caddy.RegisterModule(sampleGuest{namespace: promptNamespace})
}

// sampleGuest can be named in a Caddyfile, and provides nothing.
type sampleGuest struct {
	noArguments
	namespace string
}

func (g sampleGuest) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: caddy.ModuleID(g.namespace + ".sample"), New: func() caddy.Module { return &g }}
}

func TestAGuestMustImplementItsInterface(t *testing.T) {
	for member, want := range map[string]string{"tools": "ToolProvider", "prompts": "PromptProvider"} {
		_, err := provision(t, publicAgent("")+`, "`+member+`": [{"kind": "sample"}]`)
		if err == nil || !strings.Contains(err.Error(), "sample does not implement caddymodule."+want) {
			t.Errorf("%s: got %v", member, err)
		}
	}
}
