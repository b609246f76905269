package main

import (
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
)

const root = "../.."

func TestGeneratedPagesAreCurrent(t *testing.T) {
	for name := range pages {
		want, err := current(root, name)
		if err != nil {
			t.Fatal(err)
		}
		got, err := readPage(filepath.Join(root, name))
		if err != nil || got != want {
			t.Errorf("%s is not what the code says (%v). Run: make docs", name, err)
		}
	}
}

func TestAnOptionCannotGoUndocumented(t *testing.T) {
	for _, test := range []struct{ name, code, want string }{
		{"no comment", "type Handler struct {\nTint string `json:\"tint\"`\n}", "Handler.Tint needs a comment"},
		{
			"another field's comment",
			"type Handler struct {\n// Shade and Tint are colours.\nTint string `json:\"tint\"`\n}",
			"Handler.Tint needs a comment",
		},
		{"no field", `var handlerOptions = grammar[Handler]{"tint": {"<name>"}}`, "no field for the option tint"},
		{"no section", `var paintOptions = grammar[Paint]{"tint": {"<name>"}}`, "grammars [paintOptions]"},
		{"no plain usage", `var handlerOptions = grammar[Handler]{"tint": {tints()}}`, "usage of tint"},
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+test.code, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		s, err := readSource(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		s.add("caddymodule.", file)
		_, err = s.optionReference(blocks[:1])
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want an error with %q", test.name, err, test.want)
		}
	}
}
