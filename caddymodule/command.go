package caddymodule

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  "parse-mcp",
		Usage: "<command>",
		Short: "Commands for the parse_mcp handler",
		CobraFunc: func(root *cobra.Command) {
			// Without these, a misspelt command would print the help and succeed.
			root.Args = cobra.NoArgs
			root.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
			root.AddCommand(initCommand(), checkCommand(), describeCommand(), embedCommand())
		},
	})
}

// onEndpoint makes cmd take --config, --adapter and --name, and run on the handler that they choose.
// That handler is provisioned but not started, so it has no live state. The context ends at Ctrl-C.
func onEndpoint(cmd *cobra.Command, run func(context.Context, *endpoint.Endpoint) error) *cobra.Command {
	file := cmd.Flags().StringP("config", "c", "", "The configuration file (default: Caddyfile in this folder)")
	adapter := cmd.Flags().StringP("adapter", "a", "", "The config adapter, if the file's name does not show it")
	name := cmd.Flags().String("name", "", "The handler's name, if the configuration has several")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, cleanUp, err := loadEndpoint(*file, *adapter, *name)
		if err != nil {
			return err
		}
		defer cleanUp()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return run(ctx, e)
	}
	return cmd
}

// loadEndpoint provisions one handler alone. The rest of the configuration would open the running
// server's log files and certificates, and need the secrets of every other site.
func loadEndpoint(file, adapter, name string) (*endpoint.Endpoint, context.CancelFunc, error) {
	quiet := &caddy.CustomLog{BaseLog: caddy.BaseLog{Level: "WARN"}}
	root, err := caddy.ProvisionContext(&caddy.Config{Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{caddy.DefaultLoggerName: quiet}}})
	if err != nil {
		return nil, nil, err
	}
	config, _, _, err := caddycmd.LoadConfig(file, adapter)
	if err != nil && strings.HasSuffix(err.Error(), ": EOF") {
		// A shell leaves such a file behind when init fails. Caddy does not wrap the cause.
		return nil, nil, errors.New("the configuration file is empty: caddy parse-mcp init prints one")
	}
	if err != nil {
		return nil, nil, err
	}
	if len(config) == 0 {
		return nil, nil, errors.New("there is no configuration: name its file with --config")
	}
	written, err := chooseHandler(handlersIn(gjson.ParseBytes(caddy.RemoveMetaFields(config))), name)
	if err != nil {
		return nil, nil, err
	}
	ctx, cleanUp := caddy.NewContext(root)
	module, err := ctx.LoadModuleByID(caddy.GetModuleID(Handler{}), written)
	if err != nil {
		cleanUp()
		return nil, nil, err
	}
	return module.(*Handler).endpoint, cleanUp, nil
}

// handlersIn finds the parse_mcp handlers at any depth. One that serves several addresses counts once.
func handlersIn(value gjson.Result) (found []gjson.Result) {
	if value.Type != gjson.JSON {
		return nil
	}
	if value.IsObject() && value.Get("handler").Str == directive {
		return []gjson.Result{value}
	}
	for _, child := range value.ForEach {
		for _, handler := range handlersIn(child) {
			if !slices.ContainsFunc(found, func(other gjson.Result) bool { return other.Raw == handler.Raw }) {
				found = append(found, handler)
			}
		}
	}
	return found
}

// chooseHandler returns the JSON of the handler with that name, or with no name given, of the only one.
func chooseHandler(handlers []gjson.Result, name string) (json.RawMessage, error) {
	var chosen []gjson.Result
	known := map[string]bool{}
	for _, handler := range handlers {
		own := cmp.Or(handler.Get("name").Str, endpoint.DefaultName)
		if known[own] = true; name == "" || name == own {
			chosen = append(chosen, handler)
		}
	}
	choices := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
	switch {
	case len(handlers) == 0:
		return nil, errors.New("the configuration has no parse_mcp handler")
	case len(chosen) == 0:
		return nil, fmt.Errorf("no parse_mcp handler has the name %s: choose one of %s", names.Quote(name), choices)
	case len(chosen) > 1 && name == "" && len(known) > 1:
		return nil, fmt.Errorf("the configuration has several parse_mcp handlers: choose one of %s with --name", choices)
	case len(chosen) > 1:
		return nil, errors.New("several parse_mcp handlers cannot be told apart: give each its own name option, and choose one with --name")
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal([]byte(chosen[0].Raw), &members); err != nil {
		return nil, err
	}
	delete(members, "handler")
	return json.Marshal(members)
}
