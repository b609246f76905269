// Command build builds Caddy from a JSON file in the form of xcaddy's Builder.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/caddyserver/xcaddy"
)

const handlerID = "http.handlers.parse_mcp"

func main() {
	config := flag.String("config", "xcaddy.json", "what to build")
	output := flag.String("output", "bin/caddy", "where to put the binary")
	flag.Parse()
	if err := build(*config, *output); err != nil {
		fmt.Fprintln(os.Stderr, "build:", err)
		os.Exit(1)
	}
}

func build(config, output string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	builder, err := load(config)
	if err != nil {
		return err
	}
	output, err = filepath.Abs(output)
	if err != nil {
		return err
	}
	fmt.Println("Building Caddy. The first time, Go compiles for some minutes and prints nothing.")
	if err := builder.Build(ctx, output); err != nil {
		return err
	}
	if builder.SkipBuild || !native(builder.OS, "GOOS", runtime.GOOS) ||
		!native(builder.Arch, "GOARCH", runtime.GOARCH) {
		fmt.Println("There is no binary that runs here, so its modules were not checked.")
		return nil
	}
	return checkHandler(ctx, output)
}

func load(config string) (xcaddy.Builder, error) {
	var builder xcaddy.Builder
	data, err := os.ReadFile(config)
	if err != nil {
		return builder, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&builder); err != nil {
		return builder, fmt.Errorf("%s: %w", config, err)
	}
	// xcaddy would resolve a relative folder against its own temporary one.
	for i, replace := range builder.Replacements {
		if folder := string(replace.New); strings.HasPrefix(folder, ".") {
			folder, err = filepath.Abs(filepath.Join(filepath.Dir(config), folder))
			if err != nil {
				return builder, err
			}
			builder.Replacements[i].New = xcaddy.ReplacementPath(folder)
		}
	}
	return builder, nil
}

// native reports whether the target, from the file or else the environment, is this machine.
func native(configured, variable, here string) bool {
	return cmp.Or(configured, os.Getenv(variable), here) == here
}

// checkHandler is needed because a build that leaves the handler out still succeeds.
func checkHandler(ctx context.Context, binary string) error {
	modules, err := exec.CommandContext(ctx, binary, "list-modules").Output()
	if err != nil {
		return fmt.Errorf("%s list-modules: %w", binary, err)
	}
	if !slices.Contains(strings.Fields(string(modules)), handlerID) {
		return fmt.Errorf("%s lacks %s: list this module under \"plugins\"", binary, handlerID)
	}
	fmt.Printf("Built %s with %s.\n", binary, handlerID)
	return nil
}
