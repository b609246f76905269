package caddymodule

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/endpoint"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/inspect"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Tests the configuration against the live app",
		Long: `Tries the keys and every service, and looks for classes, fields and indexes that are missing.
It says what guards each class: triggers, protected fields, ACLs and policy.
It changes nothing in the app, and calls no function.
A fault gives the exit status 1; a warning does not.`,
	}
	user := cmd.Flags().String("user", "",
		"Also read each class as this user id or username, and compare direct reads with Parse Server's")
	cmd.Flags().String(cloudFlag, "", "Also compare functions and methods with the Cloud Code in this folder")
	return onEndpoint(cmd, func(ctx context.Context, e *endpoint.Endpoint) error {
		cloud, err := scanCloudCode(cmd)
		if err != nil {
			return err
		}
		return inspect.Check(ctx, cmd.OutOrStdout(), e, *user, cloud)
	})
}

func describeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe",
		Short: "Shows what one caller can do and see",
		Long:  "Lists the tools, classes, fields and row filters of one caller. It needs none of their credentials.",
	}
	var caller inspect.Caller
	addCallerFlags(cmd, &caller, "The user's id or username (default: a new user, with no roles)")
	asJSON := cmd.Flags().Bool("json", false, "Print JSON")
	return onEndpoint(cmd, func(ctx context.Context, e *endpoint.Endpoint) error {
		description, err := inspect.Describe(ctx, e, caller)
		if err != nil {
			return err
		}
		if !*asJSON {
			return description.WriteTable(cmd.OutOrStdout())
		}
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(description)
	})
}

func addCallerFlags(cmd *cobra.Command, caller *inspect.Caller, userUsage string) {
	cmd.Flags().StringVar(&caller.Agent, "agent", "", "The agent, if the handler has several")
	cmd.Flags().StringVar(&caller.User, "user", "", userUsage)
	cmd.Flags().StringVar(&caller.Role, "role", "", "The role, for a scope that takes one from each request")
}
