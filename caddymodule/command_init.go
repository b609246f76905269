package caddymodule

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"unicode"

	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/spf13/cobra"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/internal/serve/inspect"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --server-url <url> --app-id <id>",
		Short: "Prints a closed-by-default Caddyfile for a live app",
		Long: `Reads the app's schema, and prints a Caddyfile that lists each class's fields, less likely secrets.
Its comments say what guards each class, and how to keep users to their own rows.
With --cloud it reads the app's Cloud Code, runs none of it, and suggests a block for each function.

The master key comes from the variable PARSE_MASTER_KEY. If Parse Server wants a client key too,
set PARSE_REST_API_KEY, PARSE_CLIENT_KEY, PARSE_JAVASCRIPT_KEY or PARSE_DOTNET_KEY. The Caddyfile
names these variables, and holds no key.`,
		Example: "  caddy parse-mcp init --server-url http://127.0.0.1:1337/parse --app-id myapp > Caddyfile",
		Args:    cobra.NoArgs,
	}
	// What a running server would log of its probes is in the Caddyfile's comments.
	app := backend.Config{Logger: slog.New(slog.DiscardHandler)}
	cmd.Flags().StringVar(&app.ServerURL, "server-url", "", "Where Parse Server's REST API is mounted")
	cmd.Flags().StringVar(&app.AppID, "app-id", "", "The application id")
	site := cmd.Flags().String("site", "",
		"The public address, such as mcp.example.com (default: port 8642, for this machine only)")
	cmd.Flags().String(cloudFlag, "",
		"The folder of the app's Cloud Code, for a commented-out block for each of its functions")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkInitFlags(app, *site); err != nil {
			return err
		}
		if err := readKeys(&app); err != nil {
			return err
		}
		cloud, err := scanCloudCode(cmd)
		if err != nil {
			return err
		}
		options := inspect.StarterOptions{App: app, Site: *site, Cloud: cloud, Warnings: cmd.ErrOrStderr()}
		opened, err := backend.Open(app)
		if err != nil {
			return err
		}
		defer opened.Close()
		return inspect.Starter(cmd.Context(), cmd.OutOrStdout(), opened, options)
	}
	return cmd
}

func checkInitFlags(app backend.Config, site string) error {
	return option.First(
		option.FailIf(app.ServerURL == "", "--server-url", "is required, as in http://127.0.0.1:1337/parse"),
		option.In("--server-url", option.CheckURL(app.ServerURL)),
		option.In("--server-url", checkPrintable(app.ServerURL)),
		option.FailIf(strings.TrimSpace(app.AppID) == "", "--app-id", option.Required),
		option.In("--app-id", checkPrintable(app.AppID)),
		option.FailIf(!isOneAddress(site), "--site", "must be one address, such as mcp.example.com"),
	)
}

func isOneAddress(site string) bool {
	if _, err := httpcaddyfile.ParseAddress(site); err != nil {
		return false
	}
	return checkPrintable(site) == nil && !strings.ContainsAny(site, ` ,#"`)
}

// checkPrintable refuses text that a Caddyfile cannot hold as it is.
func checkPrintable(text string) error {
	if strings.ContainsAny(text, "{}`") || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("cannot hold a brace, a backtick or a control character")
	}
	return nil
}

// readKeys reads the variables that are set, as the printed Caddyfile will.
func readKeys(app *backend.Config) error {
	variables := inspect.StarterSettings
	for _, key := range []struct {
		variable string
		into     *string
	}{
		{variables.MasterKey, &app.MasterKey},
		{variables.RESTAPIKey, &app.RESTAPIKey},
		{variables.ClientKey, &app.ClientKey},
		{variables.JavaScriptKey, &app.JavaScriptKey},
		{variables.DotNetKey, &app.DotNetKey},
	} {
		if strings.TrimSpace(os.Getenv(key.variable)) == "" {
			continue
		}
		value, err := loadFixed("{env." + key.variable + "}")
		if err != nil {
			return err
		}
		*key.into = value
	}
	return option.FailIf(app.MasterKey == "", variables.MasterKey,
		"set this variable to the app's master key, which reading the schema takes")
}
