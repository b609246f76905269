package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fenced       = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```")
	codeSpan     = regexp.MustCompile("``.+?``|`[^`\n]+`")
	link         = regexp.MustCompile(`(?:\]\(|(?:src|href)=")([^)"\s]+)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`)
	pageName     = regexp.MustCompile(`\bdocs/[\w-]+\.md(#[\w-]+)?`)
)

// projectFiles returns the project's own files that have one of these extensions.
func projectFiles(t *testing.T, extensions ...string) []string {
	t.Helper()
	foreign := []string{".git", ".cache", "node_modules", "testdata"}
	var paths []string
	err := filepath.WalkDir(root, func(path string, file fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isBuilt := path == filepath.Join(root, "bin") || path == filepath.Join(root, "dist")
		if file.IsDir() && (isBuilt || slices.Contains(foreign, file.Name())) {
			return filepath.SkipDir
		}
		if file.Type().IsRegular() && slices.Contains(extensions, filepath.Ext(path)) {
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %d files: %v", len(paths), err)
	}
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := readPage(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// anchors returns those that GitHub gives a page's headings.
func anchors(page string) []string {
	var found []string
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		words := notInAnchors.ReplaceAllString(strings.ToLower(match[1]), "")
		found = append(found, strings.ReplaceAll(words, " ", "-"))
	}
	return found
}

func wantTarget(t *testing.T, source, path, anchor string) {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		t.Errorf("%s names %s, which does not exist", source, path)
		return
	}
	if anchor != "" && !slices.Contains(anchors(read(t, path)), anchor) {
		t.Errorf("%s names #%s, which is no heading of %s", source, anchor, path)
	}
}

func TestRelativeLinksResolve(t *testing.T) {
	for _, page := range projectFiles(t, ".md") {
		prose := codeSpan.ReplaceAllString(fenced.ReplaceAllString(read(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			name, anchor, _ := strings.Cut(match[1], "#")
			switch {
			case name == "":
				wantTarget(t, page, page, anchor)
			case !strings.Contains(name, ":"):
				wantTarget(t, page, filepath.Join(filepath.Dir(page), name), anchor)
			}
		}
	}
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	for _, file := range projectFiles(t, ".go", ".js", ".sh", ".caddyfile", ".example", "") {
		for _, match := range pageName.FindAllString(read(t, file), -1) {
			name, anchor, _ := strings.Cut(match, "#")
			wantTarget(t, file, filepath.Join(root, name), anchor)
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	index := read(t, filepath.Join(root, "docs", "README.md"))
	names, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range names {
		name := filepath.Base(path)
		if name != "README.md" && !strings.Contains(index, "]("+name+")") {
			t.Errorf("docs/README.md does not list %s", name)
		}
	}
}
