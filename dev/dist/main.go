// Command dist builds a release archive for each target, such as linux/amd64, and their checksums.
// With -image it builds one container image for them all. Run it from the root of the checkout.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing/fstest"
	"time"
)

const (
	mainPackage     = "./cmd/caddy"
	releaseVariable = "github.com/parse-mcp/caddy-parse-mcp/caddymodule.release"
)

var (
	versionForm = regexp.MustCompile(`^[\w.+-]+$`)
	targetForm  = regexp.MustCompile(`^[a-z0-9]+/[a-z0-9]+$`)
	packedAt    = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	// manual is what goes beside the binary.
	manual = []string{"README.md", "CONTRIBUTING.md", "LICENSE*", "Caddyfile.example", "docs/*"}
)

func main() {
	version := flag.String("version", "", "what serverInfo and the archives' names show")
	output := flag.String("output", "dist", "the folder whose archives are replaced")
	asImage := flag.Bool("image", false, "build an OCI image in place of the archives")
	flag.Parse()
	publish := release
	if *asImage {
		publish = releaseImage
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := publish(ctx, *version, *output, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func checkArguments(version string, targets []string) error {
	if !versionForm.MatchString(version) {
		return fmt.Errorf("%q is no version: give make one, as in VERSION=v1.0.0", version)
	}
	for _, target := range targets {
		if !targetForm.MatchString(target) {
			return fmt.Errorf("%q is no target: write them like linux/amd64, with spaces between", target)
		}
	}
	if len(targets) == 0 {
		return errors.New("name at least one target, such as linux/amd64")
	}
	return nil
}

func release(ctx context.Context, version, output string, targets []string) error {
	if err := checkArguments(version, targets); err != nil {
		return err
	}
	if err := removeArchives(output); err != nil {
		return err
	}
	var checksums []byte
	for _, target := range targets {
		fmt.Println("Building", target)
		name, archive, err := pack(ctx, version, target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := write(filepath.Join(output, name), archive); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	fmt.Printf("%s", checksums)
	return write(filepath.Join(output, "checksums.txt"), checksums)
}

// removeArchives keeps an earlier release from being published with this one.
func removeArchives(output string) error {
	earlier, err := filepath.Glob(filepath.Join(output, "caddy-parse-mcp_*"))
	for _, file := range append(earlier, filepath.Join(output, "checksums.txt")) {
		err = errors.Join(err, os.RemoveAll(file))
	}
	return err
}

func write(file string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o644) //nolint:gosec // it is published
}

// pack returns an archive that holds one folder, of the same name.
func pack(ctx context.Context, version, target string) (name string, archive []byte, err error) {
	system, processor, _ := strings.Cut(target, "/")
	name = "caddy-parse-mcp_" + version + "_" + system + "_" + processor
	binaryName, extension, compress := "caddy", ".tar.gz", asTarGz
	if system == "windows" {
		binaryName, extension, compress = "caddy.exe", ".zip", asZip
	}
	built, err := build(ctx, version, target)
	if err != nil {
		return "", nil, err
	}
	files, err := contents(name, binaryName, built)
	if err != nil {
		return "", nil, err
	}
	var packed bytes.Buffer
	err = compress(&packed, files)
	return name + extension, packed.Bytes(), err
}

// A program is Caddy for one processor, with the notices of what it holds.
type program struct {
	processor       string
	binary, notices []byte
}

func build(ctx context.Context, version, target string) (program, error) {
	notices, err := gatherNotices(ctx, target)
	if err != nil {
		return program{}, err
	}
	binary, err := compile(ctx, version, target)
	if err != nil {
		return program{}, err
	}
	_, processor, _ := strings.Cut(target, "/")
	return program{processor: processor, binary: binary, notices: notices}, nil
}

// compile returns a static Caddy for the target.
func compile(ctx context.Context, version, target string) ([]byte, error) {
	stage, err := os.MkdirTemp("", "parse-mcp-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(stage)
	file := filepath.Join(stage, "caddy")
	linkFlags := "-s -w -X " + releaseVariable + "=" + version
	cmd := goCommand(ctx, target, "build", "-trimpath", "-ldflags", linkFlags, "-o", file, mainPackage)
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

// goCommand runs go with the target's settings, which also decide what is linked.
func goCommand(ctx context.Context, target string, args ...string) *exec.Cmd {
	system, processor, _ := strings.Cut(target, "/")
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+processor)
	cmd.Stderr = os.Stderr
	return cmd
}

// contents has no owner or time of this machine, so that one commit gives one checksum.
func contents(folder, binaryName string, built program) (fs.FS, error) {
	files := fstest.MapFS{
		path.Join(folder, binaryName):  {Data: built.binary, Mode: 0o755, ModTime: packedAt},
		path.Join(folder, noticesFile): {Data: built.notices, Mode: 0o644, ModTime: packedAt},
	}
	for _, pattern := range manual {
		pages, _ := fs.Glob(os.DirFS("."), pattern) // The patterns are well formed.
		for _, page := range pages {
			data, err := os.ReadFile(page)
			if err != nil {
				return nil, err
			}
			files[path.Join(folder, page)] = &fstest.MapFile{Data: data, Mode: 0o644, ModTime: packedAt}
		}
	}
	for _, dir := range []string{folder, folder + "/docs"} {
		files[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: packedAt}
	}
	return files, nil
}

func asTarGz(w io.Writer, files fs.FS) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())
}

func asZip(w io.Writer, files fs.FS) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(files), archive.Close())
}
