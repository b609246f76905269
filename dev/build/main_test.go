package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheProjectFileBuildsThisCheckoutOnTheCaddyThatWeTest(t *testing.T) {
	builder, err := load("../../xcaddy.json")
	if err != nil {
		t.Fatal(err)
	}
	want, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Version}}",
		"github.com/caddyserver/caddy/v2").Output()
	if err != nil || builder.CaddyVersion != strings.TrimSpace(string(want)) {
		t.Errorf("xcaddy.json has Caddy %s, go.mod has %s (%v)", builder.CaddyVersion, want, err)
	}
	if root, _ := filepath.Abs("../.."); string(builder.Replacements[0].New) != root {
		t.Errorf("the module comes from %s, want %s", builder.Replacements[0].New, root)
	}
}

func TestAnUnknownKeyIsNamed(t *testing.T) {
	config := filepath.Join(t.TempDir(), "xcaddy.json")
	if err := os.WriteFile(config, []byte(`{"plugin": []}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := load(config); err == nil || !strings.Contains(err.Error(), `"plugin"`) {
		t.Errorf("got %v, want an error that names the key", err)
	}
}
