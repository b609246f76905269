// Command reference rewrites the parts of the manual that follow from the code: the options, from the
// comments on their fields, and the tools, from their declarations. Run it in the repository's root.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// marker ends the part of a page that is written by hand.
const marker = `<!-- "make docs" writes the rest from the code. -->`

// pages holds what writes each page's generated part, given the repository's root.
var pages = map[string]func(root string) (string, error){
	"docs/configuration.md":  optionReference,
	"docs/tool-reference.md": func(string) (string, error) { return toolReference(declaredTools()) },
}

func main() {
	if err := rewrite("."); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func rewrite(root string) error {
	for name := range pages {
		text, err := current(root, name)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(root, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// current returns a page as it should be.
func current(root, name string) (string, error) {
	text, err := readPage(filepath.Join(root, name))
	if err != nil {
		return "", err
	}
	head, _, found := strings.Cut(text, marker)
	if !found {
		return "", fmt.Errorf("%s lacks the line %s", name, marker)
	}
	generated, err := pages[name](root)
	if err != nil {
		return "", err
	}
	return head + marker + "\n" + generated, nil
}

func readPage(path string) (string, error) {
	data, err := os.ReadFile(filepath.Clean(path))
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}
