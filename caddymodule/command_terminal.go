package caddymodule

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// askAtTerminal is an [agent.Approver]. Only a person at a terminal can say yes: a pipe cannot.
func askAtTerminal(ctx context.Context, proposal agent.Proposal) agent.Verdict {
	noTerminal := agent.Verdict{Outcome: agent.Unanswered, Reason: "there is no terminal at which to ask"}
	// The exit status tells of a refusal that cannot be shown.
	_, _ = fmt.Fprintf(os.Stderr, "%s\n\n", proposal.Message)
	switch {
	case isTerminal(os.Stdin) && isTerminal(os.Stderr):
		return ask(ctx, os.Stdin, os.Stderr)
	case isTerminal(os.Stdin):
		// Standard error goes elsewhere, and nobody may approve what they have not been shown.
		if _, err := fmt.Fprintf(os.Stdin, "%s\n\n", proposal.Message); err != nil {
			return noTerminal
		}
		return ask(ctx, os.Stdin, os.Stdin)
	case isTerminal(os.Stderr):
		keyboard, err := openKeyboard()
		if err != nil {
			return noTerminal
		}
		defer keyboard.Close()
		return ask(ctx, keyboard, os.Stderr)
	}
	return noTerminal
}

// openKeyboard is for when standard input has brought the arguments.
func openKeyboard() (*os.File, error) {
	if runtime.GOOS == "windows" {
		return os.Open("CONIN$")
	}
	return os.Open("/dev/tty")
}

func ask(ctx context.Context, keyboard io.Reader, screen io.Writer) agent.Verdict {
	_, _ = fmt.Fprint(screen, "Make this change? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, err := bufio.NewReader(keyboard).ReadString('\n')
		if err != nil {
			line = "" // Half an answer is none.
		}
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return agent.Verdict{Outcome: agent.Approved}
		}
		return agent.Verdict{Outcome: agent.Denied, Reason: "rejected"}
	case <-ctx.Done():
		_, _ = fmt.Fprintln(screen)
		return agent.Verdict{Outcome: agent.Unanswered, Reason: "no answer came"}
	}
}
