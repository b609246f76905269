package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAZipHoldsTheBinaryAndTheManualAndIsTheSameEachTime(t *testing.T) {
	t.Chdir("../..")
	pack := func() []byte {
		var packed bytes.Buffer
		files, err := contents("release", "caddy.exe", program{binary: []byte("MZ"), notices: []byte("credits")})
		if err == nil {
			err = asZip(&packed, files)
		}
		if err != nil {
			t.Fatal(err)
		}
		return packed.Bytes()
	}
	packed := pack()
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil || !bytes.Equal(packed, pack()) {
		t.Fatalf("two archives differ, or cannot be read: %v", err)
	}
	for _, name := range []string{"caddy.exe", noticesFile, "README.md", "Caddyfile.example", "docs/commands.md"} {
		if data, err := fs.ReadFile(archive, "release/"+name); len(data) == 0 {
			t.Errorf("%s is missing or empty: %v", name, err)
		}
	}
}

func TestMistakesAreRefusedBeforeAnythingIsRemoved(t *testing.T) {
	output := t.TempDir()
	earlier := filepath.Join(output, "checksums.txt")
	if err := write(earlier, nil); err != nil {
		t.Fatal(err)
	}
	for message, args := range map[string][]string{
		"no version": {"", "linux/amd64"}, "no target": {"v1", "linux/amd64,darwin/arm64"}, "at least one": {"v1"},
	} {
		err := release(t.Context(), args[0], output, args[1:])
		if err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%q: got %v, want %s", args, err, message)
		}
	}
	if _, err := os.Stat(earlier); err != nil {
		t.Error(err)
	}
}
