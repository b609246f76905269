package caddymodule

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/inspect"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/mcp"
)

// maxInputBytes bounds what is read before the handler's own limit is known.
const maxInputBytes = 64 << 20

func callCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call <tool> [<json>]",
		Short: "Runs one tool as an agent or a user",
		Long: `Runs a tool through the gates that would serve it, and prints what a model would be given.
Its arguments are a JSON object, given here or on standard input. An error gives the exit status 1.

A change is really made. One that needs approval is shown at the terminal first, and is refused if
there is no terminal.`,
		Example: `  caddy parse-mcp call --user ada query_class '{"class_name": "Book", "limit": 3}'
  caddy parse-mcp call --session '{env.TOKEN}' renew_loan < arguments.json`,
		Args: checkCallArgs,
	}
	var actor inspect.Actor
	addCallerFlags(cmd, &actor.Caller, "The user's id or username. Their newest live session is borrowed")
	session := cmd.Flags().String("session", "",
		"A Parse session token in place of --user, best given as {env.NAME} or {file./path}")
	cmd.Flags().StringArrayVar(&actor.Tenants, "tenant", nil,
		"The tenant, for an agent that takes one from each request")

	request := agent.Request{Approver: askAtTerminal}
	// The input is read before Ctrl-C is caught, so that it can end a wait for input.
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if cmd.Flags().Changed("session") {
			actor.Session, err = loadFixed(*session)
		}
		if err != nil {
			return option.In("--session", err)
		}
		request.Tool = args[0]
		request.Arguments, err = readArguments(args[1:])
		return err
	}
	run := func(ctx context.Context, e *endpoint.Endpoint) error {
		limit := cmp.Or(e.Spec.Wire.MaxBodySize, mcp.DefaultMaxBodySize)
		if int64(len(request.Arguments)) > limit {
			return fmt.Errorf("the arguments have %d bytes, and max_body_size allows %d", len(request.Arguments), limit)
		}
		result, err := inspect.Call(ctx, e, actor, request)
		if err != nil {
			return err
		}
		if err := printResult(cmd.OutOrStdout(), result); err != nil {
			return err
		}
		return inspect.CheckFinished(ctx, e, result)
	}
	// The command's journal ends with it, so no preview or result may promise an undo.
	return onEndpoint(cmd, run, "undo_window")
}

func checkCallArgs(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("name a tool, as in: caddy parse-mcp call whoami. caddy parse-mcp describe lists them")
	case len(args) > 2:
		return errors.New(`a tool takes one JSON object, in quotes, as in: '{"class_name": "Book", "limit": 3}'`)
	}
	return nil
}

// readArguments takes the JSON from the command line, or else from standard input. It waits for a
// person to type it only after "-".
func readArguments(given []string) (json.RawMessage, error) {
	var source io.Reader = os.Stdin
	switch {
	case len(given) == 1 && given[0] != "-":
		source = strings.NewReader(given[0])
	case len(given) == 0 && isTerminal(os.Stdin):
		return nil, nil
	}
	decoded := transform.NewReader(source, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxInputBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the arguments cannot be read: %w", err)
	case len(text) > maxInputBytes:
		return nil, fmt.Errorf("the arguments have over %d MiB", maxInputBytes>>20)
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("the arguments are not UTF-8 text: save them as UTF-8")
	case len(bytes.TrimSpace(text)) == 0:
		return nil, nil
	}
	var arguments json.RawMessage
	err = json.Unmarshal(text, &arguments)
	if mistake, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, explainSyntax(text, mistake)
	}
	return arguments, err
}

func explainSyntax(text []byte, mistake *json.SyntaxError) error {
	before := text[:max(mistake.Offset-1, 0)]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	cause := mistake.Error()
	// The library names the first byte of a character, such as â for a curly quote.
	if found, size := utf8.DecodeRune(text[len(before):]); size > 1 {
		cause = fmt.Sprintf("invalid character %q", found)
	}
	return fmt.Errorf("the arguments are not JSON: line %d, column %d: %s.\n"+
		`Write one object, with straight double quotes and no comment or last comma: '{"class_name": "Book"}'. `+
		"If the shell takes the quotes away, give it on standard input", line, column, cause)
}

// printResult indents for a person. A program gets the very text that a model would.
func printResult(w io.Writer, result json.RawMessage) error {
	text := string(result)
	if file, isFile := w.(*os.File); isFile && isTerminal(file) {
		text = strings.TrimSpace(gjson.Get(text, "@pretty").Raw)
	}
	_, err := fmt.Fprintln(w, text)
	return err
}
