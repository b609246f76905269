// Command lint runs every linter of the project, after installing those that are missing.
// Given package patterns, it runs only the Go linters, on those packages.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const golangciVersion = "v2.15.0"

var shellcheck = stack.Program{Name: "shellcheck", Needs: "ShellCheck", Package: "shellcheck"}

func main() {
	if err := lint(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func lint(ctx context.Context, packages []string) error {
	if len(packages) > 0 {
		return lintGo(ctx, packages)
	}
	return errors.Join(lintGo(ctx, []string{"./..."}), lintShell(ctx), lintJavaScript(ctx))
}

func lintGo(ctx context.Context, packages []string) error {
	if err := show("go vet", exec.CommandContext(ctx, "go", append([]string{"vet"}, packages...)...)); err != nil {
		return err
	}
	// The linter understands no newer Go than the one that built it.
	dir, err := stack.Install(ctx, "golangci-lint-"+golangciVersion+"-"+runtime.Version(), func(dir string) error {
		cmd := exec.CommandContext(ctx, "go", "install",
			"github.com/golangci/golangci-lint/v2/cmd/golangci-lint@"+golangciVersion)
		cmd.Env = append(os.Environ(), "GOBIN="+dir)
		_, err := stack.Run(cmd)
		return err
	})
	if err != nil {
		return err
	}
	linter := filepath.Join(dir, stack.Executable("golangci-lint"))
	return show("golangci-lint", exec.CommandContext(ctx, linter, append([]string{"run"}, packages...)...))
}

func lintShell(ctx context.Context) error {
	linter, err := shellcheck.Path(ctx)
	if err != nil {
		return err
	}
	scripts, err := stack.Run(exec.CommandContext(ctx, "git", "ls-files", "--cached", "--others",
		"--exclude-standard", "*.sh"))
	if err != nil {
		return err
	}
	return show("shellcheck", exec.CommandContext(ctx, linter, append(strings.Fields(scripts), ".ci/run")...))
}

func lintJavaScript(ctx context.Context) error {
	node, err := stack.Node.Path(ctx)
	if err != nil {
		return err
	}
	modules, err := stack.NodeModules(ctx, "dev/lint/eslint")
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, node, filepath.Join(modules, "eslint", "bin", "eslint.js"), "--max-warnings=0", ".")
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules)
	return show("eslint", cmd)
}

func show(name string, cmd *exec.Cmd) error {
	fmt.Println(name)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
