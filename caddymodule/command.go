package caddymodule

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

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
			root.AddCommand(initCommand(), checkCommand(), describeCommand(), callCommand(), embedCommand())
		},
	})
}

// onEndpoint makes cmd take --config, --adapter and --name, and run on the handler that they choose.
// That handler is provisioned but not started, so it serves nothing. The context ends at Ctrl-C.
// The handler's options that are named in without are left out.
func onEndpoint(
	cmd *cobra.Command, run func(context.Context, *endpoint.Endpoint) error, without ...string,
) *cobra.Command {
	file := cmd.Flags().StringP("config", "c", "", "The configuration file (default: Caddyfile in this folder)")
	adapter := cmd.Flags().StringP("adapter", "a", "", "The config adapter, if the file's name does not show it")
	name := cmd.Flags().String("name", "", "The handler's name, if the configuration has several")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, cleanUp, err := loadEndpoint(*file, *adapter, *name, without)
		if err != nil {
			return err
		}
		defer cleanUp()
		// Warnings about the configuration have been logged. The command reports the rest itself.
		e.Silence()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return run(ctx, e)
	}
	return cmd
}
