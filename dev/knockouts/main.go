// Command knockouts shows that the tests in test/oracle notice a missing safeguard. It removes one
// safeguard at a time, through the compiler's overlay so that no file changes, and fails unless
// each test then reports a finding. Run it from the root of the checkout, with the names of some
// knockouts or with none for all.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
)

// knockout is an edit that removes one safeguard. Its text must occur exactly once in the file.
type knockout struct {
	name, file, text, replacement string
	// tests must each notice.
	tests []string
}

var (
	directTests  = []string{"TestDirectReadsEqualParseServer", "TestRepliesIgnoreDataOutsideTheView"}
	triggerTests = []string{"TestReadsUnderTriggersEqualParseServer", "TestRepliesIgnoreWhatTriggersHide"}
)

// masterView is the source of a View through which the master key reads the class of view.
const masterView = `(&security.Policy{Reads: security.ReadsDirect}).
	For(security.NewSchema([]security.Class{*view.Schema()}), security.Principal{Master: true}).
	View(view.Class(), security.Find)`

var knockouts = []knockout{
	{"acl", "security/clp.go", "rows = ACL{Subjects: a.subjects, Write: !op.reads()}", "rows = nil", directTests},
	{
		"tenant", "security/view.go",
		"return Condition{Path{Field: field}, In, values}, nil", "return nil, nil", directTests,
	},
	{
		"protected-fields", "security/protected.go",
		"sets := a.protectedSets(class)", "var sets map[string][]string", directTests,
	},
	// MongoDB 8.0 moves no $match across this $replaceWith either, so that has to go with the $limit.
	{
		"barrier", "internal/backend/pipeline/source.go",
		`op("$limit", int64(barrierLimit)))
	return append(stages, op("$replaceWith", s.projection)), nil`,
		`op("$project", s.projection))
	return append(stages, op("$unset", "_id")), nil`,
		directTests,
	},
	// A join's own stages must follow the projection, so they rule out the short cut for pointers.
	{
		"pointer-join", "internal/backend/pipeline/join_pointer.go",
		"isBare := len(j.stages) == 0 && ", "isBare := ", directTests[1:],
	},
	{
		"pointer-projection", "internal/backend/pipeline/join.go",
		"f.projectFound(j.as, j.projection)", `f.projectFound(j.as, "$$row")`, directTests[1:],
	},
	{
		"trigger-detection", "internal/backend/parse/triggers.go",
		"return c.findings(ctx, class).triggers", "return Triggers{}", triggerTests,
	},
	// Without the shield the screen still keeps other rows out, so answers are wrong but leak nothing.
	{
		"and-shield", "internal/backend/parse/criteria.go",
		"if len(c.conditions) == 0 || !c.isPolicy && !triggers.Any() {", "if true {", triggerTests[:1],
	},
	{
		"screen", "internal/backend/parse/screen.go",
		"if inView && inFilter && showsNarrowing(s.view, s.triggers) {", "if true || inFilter {", triggerTests,
	},
	{"hints", "agent/tools/hint.go", "view.Access().View(view.Class(), security.Find)", masterView, directTests[1:]},
	{"contents", "agent/contents.go", "view.Access().View(view.Class(), security.Find)", masterView, directTests[1:]},
}

// finding starts the message of a failed comparison. A test that fails without one, as when a
// server does not start, has caught nothing.
const finding = "FINDING"

var comparisons = flag.String("comparisons", "", "how many replies each test takes, if not its default")

func main() {
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Args())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// choose returns the knockouts with the given names, or with none all.
func choose(names []string) ([]knockout, error) {
	if len(names) == 0 {
		return knockouts, nil
	}
	var chosen []knockout
	for _, name := range names {
		i := slices.IndexFunc(knockouts, func(k knockout) bool { return k.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no knockout is named %q", name)
		}
		chosen = append(chosen, knockouts[i])
	}
	return chosen, nil
}

func run(ctx context.Context, names []string) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	var tests []string
	for _, k := range chosen {
		tests = append(tests, k.tests...)
	}
	dir, err := os.MkdirTemp("", "parse-mcp-knockouts-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, output, err := runTests(ctx, tests); err != nil {
		return fmt.Errorf("the tests must pass with every safeguard in place: %w\n%s", err, output)
	}
	var failures error
	for _, k := range chosen {
		err := k.check(ctx, dir)
		// A test that was interrupted has not missed anything.
		if ctx.Err() != nil {
			return errors.Join(failures, errors.New("interrupted"))
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", k.name, err))
		}
	}
	return failures
}

func (k knockout) check(ctx context.Context, dir string) error {
	overlay, err := k.writeOverlay(dir)
	if err != nil {
		return err
	}
	findings, output, _ := runTests(ctx, k.tests, "-overlay", overlay)
	for _, test := range k.tests {
		if findings[test] == "" {
			return fmt.Errorf("%s did not notice:\n%s", test, output)
		}
		fmt.Printf("%s: caught by %s\n    %.200s\n", k.name, test, findings[test])
	}
	return nil
}

// editedSource returns the knockout's file without the safeguard.
func (k knockout) editedSource() (string, error) {
	source, err := os.ReadFile(k.file)
	if err != nil {
		return "", err
	}
	if count := strings.Count(string(source), k.text); count != 1 {
		return "", fmt.Errorf("%s holds %q %d times, want once: update the edit in dev/knockouts",
			k.file, k.text, count)
	}
	return strings.Replace(string(source), k.text, k.replacement, 1), nil
}

// writeOverlay returns the path of a file for go's -overlay flag.
func (k knockout) writeOverlay(dir string) (string, error) {
	source, err := k.editedSource()
	if err != nil {
		return "", err
	}
	edited := filepath.Join(dir, k.name+".go")
	if err := os.WriteFile(edited, []byte(source), 0o600); err != nil {
		return "", err
	}
	index, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{k.file: edited}})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, k.name+".json")
	return overlay, os.WriteFile(overlay, index, 0o600)
}

// runTests returns the first finding of each test, and all that was printed.
func runTests(
	ctx context.Context, tests []string, flags ...string,
) (findings map[string]string, output string, err error) {
	args := []string{"test", "-json", "-vet=off", "-run", strings.Join(tests, "|")}
	args = append(args, flags...)
	args = append(args, "./test/oracle")
	if *comparisons != "" {
		args = append(args, "-comparisons", *comparisons)
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	events, err := cmd.Output()
	findings = map[string]string{}
	var printed strings.Builder
	for line := range bytes.Lines(events) {
		var event struct{ Test, Output string }
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, string(line), err
		}
		printed.WriteString(event.Output)
		test, _, _ := strings.Cut(event.Test, "/")
		_, rest, found := strings.Cut(event.Output, finding)
		if found && strings.Contains(rest, "-seed") && findings[test] == "" {
			findings[test] = strings.TrimSpace(rest)
		}
	}
	return findings, printed.String(), err
}
