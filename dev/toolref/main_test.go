package main

import (
	"os"
	"strings"
	"testing"
)

func TestTheToolReferenceIsCurrent(t *testing.T) {
	want, err := reference(declaredTools())
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../../docs/tool-reference.md")
	if err != nil || strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Errorf("docs/tool-reference.md is not what the declarations say (%v). Run: make docs", err)
	}
}
