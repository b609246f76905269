// Package stack runs the servers that the demo and the tests need: MongoDB, PostgreSQL, Parse Server
// and Caddy.
//
// It installs what is missing into one cache folder and changes nothing else on the machine.
// Servers listen on loopback only and keep their data in temporary folders.
// The product must not import it.
package stack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// Root returns the checkout: the nearest folder with a go.mod, from the working directory upwards.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for !exists(filepath.Join(dir, "go.mod")) {
		if dir == filepath.Dir(dir) {
			return "", errors.New("no go.mod here or above: run this inside the checkout")
		}
		dir = filepath.Dir(dir)
	}
	return dir, nil
}

// CacheDir returns the folder for installed programs: $PARSE_MCP_CACHE, or .cache in the checkout.
func CacheDir() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := os.Getenv("PARSE_MCP_CACHE")
	if dir == "" {
		dir = ".cache" // The dot keeps Go's ./... and the linters out.
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(root, dir) // Each test package has its own working directory.
	}
	return dir, os.MkdirAll(dir, 0o750)
}

// Install returns the cache folder of that name, after having fill populate it if no run has yet.
// The name must change whenever the content should.
func Install(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	return withCacheEntry(ctx, name, func(dir string) error {
		// Conda environments cannot be moved, so a marker stands in for an atomic rename.
		marker := filepath.Join(dir, ".installed")
		if exists(marker) {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "Installing %s (once)...\n", dir)
		if err := fill(dir); err != nil {
			return fmt.Errorf("installing %s: %w", name, err)
		}
		return os.WriteFile(marker, nil, 0o600)
	})
}

// withCacheEntry calls use with the path of a cache entry, while no other process uses that entry.
func withCacheEntry(ctx context.Context, name string, use func(dir string) error) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("waiting for %s: %w", lock.Path(), err)
	}
	return dir, errors.Join(use(dir), lock.Unlock())
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:6])
}

// Executable returns the file name that a program has on this system.
func Executable(name string) string {
	if runtime.GOOS == "windows" {
		return name + ".exe"
	}
	return name
}
