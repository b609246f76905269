// Package api compares the exported Go API with that of each release. It starts no server, and reads
// no git history: each release's API is a file in ../testdata.
package api

import (
	"archive/zip"
	"bytes"
	"flag"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

const (
	module   = "github.com/parse-mcp/caddy-parse-mcp"
	checkout = "../../.."
	// baselineName is an archive with the export data of each public package.
	baselineName = "api.zip"
)

var (
	release = flag.String("release", "", "record the API of -source under this name")
	source  = flag.String("source", "", "the checkout of the release to record")

	publicPackages = []string{".", "./agent/...", "./caddymodule/...", "./retrieval/...", "./security/..."}
)

func TestThePublicAPIKeepsAllThatWasReleased(t *testing.T) {
	if *release != "" {
		writeBaseline(t, filepath.Join("..", "testdata", *release, baselineName), load(t, *source))
	}
	releases, err := os.ReadDir("../testdata")
	check(t, err)
	dependOnCheckout(t)
	current := load(t, checkout)
	for _, folder := range releases {
		t.Run(folder.Name(), func(t *testing.T) {
			baseline := readBaseline(t, filepath.Join("..", "testdata", folder.Name(), baselineName))
			for _, change := range incompatibleChanges(baseline, current) {
				t.Error(change)
			}
		})
	}
}

// An api holds packages by their import paths.
type api map[string]*types.Package

func load(t *testing.T, dir string) api {
	t.Helper()
	config := &packages.Config{
		Context: t.Context(),
		Dir:     dir,
		Mode:    packages.NeedName | packages.NeedTypes,
		// These are the settings of a release's build, whose compiled packages it shares.
		BuildFlags: []string{"-trimpath"},
		Env:        append(os.Environ(), "CGO_ENABLED=0"),
	}
	loaded, err := packages.Load(config, publicPackages...)
	check(t, err)
	public := api{}
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			t.Fatal(pkg.Errors)
		}
		if !strings.Contains(pkg.PkgPath+"/", "/internal/") {
			public[pkg.PkgPath] = pkg.Types
		}
	}
	return public
}

func writeBaseline(t *testing.T, file string, public api) {
	t.Helper()
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for importPath, pkg := range public {
		entry, err := archive.Create(importPath + "/export")
		check(t, err)
		// An empty FileSet keeps the paths of the recording machine out.
		check(t, gcexportdata.Write(entry, token.NewFileSet(), pkg))
	}
	check(t, archive.Close())
	if _, err := os.Stat(file); err == nil {
		t.Fatalf("%s is already recorded", file)
	}
	check(t, os.MkdirAll(filepath.Dir(file), 0o750))
	check(t, os.WriteFile(file, packed.Bytes(), 0o600))
}

func readBaseline(t *testing.T, file string) api {
	t.Helper()
	archive, err := zip.OpenReader(file)
	check(t, err)
	defer archive.Close()
	public, imports := api{}, api{}
	for _, entry := range archive.File {
		data, err := fs.ReadFile(archive, entry.Name)
		check(t, err)
		importPath := path.Dir(entry.Name)
		public[importPath], err = gcexportdata.Read(bytes.NewReader(data), token.NewFileSet(), imports, importPath)
		check(t, err)
	}
	if len(public) == 0 {
		t.Fatalf("%s holds no package", file)
	}
	return public
}

// incompatibleChanges is apidiff's report, with one allowance. apidiff calls a type that has moved
// to another package changed, though an alias keeps every program compiling. Such a type is compared
// with what its alias points to instead.
func incompatibleChanges(released, current api) []string {
	moves := findMoves(released, current)
	var changes []string
	for importPath, old := range released {
		if current[importPath] == nil {
			changes = append(changes, importPath+": removed")
			continue
		}
		for _, change := range apidiff.Changes(old, current[importPath]).Changes {
			if !change.Compatible && !isOnlyAMove(change.Message, importPath, moves) {
				changes = append(changes, importPath+": "+change.Message)
			}
		}
	}
	for _, moved := range moves {
		changes = append(changes, moved.changes(moves)...)
	}
	return changes
}

// A move is a released type whose name has become an alias of a type in another package.
type move struct{ from, to *types.TypeName }

func findMoves(released, current api) []move {
	var moves []move
	for importPath, old := range released {
		if current[importPath] == nil {
			continue
		}
		for _, name := range old.Scope().Names() {
			from, wasType := old.Scope().Lookup(name).(*types.TypeName)
			alias, isType := current[importPath].Scope().Lookup(name).(*types.TypeName)
			if !wasType || !isType || from.IsAlias() || !from.Exported() {
				continue
			}
			if to, ok := types.Unalias(alias.Type()).(*types.Named); ok && to.Obj().Pkg().Path() != importPath {
				moves = append(moves, move{from, to.Obj()})
			}
		}
	}
	return moves
}

// changes compares the fields and methods of a moved type.
func (m move) changes(moves []move) []string {
	// apidiff pairs objects by name, so the type needs its released name in its new package.
	const probe = "Moved"
	old, current := m.from.Pkg(), m.to.Pkg()
	name := probe + old.Name() + m.from.Name()
	old.Scope().Insert(types.NewTypeName(token.NoPos, old, name, m.from.Type()))
	current.Scope().Insert(types.NewTypeName(token.NoPos, current, name, m.to.Type()))

	aboutIt := regexp.MustCompile(`^(\(\*)?(` + m.from.Name() + `|` + name + `)\b`)
	var changes []string
	for _, change := range apidiff.Changes(old, current).Changes {
		isMissingName := change.Message == m.from.Name()+": removed"
		if change.Compatible || isMissingName || !aboutIt.MatchString(change.Message) {
			continue
		}
		if !isOnlyAMove(change.Message, old.Path(), moves) {
			changes = append(changes, old.Path()+": "+change.Message)
		}
	}
	return changes
}

var typeChange = regexp.MustCompile(`: changed from (.+) to (.+)$`)

// isOnlyAMove reports whether a changed type names a moved one, and is otherwise the same.
func isOnlyAMove(message, importPath string, moves []move) bool {
	match := typeChange.FindStringSubmatch(message)
	if match == nil {
		return false
	}
	before, after := match[1], match[2]
	namesAMove := false
	for _, moved := range moves {
		releasedName := moved.from.Pkg().Path() + "." + moved.from.Name()
		newName := regexp.MustCompile(regexp.QuoteMeta(moved.to.Pkg().Path()+"."+moved.to.Name()) + `\b`)
		after = newName.ReplaceAllLiteralString(after, releasedName)
		namesAMove = namesAMove || regexp.MustCompile(`\b`+moved.from.Name()+`\b`).MatchString(before)
	}
	return namesAMove && strings.ReplaceAll(before, importPath+".", "") == strings.ReplaceAll(after, importPath+".", "")
}

// dependOnCheckout makes go test run again after any change, which it cannot see go list read.
func dependOnCheckout(t *testing.T) {
	t.Helper()
	check(t, filepath.WalkDir(checkout, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != checkout && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	}))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
