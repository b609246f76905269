package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const (
	noticesFile  = "THIRD_PARTY_NOTICES"
	fontLicences = "docs/font-licenses.txt"
)

// credits opens the notices. It covers what is embedded with no licence file beside it.
//
//go:embed credits.txt
var credits string

// pdfiumLicences are missing from the module that holds PDFium.
//
//go:embed pdfium-licenses.txt
var pdfiumLicences []byte

// noticeName matches LICENSE, NOTICE.txt, LICENSE-MIT and the like, and no source such as notice.go.
var noticeName = regexp.MustCompile(
	`(?i)^((un)?licen[cs]e|copying|copyright|notice|patents|third[-_]party[-_]notices)([-_][\w-]+)?(\.txt|\.md)?$`)

// A linkedPackage is what go list says of one. Go's own have no Module.
type linkedPackage struct {
	Dir    string
	Module *struct {
		Path, Version, Dir string
		Main               bool
	}
}

// A component is a module, or Go itself.
type component struct{ name, root string }

// gatherNotices returns the text of the notices file for a target.
func gatherNotices(ctx context.Context, target string) ([]byte, error) {
	folders, err := linkedFolders(ctx, target)
	if err != nil {
		return nil, err
	}
	fonts, err := os.ReadFile(fontLicences)
	if err != nil {
		return nil, err
	}
	text := appendSection([]byte(credits), "Fonts", fonts)
	text = appendSection(text, "PDFium", pdfiumLicences)
	byName := func(a, b component) int { return strings.Compare(a.name, b.name) }
	for _, c := range slices.SortedFunc(maps.Keys(folders), byName) {
		sections, err := c.notices(folders[c])
		if err != nil {
			return nil, err
		}
		text = append(text, sections...)
	}
	return text, nil
}

// linkedFolders returns the folders of the packages that the target links, apart from this project's.
func linkedFolders(ctx context.Context, target string) (map[component][]string, error) {
	listed, err := goCommand(ctx, target, "list", "-deps", "-json=Dir,Module", mainPackage).Output()
	if err != nil {
		return nil, fmt.Errorf("listing the linked packages: %w", err)
	}
	root, err := goRoot(ctx)
	if err != nil {
		return nil, err
	}
	folders := map[component][]string{}
	decoder := json.NewDecoder(bytes.NewReader(listed))
	for decoder.More() {
		var p linkedPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		if p.Module != nil && p.Module.Main {
			continue
		}
		owner := component{name: "Go " + strings.TrimPrefix(runtime.Version(), "go"), root: root}
		if p.Module != nil {
			owner = component{name: p.Module.Path + " " + p.Module.Version, root: p.Module.Dir}
		}
		folders[owner] = append(folders[owner], p.Dir)
	}
	return folders, nil
}

// notices returns a section for each licence or notice in these folders, and above them in the component.
func (c component) notices(folders []string) ([]byte, error) {
	searched := map[string]bool{".": true}
	for _, folder := range folders {
		relative, err := filepath.Rel(c.root, folder)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		for !searched[relative] {
			searched[relative] = true
			relative = filepath.Dir(relative)
		}
	}
	var text []byte
	for _, folder := range slices.Sorted(maps.Keys(searched)) {
		sections, err := c.noticesIn(folder)
		if err != nil {
			return nil, err
		}
		text = append(text, sections...)
	}
	if text == nil {
		return nil, fmt.Errorf("%s has no licence file in %s, so its terms cannot be passed on", c.name, c.root)
	}
	return text, nil
}

func (c component) noticesIn(folder string) ([]byte, error) {
	entries, err := os.ReadDir(filepath.Join(c.root, folder))
	if err != nil {
		return nil, err
	}
	var text []byte
	for _, entry := range entries {
		if entry.IsDir() || !noticeName.MatchString(entry.Name()) {
			continue
		}
		file := filepath.Join(folder, entry.Name())
		notice, err := os.ReadFile(filepath.Join(c.root, file))
		if err != nil {
			return nil, err
		}
		text = appendSection(text, c.name+": "+filepath.ToSlash(file), notice)
	}
	return text, nil
}

func appendSection(text []byte, title string, body []byte) []byte {
	rule := strings.Repeat("=", 80)
	return fmt.Appendf(text, "\n%s\n%s\n%[1]s\n\n%[3]s\n", rule, title, bytes.TrimRight(body, "\r\n"))
}
