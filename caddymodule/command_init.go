package caddymodule

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"unicode"

	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/spf13/cobra"

	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/inspect"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --server-url <url> --app-id <id>",
		Short: "Prints a closed-by-default Caddyfile for a live app",
		Long: `Reads the app's schema, and prints a Caddyfile that lists each class's fields, less likely secrets.

The master key comes from the variable PARSE_MASTER_KEY. If Parse Server wants a client key too,
set PARSE_REST_API_KEY or PARSE_CLIENT_KEY. The Caddyfile names these variables, and holds no key.`,
		Example: "  caddy parse-mcp init --server-url http://127.0.0.1:1337/parse --app-id myapp > Caddyfile",
		Args:    cobra.NoArgs,
	}
	var app agent.Config
	cmd.Flags().StringVar(&app.ServerURL, "server-url", "", "Where Parse Server's REST API is mounted")
	cmd.Flags().StringVar(&app.AppID, "app-id", "", "The application id")
	site := cmd.Flags().String("site", "", "The public address, such as mcp.example.com (default: port 8642, for this machine only)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		_, siteErr := httpcaddyfile.ParseAddress(*site)
		err := cmp.Or(
			option.FailIf(app.ServerURL == "", "--server-url", "is required, as in http://127.0.0.1:1337/parse"),
			option.In("--server-url", cmp.Or(option.CheckURL(app.ServerURL), vetPrintable(app.ServerURL))),
			option.FailIf(strings.TrimSpace(app.AppID) == "", "--app-id", option.Required),
			option.In("--app-id", vetPrintable(app.AppID)),
			option.FailIf(siteErr != nil || vetPrintable(*site) != nil || strings.ContainsAny(*site, ` ,#"`), "--site", "must be one address, such as mcp.example.com"),
			readKey(&app.MasterKey, "PARSE_MASTER_KEY"),
			readKey(&app.RESTAPIKey, "PARSE_REST_API_KEY"),
			readKey(&app.ClientKey, "PARSE_CLIENT_KEY"),
			option.FailIf(app.MasterKey == "", "PARSE_MASTER_KEY", "set this variable to the app's master key, which reading the schema takes"),
		)
		if err != nil {
			return err
		}
		return inspect.Starter(cmd.Context(), cmd.OutOrStdout(), &app, *site)
	}
	return cmd
}

// readKey reads a variable, if it is set, as the printed Caddyfile will.
func readKey(key *string, variable string) (err error) {
	if strings.TrimSpace(os.Getenv(variable)) != "" {
		*key, err = loadFixed("{env." + variable + "}")
	}
	return err
}

func vetPrintable(text string) error {
	if strings.ContainsAny(text, "{}`") || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("cannot hold a brace, a backtick or a control character")
	}
	return nil
}
