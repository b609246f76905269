package cloudcode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	esbuild "github.com/evanw/esbuild/pkg/api"
	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/js"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileBytes is passed by bundles, and by little that a person wrote.
	maxFileBytes   = 1 << 20
	maxFolderBytes = 32 << 20
	maxFiles       = 10_000
	// maxBracketDepth keeps esbuild, which has no such limit, from running out of stack.
	maxBracketDepth = 5000
)

var errTooMuch = fmt.Errorf("it has over %d source files or %d MiB of them: name the folder of the Cloud Code alone",
	maxFiles, maxFolderBytes>>20)

var shebang = regexp.MustCompile(`^#!.*`)

// extensions are in the order in which an import without one tries them.
var extensions = []string{".js", ".ts", ".mjs", ".cjs", ".mts", ".cts", ".jsx", ".tsx"}

func isSource(name string) bool {
	isDeclaration := strings.Contains(name, ".d.") && strings.HasSuffix(name, "ts")
	return slices.Contains(extensions, strings.ToLower(path.Ext(name))) && !isDeclaration
}

func loaderOf(name string) esbuild.Loader {
	switch strings.ToLower(path.Ext(name)) {
	case ".ts", ".mts", ".cts":
		return esbuild.LoaderTS
	case ".tsx":
		return esbuild.LoaderTSX
	}
	return esbuild.LoaderJSX
}

// parseFolder makes a module of each source file that it can, and reports the others.
func (r *reader) parseFolder(ctx context.Context, folder fs.FS) error {
	files, err := r.listSources(ctx, folder)
	if err != nil {
		return err
	}
	total := 0
	for _, name := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		source, err := readSource(folder, name)
		if err == nil {
			err = r.addModule(name, source)
		}
		if err != nil {
			r.reportGap("%s was not read: %v.", name, withoutPath(err))
		}
		total += len(source)
		if total > maxFolderBytes {
			return errTooMuch
		}
	}
	r.steps += stepsPerByte * total
	return nil
}

// listSources follows no link, so it can neither loop nor leave the folder.
func (r *reader) listSources(ctx context.Context, folder fs.FS) ([]string, error) {
	var files []string
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == ".":
			return withoutPath(err)
		case err != nil:
			r.reportGap("%s was not read: %v.", name, withoutPath(err))
		case entry.IsDir() && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir() && entry.Name() == "node_modules":
			r.reportGap("%s was not read: it holds packages.", name)
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			r.reportGap("%s was not read: it is a link.", name)
		case entry.IsDir() || !isSource(entry.Name()) || strings.HasPrefix(entry.Name(), "."):
		case !entry.Type().IsRegular():
			r.reportGap("%s was not read: it is no regular file.", name)
		case len(files) == maxFiles:
			return errTooMuch
		default:
			files = append(files, name)
		}
		return ctx.Err()
	})
	return files, err
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func readSource(folder fs.FS, name string) ([]byte, error) {
	file, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(source) > maxFileBytes {
		return nil, fmt.Errorf("it is over %d MiB", maxFileBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), source)
	return text, err
}

// addModule takes two libraries: esbuild turns every dialect into plain JavaScript, and keeps its
// own syntax tree to itself.
func (r *reader) addModule(name string, source []byte) error {
	if bracketDepth(source) > maxBracketDepth {
		return errors.New("it is nested too deeply")
	}
	plain := esbuild.Transform(string(source), esbuild.TransformOptions{
		Loader:        loaderOf(name),
		Charset:       esbuild.CharsetUTF8,
		LegalComments: esbuild.LegalCommentsNone,
		LogLevel:      esbuild.LogLevelSilent,
		Supported:     map[string]bool{"decorators": false, "using": false},
		TsconfigRaw:   `{"compilerOptions": {"experimentalDecorators": true}}`,
	})
	if len(plain.Errors) > 0 {
		return syntaxError(plain.Errors[0])
	}
	tree, err := js.Parse(parse.NewInputBytes(plain.Code), js.Options{})
	if err != nil {
		// A CommonJS file may return from its top level, as if it were a function's body.
		body := shebang.ReplaceAll(plain.Code, nil)
		tree, err = js.Parse(parse.NewInputBytes(body), js.Options{Inline: true})
	}
	if err != nil {
		return errors.New("its syntax is too new, or nested too deeply")
	}
	r.modules[name] = newModule(name, tree)
	return nil
}

// bracketDepth counts the brackets in strings and comments too, of which few are left open.
func bracketDepth(source []byte) int {
	depth := 0
	deepest := 0
	for _, character := range source {
		switch character {
		case '(', '[', '{':
			depth++
			deepest = max(deepest, depth)
		case ')', ']', '}':
			depth = max(depth-1, 0)
		}
	}
	return deepest
}

// syntaxError leaves out the message, which quotes source that may hold a key.
func syntaxError(message esbuild.Message) error {
	if message.Location == nil {
		return errors.New("it is not JavaScript or TypeScript")
	}
	return fmt.Errorf("it has a syntax error on line %d", message.Location.Line)
}
